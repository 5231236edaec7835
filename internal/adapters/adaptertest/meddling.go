package adaptertest

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// Outside returns the cluster's cloud, to act on it as other people do.
func (h *Harness) Outside() emulator.Cloud { return h.Emulator.Clouds[h.Provider] }

// Meanwhile runs act once, just before the cloud serves the first call that when
// accepts. The test fails if there never is one.
func (h *Harness) Meanwhile(when func(sim.Call) bool, act func()) {
	var acted atomic.Bool
	h.Emulator.Intercept(func(call sim.Call, _ func()) (drop bool) {
		if !acted.Load() && when(call) && acted.CompareAndSwap(false, true) {
			act()
		}
		return false
	})
	h.T.Cleanup(func() {
		if !acted.Load() && !h.T.Failed() {
			h.T.Error("the moment to meddle never came")
		}
	})
}

func anyWrite(call sim.Call) bool { return call.Write }

// Cancel cancels an operation and waits for it to stop.
func (h *Harness) Cancel(op *longrunningpb.Operation) {
	h.T.Helper()
	must(h.T, h.requestCancel(op))
	h.Soon("the cancel", func() bool { return h.Latest(op).GetDone() })
	h.WantError(h.Finish(op), problem.Cancelled)
}

func (h *Harness) requestCancel(op *longrunningpb.Operation) error {
	_, err := h.Operations.CancelOperation(h.T.Context(), &longrunningpb.CancelOperationRequest{Name: op.GetName()})
	return err
}

// outdate leaves a pool with outdated nodes. Where a new image recreates them at
// once, that takes stopping the update half way.
func (h *Harness) outdate(id string) {
	h.T.Helper()
	if row, _ := h.Configured().Adapter.Traits().Field("image"); row.Disruption < pb.Change_RECREATES_NODES {
		h.Do(h.UpdateRequest(id, "image", ubuntu))
		return
	}
	op := h.beginRoll(id)
	h.AsPolled("the first node", Delay/8, func() bool { return h.Metadata(op).GetNodesDone() > 0 })
	h.Cancel(op)
	h.Emulator.Advance(5 * Delay)
}

// addPods starts a pod of one application on each of pool a's VMs.
func (h *Harness) addPods() {
	h.T.Helper()
	for i, vm := range h.VMs("a") {
		must(h.T, h.Emulator.VMs.AddPod(sim.Pod{Cloud: h.Provider, VM: vm.ID, Name: fmt.Sprint("web-", i), Labels: map[string]string{"app": "web"}}))
	}
}

// holdDrains lets none of addPods' pods be evicted, until the result is called.
func (h *Harness) holdDrains() (release func()) {
	h.T.Helper()
	must(h.T, h.Emulator.VMs.AddBudget(sim.Budget{Cloud: h.Provider, Name: "web"}))
	return func() { must(h.T, h.Emulator.VMs.LiftBudget(sim.ClusterRef{Cloud: h.Provider}, "default", "web")) }
}

func (h *Harness) awaitDrain() {
	h.T.Helper()
	h.AsPolled("a drain", Delay/stepsPerDelay, func() bool { return h.Emulator.VMs.Refusals() > 0 })
}

func (h *Harness) wantNoPodKilled() {
	h.T.Helper()
	for _, end := range h.Emulator.VMs.Ends() {
		if len(end.Pods) > 0 && end.By != sim.Outside {
			h.T.Errorf("%s ended with the pods %v on it", end.ID, end.Pods)
		}
	}
}

// wantCloud checks how many VMs each pool in the cloud has, fewest first.
func (h *Harness) wantCloud(vms ...int) {
	h.T.Helper()
	var got []int
	for _, pool := range h.CloudPools() {
		got = append(got, len(pool.Nodes))
	}
	equal(h, "VMs by pool in the cloud", slices.Sorted(slices.Values(got)), vms)
}

// wantCounts checks a plan's nodesBefore, nodesAfter and nodesRemoved.
func (h *Harness) wantCounts(got interface {
	GetNodesBefore() int32
	GetNodesAfter() int32
	GetNodesRemoved() int32
}, before, after, removed int32,
) {
	h.T.Helper()
	equal(h, "nodes before, after and removed", []int32{got.GetNodesBefore(), got.GetNodesAfter(), got.GetNodesRemoved()}, []int32{before, after, removed})
}

// native returns the ID of pool a's native in a role, or "".
func (h *Harness) native(role pb.NativePool_Role) string {
	for _, native := range h.Get("a").GetStatus().GetNatives() {
		if native.GetRole() == role {
			return native.GetNativeId()
		}
	}
	return ""
}

// inCloud returns the emulator's ID for a native ID.
func (h *Harness) inCloud(nativeID string) string {
	h.T.Helper()
	for _, pool := range h.CloudPools() {
		if pool.ID == nativeID || pool.Name == nativeID {
			return pool.ID
		}
	}
	h.T.Fatalf("the cloud has no pool %q", nativeID)
	return ""
}

// backUp copies the database, and returns what restores it.
func (h *Harness) backUp() (restore func()) {
	h.T.Helper()
	h.Stop()
	backup := h.T.TempDir()
	must(h.T, os.CopyFS(backup, os.DirFS(h.Start.DataDir)))
	h.Restart()
	return func() {
		h.Start.DataDir = backup
		h.Restart()
	}
}
