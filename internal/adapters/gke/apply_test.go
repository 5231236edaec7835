package gke

import (
	"fmt"
	"slices"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const ubuntu = `"image": {"os": {"family": "ubuntu"}}`

func (f *fixture) removal(replace bool) adapters.Change {
	return adapters.Change{Kind: adapters.RemoveNode, Ref: ours, Live: f.live(), Node: f.nodes()[1], Replace: replace}
}

// However soon or late Apply comes back with no memory of its write, it makes no second.
func TestEachStepWritesOnceThroughACrash(t *testing.T) {
	update := func(members string) func(*fixture) adapters.Change {
		return func(f *fixture) adapters.Change { return f.change(members) }
	}
	changes := map[string]func(*fixture) adapters.Change{
		"create":        update(""),
		"resize":        update(`"size": {"desired": 6}`),
		"uneven resize": update(`"size": {"desired": 4}`),
		"protection":    update(`"deletionProtection": true`),
		"labels":        update(`"labels": {"a": "b"}`),
		"roll":          update(ubuntu),
		"autoscaling":   update(`"size": {"desired": 3, "max": 5, "mode": "AUTOSCALED"}`),
		"management":    update(`"gke": {"autoRepair": false}`),
		"zones":         update(`"allocation": {"zones": ["us-central1-a"]}, "size": {"desired": 2}`),
		"remove node":   func(f *fixture) adapters.Change { return f.removal(false) },
		"replace node":  func(f *fixture) adapters.Change { return f.removal(true) },
		"delete": func(f *fixture) adapters.Change {
			return adapters.Change{Kind: adapters.Delete, Ref: ours, Live: f.live()}
		},
	}
	for name, change := range changes {
		for _, outage := range []time.Duration{0, 10 * bootTime} {
			t.Run(fmt.Sprint(name, " after ", outage), func(t *testing.T) {
				f := start(t)
				if name != "create" {
					f.apply("")
				}
				runs := f.runs(change(f))
				f.world.ClearCalls()
				var planned []string
				for _, run := range runs {
					planned = append(planned, run.Step.GetAction())
					f.crash(run)
					equal(t, "writes before the crash", f.writes(), planned)
					f.world.Advance(outage)
					must(f.finish(run))(t)
				}
				if len(planned) == 0 {
					t.Fatal("nothing was planned")
				}
				equal(t, "writes", f.writes(), planned)
			})
		}
	}
}

func TestWriteThatEndsJustAfterTheReadIsNotRepeated(t *testing.T) {
	f := start(t)
	f.apply("")
	run := f.runs(f.change(`"size": {"desired": 6}`))[0]
	f.world.ClearCalls()
	f.crash(run)
	f.world.Advance(2 * bootTime)
	must(f.Apply(t.Context(), run))(t) // run.Live predates the write
	equal(t, "writes", f.writes(), []string{actionSetSize})
}

func TestUpdateThatAnotherOvertakesIsRefusedAndMadeAnew(t *testing.T) {
	f := start(t)
	run := f.runs(f.edit(f.foreign(3), `"labels": {"ours": "1"}`, "labels"))[0]
	_, err := f.Apply(adapters.Guarded(t.Context(), func(adapters.Call) error {
		check(t, f.cloud.Tag("theirs", "theirs", "1"))
		f.world.Advance(10 * bootTime)
		return nil
	}), run)
	mentions(t, err, "etag")
	equal(t, "class", adapters.ClassOf(err), adapters.Busy)
	must(f.finish(run))(t)
	equal(t, "label", f.settings("theirs")["config.labels.ours"], "1")
}

func TestFailureIsFoundAfterALostReply(t *testing.T) {
	f := start(t)
	f.apply("")
	run := f.runs(f.change(ubuntu))[0]
	f.fault(sim.Fault{Kind: sim.StockOut})
	f.crash(run)
	f.world.Advance(10 * bootTime)
	_, err := f.finish(run)
	equal(t, "class", adapters.ClassOf(err), adapters.StockOut)
}

func TestCreateRunsOutOfStock(t *testing.T) {
	f := start(t)
	f.fault(sim.Fault{Kind: sim.StockOut, Zone: gkeemu.ZoneB})
	progress := must(f.finish(f.runs(f.change(""))[0]))(t)
	equal(t, "class", progress.Failure.Class, adapters.StockOut)
	equal(t, "native ID", progress.NativeID, ours.NativeName)

	pool := f.live()
	equal(t, "target, ready, existing", []int32{pool.Target(), pool.Ready, pool.Existing}, []int32{3, 2, 2})
	equal(t, "where", []string{pool.Failure.Zone, pool.Failure.MachineType}, []string{gkeemu.ZoneB, "n2-standard-4"})
	failed := slices.DeleteFunc(f.nodes(), func(n *pb.Node) bool { return n.GetState() != pb.Node_FAILED || n.GetError() == "" })
	equal(t, "failed nodes", len(failed), 1)

	f.world.ClearFaults()
	f.world.Advance(3 * bootTime)
	equal(t, "failure once whole", f.live().Failure, nil)
}

func TestCreateLeavesAStrangersPoolAlone(t *testing.T) {
	f := startWith(t, sim.Options{ForeignPools: 1})
	change := f.change("")
	change.Ref.NativeName = "foreign-1"
	_, err := f.Get(t.Context(), change.Ref)
	equal(t, "Get", adapters.ClassOf(err), adapters.NotFound)
	_, err = f.finish(f.runs(change)[0])
	equal(t, "create", adapters.ClassOf(err), adapters.NameTaken)
}

func TestRemoveNode(t *testing.T) {
	for _, replace := range []bool{false, true} {
		t.Run(fmt.Sprint("replace ", replace), func(t *testing.T) {
			f := start(t)
			f.apply("")
			before, change := f.nodes(), f.removal(replace)
			f.carryOut(change)
			f.world.Advance(bootTime)
			for _, node := range before {
				kept := slices.ContainsFunc(f.nodes(), func(n *pb.Node) bool { return n.GetNativeId() == node.GetNativeId() })
				equal(t, node.GetName()+" is kept", kept, node.GetName() != change.Node.GetName())
			}
			want := map[bool]int32{false: 2, true: 3}[replace]
			equal(t, "target and ready", []int32{f.live().Target(), f.live().Ready}, []int32{want, want})
		})
	}
}

func TestRollReportsProgressAndCanBeCancelled(t *testing.T) {
	f := start(t)
	f.apply("")
	run := f.runs(f.change(ubuntu))[0]
	must(f.poll(run))(t)
	f.world.Advance(bootTime * 3 / 2)
	equal(t, "progress", must(f.poll(run))(t), adapters.Progress{NodesDone: 1, NodesTotal: 3, Rolling: f.live().Spec.GetUpgrade()})

	f.world.ClearCalls()
	check(t, f.Cancel(t.Context(), run))
	check(t, f.Cancel(t.Context(), run))
	equal(t, "writes", f.writes(), []string{actionCancel})
	_, err := f.finish(run)
	equal(t, "class", adapters.ClassOf(err), adapters.Refused)

	// The node in flight was finished, and the last never begun.
	equal(t, "outdated", *f.live().Outdated, 1)
	var images []string
	for _, node := range f.nodes() {
		images = append(images, fmt.Sprint(node.GetOutdated(), " ", node.GetImageId()))
	}
	equal(t, "nodes", sorted(images), []string{"false UBUNTU_CONTAINERD", "false UBUNTU_CONTAINERD", "true "})
	equal(t, "steps of a roll", len(f.runs(adapters.Change{Kind: adapters.Roll, Ref: ours, Live: f.live()})), 1)
}

func TestCancelSparesOtherWork(t *testing.T) {
	f := start(t)
	f.apply("")
	waiting := f.runs(f.change(`"bootDisk": {"sizeGib": 200}`))[0]
	must(f.poll(f.runs(f.change(ubuntu))[0]))(t)
	f.world.ClearCalls()
	equal(t, "progress", must(f.poll(waiting))(t), working)
	check(t, f.Cancel(t.Context(), waiting))
	equal(t, "writes", f.writes(), nil)
}

func TestBlueGreenDoesNotDoubleThePool(t *testing.T) {
	const blueGreen = `"gke": {"blueGreen": {}}`
	f := start(t)
	f.apply(blueGreen)
	run := f.runs(f.change(blueGreen + "," + ubuntu))[0]
	must(f.poll(run))(t)
	f.world.Advance(bootTime * 3 / 2)
	pool := f.live()
	equal(t, "target, ready, existing, outdated", []int32{pool.Target(), pool.Ready, pool.Existing, *pool.Outdated}, []int32{3, 3, 6, 3})
	must(f.finish(run))(t)
	equal(t, "outdated afterwards", *f.live().Outdated, 0)
}

func TestUpgradesSurgeIsNotThePoolsCount(t *testing.T) {
	f := start(t)
	f.foreign(7)
	check(t, f.cloud.AutoUpgrade("theirs"))
	surged := false
	for pool := f.read("theirs"); pool.Phase == adapters.Updating; pool = f.read("theirs") {
		equal(t, "target", pool.Target(), 7)
		surged = surged || pool.Existing > 7
		f.world.Advance(bootTime / 5)
	}
	equal(t, "surged", surged, true)
}

func TestSyncCost(t *testing.T) {
	f := startWith(t, sim.Options{ForeignPools: 20})
	f.apply("")
	sync := func() map[string]int {
		f.world.ClearCalls()
		equal(t, "pools", len(must(f.List(t.Context()))(t)), 21)
		return f.callCounts()
	}
	equal(t, "at rest", sync(), map[string]int{"ListNodePools": 1, actionListGroups: 3})
	check(t, f.cloud.Resize("foreign-7", 5))
	equal(t, "with two groups growing", sync(), map[string]int{"ListNodePools": 1, actionListGroups: 3, actionListInstances: 2})
}

func TestPaging(t *testing.T) {
	f := startWith(t, sim.Options{ForeignPools: 501})
	ready := int32(0)
	for _, pool := range must(f.List(t.Context()))(t) {
		ready += pool.Ready
	}
	equal(t, "ready nodes", ready, 501*3)
	equal(t, "pages of groups", f.callCounts()[actionListGroups], 6)

	f.apply(`"allocation": {"zones": ["us-central1-a"]}, "size": {"desired": 501}`)
	f.world.ClearCalls()
	equal(t, "nodes", len(f.nodes()), 501)
	equal(t, "pages of nodes", f.callCounts()[actionListInstances], 2)
}

func TestListNeverReturnsAPart(t *testing.T) {
	f := startWith(t, sim.Options{ForeignPools: 2})
	f.fault(sim.Fault{Kind: sim.Error, Action: actionListGroups})
	pools, err := f.List(t.Context())
	equal(t, "class", adapters.ClassOf(err), adapters.Unavailable)
	equal(t, "pools", len(pools), 0)
}

func TestGPUTaintIsThereExactlyOnce(t *testing.T) {
	f := start(t)
	f.apply(t4 + `, "taints": [{"key": "ours", "effect": "NO_SCHEDULE"}]`)
	f.apply(t4 + `, "taints": [{"key": "other", "effect": "NO_SCHEDULE"}]`)
	var keys []string
	for _, taint := range must(f.getPool(t.Context(), ours.NativeName))(t).GetConfig().GetTaints() {
		keys = append(keys, taint.GetKey())
	}
	equal(t, "taints in the cloud", sorted(keys), []string{gpuTaint, "other"})
}
