package fleets_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// The time is the simulation's, so it counts polls and not the machine's speed.
func TestTheRequestElsewhereComesWithinTwoPollsOfAStockOut(t *testing.T) {
	onEachCloud(t, func(r *rig, cloud, other string) {
		oneEach := `{"template":{"shape":{"vcpus":4,"memoryGib":16,"machineTypes":["S5.LARGE16","ecs.g7.xlarge","VM.Standard.E4.Flex","n2-standard-4"]},"allocation":{"capacityType":"SPOT"}}}`
		r.do(r.create(inOrder(cloud, other), oneEach, target(8)))
		first := r.status().GetMembers()[0]
		r.fault(sim.Fault{Cloud: cloud, Kind: sim.StockOut, Zone: first.GetZone()})
		r.Emulator.ClearCalls()
		r.do(r.update("target", target(16)))

		trail, err := r.API.ListAuditEntries(r.t.Context(), &pb.ListAuditEntriesRequest{})
		r.must(err)
		when := func(is func(*pb.AuditEntry) bool) time.Time {
			i := slices.IndexFunc(trail.GetAuditEntries(), is)
			if i < 0 {
				r.t.Fatalf("the audit trail has only %v", trail)
			}
			return trail.GetAuditEntries()[i].GetCreateTime().AsTime()
		}
		showed := when(func(e *pb.AuditEntry) bool {
			return e.GetOutcome() == pb.AuditEntry_FAILED && e.GetTarget() == first.GetPool()
		})
		asked := when(func(e *pb.AuditEntry) bool {
			return e.GetOutcome() == pb.AuditEntry_ACCEPTED && e.GetVerb() == pb.OperationMetadata_CREATE && e.GetCaller() == name
		})
		took := float64(asked.Sub(showed)) / float64(poll)
		if r.t.Logf("FIGURE %s: %.2f polls", cloud, took); took < 0 || took > 2 {
			r.t.Errorf("the request elsewhere came after %.2f polls", took)
		}
	})
}

func TestFleetsAtRestCallNoCloudAndWriteNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		const fleets = 100
		for i := range fleets {
			req := r.create(target(4), `{"clusters":["`+clouds[i%len(clouds)]+`-demo"]}`, []string{`{}`, `{"minSavingPercent":10}`}[i/len(clouds)%2])
			req.FleetId = fmt.Sprint("f", i)
			r.Begin(req)
		}
		for ready := 0; ready < fleets; r.tick() {
			listed, err := r.api().ListFleets(r.t.Context(), &pb.ListFleetsRequest{Filter: `status.state = READY AND status.operation = ""`})
			r.must(err)
			if ready = len(listed.GetFleets()); r.Emulator.Served() > 20_000 {
				r.t.Fatalf("only %d fleets are ready", ready)
			}
		}
		r.pass(5 * poll)
		revision := func() int64 {
			n, err := r.Daemon.Service.Store.Revision(r.t.Context())
			r.must(err)
			return n
		}
		events, locks := revision(), r.Daemon.Service.Store.Updates()
		r.Emulator.ClearCalls()
		// Each controller looks at its fleet at least once.
		r.pass(35 * poll)
		actions := map[string]bool{}
		for _, call := range r.Emulator.Calls() {
			actions[call.Action] = true
		}
		want(r, "cloud calls", fmt.Sprint(slices.Sorted(maps.Keys(actions))), "[]")
		want(r, "events", revision()-events, 0)
		// The one is the sweep of old operations, which runs each minute.
		want(r, "more than one write transaction", r.Daemon.Service.Store.Updates()-locks > 1, false)
	}, func(c *configpb.Config) { c.SyncInterval = durationpb.New(time.Hour) })
}
