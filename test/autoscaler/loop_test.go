package autoscaler

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// TestLoop goes through a group's life: it grows from no nodes, meets a stock-out, so that
// another group grows, and has nodes deleted. The service restarts after each call.
func TestLoop(t *testing.T) {
	for name, opts := range map[string]adaptertest.Options{"with a kubeconfig": withKubernetes, "without": {}} {
		t.Run(name, func(t *testing.T) { onEachCloud(t, opts, goThroughLoop) })
	}
}

func goThroughLoop(r *rig) {
	ctx := r.t.Context()
	a := r.group("a", 0, 9)
	r.group("b", 0, 9, `{"shape":{"vcpus":8,"memoryGib":32}}`)
	before := r.Get("a")

	r.increase("a", 1)
	r.increase("a", 3)
	r.Restart()
	r.equal("the target after a restart", r.target("a"), 4)
	r.settle("a", 4)
	for _, node := range r.Nodes("a") {
		if !slices.ContainsFunc(r.kubeNodes("a"), func(n sim.KubeNode) bool { return n.ProviderID == node.GetProviderId() }) {
			r.t.Errorf("no Node has the provider ID %q", node.GetProviderId())
		}
	}

	r.Fault(sim.Fault{Kind: sim.StockOut})
	r.increase("a", 2)
	failed := r.placeholders(2)
	r.Restart()
	for _, node := range failed {
		owner, err := r.ca().GroupOf(ctx, node)
		r.must(err)
		r.equal("a placeholder's group", owner, a)
	}
	r.must(r.ca().Delete(ctx, a, failed...))
	r.must(r.ca().Delete(ctx, a, failed...))
	r.equal("the target without the placeholders", r.target("a"), 4)
	r.settle("a", 4)
	r.Emulator.ClearFaults()
	r.increase("b", 2)
	r.settle("b", 2)
	r.equal("VMs that ended", r.ended(), []string(nil))

	going := r.kubeNodes("a")[1:]
	r.deleteTogether(going)
	r.must(r.ca().Delete(ctx, a, sent(going[0])))
	r.Restart()
	r.settle("a", 1)
	r.equal("VMs that ended", r.ended(), idsOf(going))

	after := r.Refresh("a")
	r.equal("the spec", plan.SpecOf(after), plan.SpecOf(before))
	r.equal("the etag", after.GetEtag(), before.GetEtag())
	r.equal("the state", after.GetStatus().GetState(), pb.NodePoolStatus_READY)
	r.equal("drift", len(after.GetStatus().GetDrift()), 0)
}

// TestDuringRoll scales a pool whose roll is stuck in a drain, as one is that lacks room for
// its pods. The roll must succeed, and leave exactly the count that the client asked for.
func TestDuringRoll(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		ctx, a := r.t.Context(), r.group("a", 3, 7)
		if r.recreates() {
			duringCloudsRoll(r)
			return
		}
		old := idsOf(r.kubeNodes("a"))
		roll, release := r.stuckRoll("ubuntu")
		r.await("a", "the surge node", func() bool { return r.shows("a", 3) })
		r.equal("VMs with the surge", len(r.VMs("a")), 4)

		r.increase("a", 2)
		r.Restart()
		r.await("a", "two more nodes", func() bool { return r.shows("a", 5) && len(r.VMs("a")) == 6 })

		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.increase("a", 1)
		failed := r.placeholders(1)
		r.Restart()
		r.must(r.ca().Delete(ctx, a, failed...))
		r.await("a", "the count to fall back", func() bool { return r.shows("a", 5) && r.cloudTarget("a") == 6 && !r.open("a") })
		r.Emulator.ClearFaults()

		// At the maximum the surge node becomes the pool's own.
		r.increase("a", 2)
		r.await("a", "the maximum", func() bool { return r.shows("a", 7) && len(r.VMs("a")) >= 7 && !r.open("a") })
		going := slices.DeleteFunc(r.kubeNodes("a"), func(n sim.KubeNode) bool { return slices.Contains(old, n.ID) })[:2]
		r.deleteTogether(going)
		r.Restart()
		r.await("a", "the deletes", func() bool { return len(r.ended()) == 2 && !r.open("a") })
		r.equal("VMs that ended", r.ended(), idsOf(going))
		r.equal("the roll has ended", r.Latest(roll).GetDone(), false)

		release()
		r.must(r.Finish(roll))
		r.settle("a", 5)
		r.equal("VMs that ended", r.ended(), slices.Sorted(slices.Values(append(old, idsOf(going)...))))
		r.equal("cordoned Nodes", r.Emulator.VMs.Cordoned(r.Provider), []string(nil))
		status := r.Refresh("a").GetStatus()
		r.equal("outdated nodes and drift", []int{int(status.GetOutdatedNodes()), len(status.GetDrift())}, []int{0, 0})
	})
}

// duringCloudsRoll is for a cloud that takes no other change while it replaces a pool's
// nodes. Calls are accepted, and carried out when it is done.
func duringCloudsRoll(r *rig) {
	roll, release := r.stuckRoll("ubuntu")
	r.increase("a", 2)
	r.Restart()
	r.equal("the target after a restart", r.target("a"), 5)
	release()
	r.must(r.Finish(roll))
	r.settle("a", 5)

	roll, release = r.stuckRoll("cos")
	r.increase("a", 1)
	var surge []sim.KubeNode
	r.await("a", "the surge node", func() bool { surge = r.kubeNodes("a")[5:]; return r.shows("a", 6) && len(surge) > 0 })
	r.deleteTogether(surge[:1])
	r.Meanwhile(resizes, func() { r.Fault(sim.Fault{Kind: sim.StockOut}) })
	r.Restart()
	release()
	r.must(r.Finish(roll))
	r.must(r.ca().Delete(r.t.Context(), r.Name("a"), r.placeholders(1)...))
	r.settle("a", 4)
	r.equal("the named node has ended", slices.Contains(r.ended(), surge[0].ID), true)
}

// A roll fails on a stock-out while it waits for its surge node, unless it gives way.
func TestStockOutDoesNotFailARoll(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r := start(t, "ess", withKubernetes)
		a := r.group("a", 2, 9)
		roll, release := r.stuckRoll("ubuntu")
		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.increase("a", 2)
		failed := r.placeholders(2)
		release()
		began := time.Now()
		r.await("a", "many polls", func() bool { return time.Since(began) > 20*time.Second })
		r.equal("the roll", r.Metadata(roll).GetDetail(), "paused while cluster-autoscaler scales the pool")
		r.must(r.ca().Delete(t.Context(), a, failed...))
		r.Soon("the count to fall back", func() bool { return r.cloudTarget("a") <= 3 })
		r.Emulator.ClearFaults()
		r.must(r.Finish(roll))
		r.settle("a", 2)
	})
}

func TestDecreaseEndsNoVM(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		ctx, a := r.t.Context(), r.group("a", 2, 9)
		r.refused(r.ca().Decrease(ctx, a, -1), problem.InvalidSpec, "removes none")

		// The cloud has been asked, and the VMs come although they are given up.
		r.increase("a", 2)
		r.Soon("the write", func() bool { return r.cloudTarget("a") == 4 })
		if err := r.ca().Decrease(ctx, a, -2); err != nil {
			r.refused(err, problem.InvalidSpec, "removes none")
		}
		began := time.Now()
		r.Soon("many polls", func() bool { return time.Since(began) > 5*time.Second })
		r.settle("a", 4)

		r.Fault(sim.Fault{Kind: sim.Quota})
		r.increase("a", 3)
		r.placeholders(3)
		r.must(r.ca().Decrease(ctx, a, -3))
		r.settle("a", 4)
		r.equal("VMs that ended", r.ended(), []string(nil))
	})
}

// The client gives up nodes that do not come, and after a refusal it scales no group at all.
func TestAStockOutBelowTheMinimumHoldsUpNoOtherGroup(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		ctx := r.t.Context()
		a := r.group("a", 1, 9)
		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.refused(r.Finish(r.Begin(r.UpdateRequest("a", "size", `{"size":{"mode":"EXTERNAL","min":3,"max":9}}`))), problem.StockOut)
		r.placeholders(2)
		r.increase("a", 1)
		failed := r.placeholders(3)
		r.must(r.ca().Decrease(ctx, a, -2))
		r.equal("the target after a decrease", r.target("a"), 2)
		r.must(r.ca().Delete(ctx, a, failed...))
		r.Restart()
		r.await("a", "the minimum as the count", func() bool { return r.shows("a", 1) && r.cloudTarget("a") == 3 && !r.open("a") })
		r.refused(r.ca().Decrease(ctx, a, -1), problem.InvalidSpec, "no VM")

		r.Emulator.ClearFaults()
		r.increase("a", 1)
		r.settle("a", 4)
		r.equal("VMs that ended", r.ended(), []string(nil))
		// What was given up hides no later stock-out.
		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.increase("a", 1)
		r.placeholders(1)
	})
}

func TestOutageAndRestartKeepTheNodes(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		r.group("a", 3, 9)
		known := r.look()
		reads := map[string]bool{"": true}
		for _, call := range r.Emulator.Calls() {
			if !call.Write && call.Cloud == r.Provider {
				reads[call.Action] = true
			}
		}
		faults := []sim.Fault{{Kind: sim.Down}, {Kind: sim.Denied}}
		for action := range reads {
			faults = append(faults, sim.Fault{Kind: sim.Empty, Action: action})
		}
		for _, fault := range faults {
			r.Fault(fault)
			r.Restart()
			for range 2 {
				// Where every read finds no pool, it is missing and no longer a group.
				if view := r.look(); len(view.Groups) > 0 || fault.Kind != sim.Empty {
					r.equal("instances with "+string(fault.Kind)+" "+fault.Action, len(view.Instances[r.Name("a")]), len(known.Instances[r.Name("a")]))
					r.equal("targets with "+string(fault.Kind)+" "+fault.Action, view.Targets, known.Targets)
				}
				time.Sleep(time.Second)
			}
			r.Emulator.ClearFaults()
			r.must(r.Sync())
		}

		r.Fault(sim.Fault{Kind: sim.Down})
		r.increase("a", 1)
		time.Sleep(3 * time.Second)
		r.Emulator.ClearFaults()
		r.settle("a", 4)
	})
}

func TestOthersChangesShowAndStand(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		r.group("a", 3, 12)
		r.Resize("a", 6)
		r.settle("a", 6)
		// The increase adds to a count that no sync has shown yet.
		r.must(r.Outside().Resize(r.CloudPool("a").ID, 9))
		r.Emulator.Advance(3 * adaptertest.Delay)
		r.increase("a", 1)
		r.settle("a", 10)
		r.must(r.Outside().Resize(r.CloudPool("a").ID, 3))
		r.Emulator.Advance(9 * adaptertest.Delay)
		r.CloudPools()
		r.Emulator.Advance(9 * adaptertest.Delay)
		r.must(r.Sync())
		r.settle("a", 3)
	})
}

// At rest, neither the client's loops nor the controller add a call to the syncs' own.
func TestNoCloudCallAtRest(t *testing.T) {
	opts := adaptertest.Options{Kubernetes: true, Config: func(c *configpb.Config) { c.SyncInterval = durationpb.New(time.Hour) }}
	onEachCloud(t, opts, func(r *rig) {
		r.group("a", 3, 9)
		r.must(r.Sync())
		time.Sleep(time.Second)
		r.must(r.Sync())
		served := r.Emulator.Served()
		for range 10 {
			r.look()
			time.Sleep(time.Second)
		}
		r.equal("calls", r.Emulator.Served()-served, 0)
	})
}

func TestAClusterWithoutSubjectIsLeftAlone(t *testing.T) {
	opts := adaptertest.Options{Kubernetes: true, Config: func(c *configpb.Config) {
		c.Clusters[0].AutoscalerSubject, c.SyncInterval = "", durationpb.New(time.Hour)
	}}
	onEachCloud(t, opts, func(r *rig) {
		r.Create("a", `{"shape":{"vcpus":4,"memoryGib":16},"size":{"mode":"EXTERNAL","desired":3,"max":9}}`)
		r.must(r.Sync())
		served := r.Emulator.Served()
		time.Sleep(10 * time.Second)
		r.equal("calls", r.Emulator.Served()-served, 0)
		groups, err := r.Daemon.Service.Store.NodeGroups(r.t.Context(), 0)
		r.must(err)
		r.equal("stored groups", len(groups), 0)
		_, err = r.ca().Groups(r.t.Context())
		r.refused(err, problem.PermissionDenied, "autoscalerSubject")
	})
}
