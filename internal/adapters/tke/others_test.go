package tke

import (
	"fmt"
	"slices"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func (r *rig) target(ref adapters.Ref) int {
	r.t.Helper()
	return must(r.cloud.Target(ref.NativeID))(r.t)
}

// Someone sets the count before one call of Apply, each in turn.
func TestReplacingANodeKeepsACountThatSomeoneSets(t *testing.T) {
	for _, tc := range []struct {
		size  string
		count int
	}{{`{"desired":3}`, 7}, {`{"min":3,"desired":3}`, 7}, {`{"desired":3}`, 3}, {`{"desired":3}`, 4}, {`{"desired":4}`, 2}} {
		for _, crashes := range []bool{false, true} {
			r := newRig(t, sim.Options{})
			r.extraWrites = true
			for at, calls := 1, 0; ; at++ {
				r.beforeApply, r.loseReplies = nil, false
				r.world.ClearFaults()
				ref := r.create(`"size":` + tc.size)
				// The group removes its oldest nodes first, and so not this one.
				before, victim := r.settings(ref), r.cloud.Pools()[0].Nodes[r.target(ref)-1].ID
				calls, r.loseReplies = 0, crashes
				r.beforeApply = func() {
					if calls++; calls == at {
						must(ref, r.cloud.Resize(ref.NativeID, tc.count))(t)
					}
				}
				must(r.carryOut(adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: &pb.Node{NativeId: victim}, Replace: true}))(t)
				if calls < at {
					break
				}
				what := fmt.Sprintf("%s, crashing %t, set to %d before call %d", tc.size, crashes, tc.count, at)
				same(t, what+": the count", r.target(ref), tc.count)
				same(t, what+": the node ended", slices.Contains(r.ended(), victim), true)
				same(t, what+": the settings", r.settings(ref), before)
				must(ref, r.cloud.Remove(ref.NativeID))(t)
			}
		}
	}
}

func TestReplacingANodeWhileAnAutoscalerShrinks(t *testing.T) {
	for _, tc := range []struct {
		name string
		// The group removes its oldest nodes first.
		victim int
	}{{"to the minimum", 2}, {"taking that very node", 0}} {
		r := newRig(t, sim.Options{})
		ref := r.create(`"size":{"min":2,"desired":3}`)
		before, id := r.settings(ref), r.cloud.Pools()[0].Nodes[tc.victim].ID
		r.extraWrites, r.beforeApply = true, func() {
			must(ref, r.cloud.Resize(ref.NativeID, 2))(t)
			r.beforeApply = nil
		}
		must(r.carryOut(adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: &pb.Node{NativeId: id}, Replace: true}))(t)
		same(t, tc.name+": the count", r.target(ref), 2)
		same(t, tc.name+": the node ended", slices.Contains(r.ended(), id), true)
		same(t, tc.name+": the settings", r.settings(ref), before)
	}
}

// The first call of Apply only notes the sizes, and the second would remove the node.
func TestNodeThatAnAutoscalerTookIsNotReplaced(t *testing.T) {
	for _, at := range []int{1, 2} {
		r := newRig(t, sim.Options{})
		ref, calls := r.create(`"size":{"desired":3}`), 0
		victim := &pb.Node{NativeId: r.cloud.Pools()[0].Nodes[0].ID}
		r.extraWrites, r.beforeApply = true, func() {
			if calls++; calls == at {
				must(ref, r.cloud.Resize(ref.NativeID, 2))(t)
			}
		}
		must(r.carryOut(adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: victim, Replace: true}))(t)
		same(t, fmt.Sprint("the writes when it is taken before call ", at), r.writes(), nil)
	}
}

func TestCountThatMovesAfterTheReadIsNotOverwritten(t *testing.T) {
	r := newRig(t, sim.Options{})
	ref := r.foreign(3)
	for _, field := range []string{"size.desired", "size.max"} {
		must(ref, r.cloud.Resize(ref.NativeID, 3))(t)
		change := r.afresh(adapters.Change{Kind: adapters.Update, Ref: ref, Want: must(r.resolve(`"size":{"desired":4,"max":5}`))(t), Fields: []string{field}})
		must(ref, r.cloud.Resize(ref.NativeID, 9))(t)
		if _, err := r.Apply(r.ctx, &adapters.Run{Change: change, Step: must(r.Steps(&change))(t)[0], Memo: map[string]string{}}); err == nil {
			t.Errorf("%s was written", field)
		}
		same(t, "the count", r.target(ref), 9)
	}
}

func TestNodeProtectedSinceItWasChosenStays(t *testing.T) {
	r := newRig(t, sim.Options{})
	ref := r.create(``)
	victim := r.nodes(ref)[0]
	must(ref, r.cloud.ProtectNode(ref.NativeID, victim.GetNativeId()))(t)
	_, err := r.carryOut(adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: victim, Replace: true})
	same(t, "the error", adapters.ClassOf(err), adapters.Refused)
	same(t, "the VMs that ended", r.ended(), nil)
}

// The replacement is given up after each call of Apply in turn, and unwound twice.
func TestReplacementThatIsGivenUpKeepsTheCountAndTheMinimum(t *testing.T) {
	r := newRig(t, sim.Options{})
	for _, size := range []string{`{"desired":3}`, `{"min":3,"desired":3}`} {
		for calls, finished := 1, false; !finished; calls++ {
			ref := r.create(`"size":` + size)
			before, change := r.settings(ref), adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: r.nodes(ref)[0], Replace: true}
			steps, memo := must(r.Steps(new(r.afresh(change))))(t), map[string]string{}
			next := func() *adapters.Run {
				return &adapters.Run{Change: r.afresh(change), Step: steps[0], Later: steps[1:], Key: fmt.Sprint(len(steps)), Memo: memo}
			}
			for i := 0; i < calls && !finished; i++ {
				r.world.Advance(bootTime / 8)
				if must(r.Apply(r.ctx, next()))(t).State == adapters.Done {
					steps = steps[1:]
					finished = len(steps) == 0
				}
			}
			for i := 0; i < 2 && !finished; i++ {
				must(i, r.Unwind(r.ctx, next()))(t)
			}
			what := fmt.Sprintf("%s after %d calls", size, calls)
			same(t, what+": the count", r.target(ref), 3)
			same(t, what+": the settings", r.settings(ref), before)
		}
	}
}

func TestLateCountDoesNotUndoTheNextOne(t *testing.T) {
	r := newRig(t, sim.Options{})
	ref := r.create(``)
	r.retries = true
	r.fault(sim.Fault{Kind: sim.Late, Count: 1})
	same(t, "the writes", r.update(ref, `"size":{"desired":3}`), []string{modifyCount})
}

// Each read of each change comes back empty, in turn. The rig checks that the
// writes are just those planned.
func TestOneEmptyReadChangesNothing(t *testing.T) {
	for name, act := range map[string]func(r *rig, arm func()){
		"create": func(r *rig, arm func()) {
			arm()
			r.create(`"shape":{"machineTypes":["S5.LARGE16","S6.LARGE16"]}`)
			same(r.t, "the pools", len(r.cloud.Pools()), 1)
		},
		"update": func(r *rig, arm func()) {
			ref := r.create(``)
			arm()
			r.update(ref, `"bootDisk":{"sizeGib":80},"allocation":{"zones":["ap-singapore-2"]},"size":{"desired":3}`)
		},
		"copy": func(r *rig, arm func()) {
			origin := r.foreign(1)
			arm()
			same(r.t, "the settings", r.settings(must(r.carryOut(r.copyOf(origin, ``)))(r.t)), r.settings(origin))
		},
		"replace a node": func(r *rig, arm func()) {
			ref := r.create(``)
			victim := r.nodes(ref)[0]
			arm()
			must(r.carryOut(adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: victim, Replace: true}))(r.t)
			same(r.t, "the count", r.target(ref), 2)
		},
		"delete": func(r *rig, arm func()) {
			ref := r.foreign(1)
			node := must(r.cloud.AddNode(ref.NativeID))(r.t)
			arm()
			r.extraWrites = true
			must(r.carryOut(adapters.Change{Kind: adapters.Delete, Ref: ref}))(r.t)
			same(r.t, "the writes", r.writes(), []string{releaseNodes, deletePool})
			same(r.t, "the pools", len(r.cloud.Pools()), 0)
			same(r.t, "the hand-added VM ended", slices.Contains(r.ended(), node), false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{})
			for at, reads := 1, 1; at <= reads; at++ {
				r.world.Intercept(func(sim.Call, func()) bool { return false })
				r.subnetZones.Clear()
				act(r, func() {
					reads = 0
					r.world.Intercept(func(call sim.Call, _ func()) (drop bool) {
						if !call.Write {
							if reads++; reads == at {
								r.fault(sim.Fault{Kind: sim.Empty, Count: 1})
							}
						}
						return false
					})
				})
				for _, p := range r.cloud.Pools() {
					must(p, r.cloud.Remove(p.ID))(t)
				}
			}
		})
	}
}

func TestDeleteReachesAPoolThatNoReadFinds(t *testing.T) {
	r := newRig(t, sim.Options{})
	ref := r.create(``)
	r.fault(sim.Fault{Kind: sim.Empty})
	r.fault(sim.Fault{Kind: sim.Error, Action: deletePool, Count: 1})
	r.extraWrites, r.retries = true, true
	must(r.carryOut(adapters.Change{Kind: adapters.Delete, Ref: ref}))(t)
	same(t, "the VMs that ended", len(r.ended()), 2)

	r.world.ClearFaults()
	must(r.carryOut(adapters.Change{Kind: adapters.Delete, Ref: ref}))(t)
	same(t, "the writes for a pool that is gone", r.writes(), []string{deletePool})
}

func TestDedicatedClusterCountsAsPrepaid(t *testing.T) {
	r := newRig(t, sim.Options{})
	ref := r.create(``)
	r.console(asAPI, modifyLaunch, params{"LaunchConfigurationId": r.raw(ref).launch.ID, "InstanceChargeType": "CDCPAID", "DedicatedClusterId": "cluster-demo0001"})
	if _, err := r.Steps(&adapters.Change{Kind: adapters.Roll, Live: r.get(ref)}); !problem.Is(err, problem.Unsupported) {
		t.Errorf("got %v", err)
	}
}
