package fleets_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func amount(m *pb.Money) float64 {
	value, _ := strconv.ParseFloat(m.GetAmount(), 64)
	return value
}

func TestWhatCannotWorkIsRefusedUpFront(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pass(2 * poll)
		for _, c := range []struct {
			spec     string
			reason   problem.Reason
			mentions []string
		}{
			{`{"target":{"unit":"VCPUS"}}`, problem.InvalidSpec, []string{"target.amount"}},
			{`{"target":{"amount":4}}`, problem.InvalidSpec, []string{"target.unit: choose a value; use NODES"}},
			{`{"target":{"unit":"GPUS","amount":1}}`, problem.InvalidSpec, []string{"target.unit"}},
			{`{"template":{"shape":{"vcpus":4},"size":{"desired":1}}}`, problem.InvalidSpec, []string{"template.size"}},
			{`{"template":{"shape":{"vcpus":4},"labels":{"a b":"c"}}}`, problem.InvalidSpec, []string{"template.labels"}},
			{`{"template":{"shape":{"vcpus":4},"allocation":{"capacityType":"MIXED"}}}`, problem.InvalidSpec, []string{"template.allocation.onDemandPercent"}},
			{`{"template":{"shape":{"vcpus":4000}}}`, problem.NoMatchingShape, []string{"template.shape", "clusters/tke-demo", "clusters/gke-demo"}},
			{`{"template":{"shape":{"vcpus":4},"image":{"os":{"family":"plan9"}}}}`, problem.NoMatchingImage, []string{"no cluster can run"}},
			{`{"maxHourlyCost":{"amount":"0.001","currency":"USD"}}`, problem.CostLimit, []string{"maxHourlyCost", "the cheapest costs"}},
			{`{"maxHourlyCost":{"amount":"100","currency":"EUR"}}`, problem.CostLimit, []string{"exchangeRates", "EUR"}},
			{`{"maxPercentPerCluster":40,"clusters":["oke-demo","gke-demo"]}`, problem.InvalidSpec, []string{"maxPercentPerCluster"}},
			{`{"maxPercentPerCluster":30,"target":{"unit":"NODES","amount":5}}`, problem.InvalidSpec, []string{"it allows 1 node in a cluster", "only 4 nodes of 5 nodes"}},
			{`{"clusters":["nowhere"]}`, problem.NotFound, []string{"clusters/nowhere"}},
			{`{"clusterSelector":{"tier":"none"}}`, problem.InvalidSpec, []string{"clusterSelector"}},
			{`{"strategy":"PRIORITY"}`, problem.InvalidSpec, []string{"clusters"}},
			{`{"strategy":"SPREAD","minSavingPercent":5}`, problem.InvalidSpec, []string{"minSavingPercent"}},
		} {
			r.Refused(r.create(c.spec), c.reason, c.mentions...)
		}
		rehearsal := r.create()
		rehearsal.ValidateOnly = true
		want(r, "a rehearsal is done", r.Begin(rehearsal).GetDone(), true)
		listed, err := r.api().ListFleets(r.t.Context(), &pb.ListFleetsRequest{})
		r.must(err)
		want(r, "fleets and pools", len(listed.GetFleets())+len(r.Emulator.Pools()), 0)
	})
}

func TestOnlyTheFleetChangesAMember(t *testing.T) {
	simulate(t, func(r *rig) {
		create := r.create(`{"clusterSelector":{"tier":"batch"},"strategy":"SPREAD"}`)
		create.RequestId = "once"
		op := r.Begin(create)
		want(r, "a retry's operation", r.Begin(create).GetName(), op.GetName())
		r.must(r.finish(op))
		want(r, "vCPUs on the two clusters with the label", [2]int{r.vcpus("tke"), r.vcpus("oke")}, [2]int{8, 8})

		member := r.status().GetMembers()[0].GetPool()
		for _, req := range []proto.Message{
			&pb.UpdateNodePoolRequest{NodePool: &pb.NodePool{Name: member, Labels: map[string]string{"a": "b"}}},
			&pb.ResizeNodePoolRequest{Name: member, Desired: new(int32(0))}, &pb.RollNodePoolRequest{Name: member},
			&pb.DeleteNodeRequest{Name: member, Node: "any"}, &pb.ReleaseNodePoolRequest{Name: member}, &pb.DeleteNodePoolRequest{Name: member},
		} {
			r.Refused(req, problem.ManagedByFleet, name)
		}
		r.Refused(r.create(), problem.AlreadyExists)
		r.Refused(&pb.DeleteFleetRequest{Name: name, Etag: "old"}, problem.EtagMismatch)

		trail, err := r.API.ListAuditEntries(r.t.Context(), &pb.ListAuditEntriesRequest{Filter: "outcome = ACCEPTED"})
		r.must(err)
		var byFleet, ofFleet int
		for _, entry := range trail.GetAuditEntries() {
			if entry.GetCaller() == name {
				byFleet++
			} else if entry.GetTarget() == name && entry.GetNewFleet().GetTarget().GetAmount() == 16 {
				ofFleet++
			}
		}
		want(r, "audit entries by the fleet, and of it", [2]int{byFleet, ofFleet}, [2]int{2, 1})
	}, func(c *configpb.Config) {
		cluster(c, "tke").Labels, cluster(c, "oke").Labels = map[string]string{"tier": "batch"}, map[string]string{"tier": "batch", "more": "x"}
	})
}

func TestNoNodeEndsUndrainedWithoutConsent(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("ess")))
		r.Refused(r.update("target", target(4)), problem.DisruptionNotAllowed, "allowDisruption")
		r.Refused(&pb.DeleteFleetRequest{Name: name}, problem.DisruptionNotAllowed, "allowDisruption")

		r.must(r.Emulator.Clouds["ess"].Resize(r.Emulator.Pools()[0].ID, 9))
		r.until("the surplus to be reported", time.Minute, func() bool { return r.condition(pb.Condition_BLOCKED, "ess") != nil })
		want(r, "VMs ended", len(r.Emulator.Ends()), 0)
		r.do(&pb.DeleteFleetRequest{Name: name, AllowDisruption: true})
		want(r, "pools left", len(r.Emulator.Pools()), 0)
	}, func(c *configpb.Config) { cluster(c, "ess").Kubeconfig = nil })
}

func TestDeletingAFleetDrainsIt(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("ess")))
		for i, node := range r.Emulator.VMs.Nodes(sim.ClusterRef{Cloud: "ess"}) {
			r.must(r.Emulator.VMs.AddPod(sim.Pod{Cloud: "ess", VM: node.ID, Name: fmt.Sprint("job-", i)}))
		}
		r.do(&pb.DeleteFleetRequest{Name: name})
		ends := r.Emulator.Ends()
		want(r, "VMs ended, and with a pod", [2]bool{len(ends) > 0, slices.ContainsFunc(ends, func(e sim.End) bool { return len(e.Pods) > 0 })}, [2]bool{true, false})
	})
}

func TestWatchShowsAFleetComeAndGo(t *testing.T) {
	simulate(t, func(r *rig) {
		stream, err := r.api().WatchFleets(r.t.Context(), &pb.WatchFleetsRequest{Name: name})
		r.must(err)
		seen := make(chan []string)
		go func() {
			var events []string
			for event, err := stream.Recv(); err == nil && event.GetType() != pb.WatchFleetsResponse_REMOVED; event, err = stream.Recv() {
				if event.GetFleet() != nil {
					events = append(events, event.GetFleet().GetStatus().GetState().String())
				}
			}
			seen <- slices.Compact(events)
		}()
		r.do(r.create(inOrder("gke")))
		r.do(&pb.DeleteFleetRequest{Name: name})
		want(r, "the states", fmt.Sprint(<-seen), "[CREATING READY DELETING]")
	})
}
