package ess

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const pinnedAtThree = `"size":{"desired":3,"min":3,"max":3}`

func (r *rig) node(ref adapters.Ref, id string) *pb.Node {
	r.t.Helper()
	nodes := r.nodes(ref)
	if i := slices.IndexFunc(nodes, func(n *pb.Node) bool { return n.GetNativeId() == id }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// attach adds a VM by hand, of the kind that RemoveInstances would release.
func (r *rig) attach(ref adapters.Ref) *pb.Node {
	r.t.Helper()
	id, err := r.cloud.AddEntrustedNode(ref.NativeID)
	r.ok(err)
	return r.node(ref, id)
}

func (r *rig) replacement(ref adapters.Ref) *adapters.Change {
	r.t.Helper()
	return &adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: r.nodes(ref)[0], Replace: true}
}

// drive runs a change's steps. Before each call of Apply, counted from 0, it asks
// crashes whether that call's memo and outcome are to be lost. It returns the number of calls.
func (r *rig) drive(change *adapters.Change, crashes func(call int) bool) (calls int) {
	r.t.Helper()
	change.Live = r.get(change.Ref)
	steps, err := r.Steps(change)
	r.ok(err)
	r.world.ClearCalls()
	r.serial++
	memo := map[string]string{}
	for i := 0; i < len(steps); calls++ {
		if calls > 200 {
			r.t.Fatalf("%s never finished", steps[i].GetAction())
		}
		crash := crashes(calls)
		run := &adapters.Run{Change: *change, Step: steps[i], Later: steps[i+1:], Key: fmt.Sprint("key-", r.serial, "-", i), Memo: maps.Clone(memo)}
		var progress adapters.Progress
		if run.Live, err = r.Get(r.t.Context(), change.Ref); err == nil || change.Kind == adapters.Create || change.Kind == adapters.Delete {
			progress, err = r.Apply(r.t.Context(), run)
		}
		if class := adapters.ClassOf(err); !class.Passing() && class != adapters.NotFound {
			r.ok(err)
		}
		if !crash {
			memo, change.Ref.NativeID = run.Memo, cmp.Or(change.Ref.NativeID, progress.NativeID)
		}
		if !crash && progress.State == adapters.Done {
			i++
		} else {
			r.world.Advance(bootTime / 8)
		}
	}
	return calls
}

// wantSizes checks a group's minimum, count and maximum once it has settled.
func (r *rig) wantSizes(ref adapters.Ref, want string) {
	r.t.Helper()
	r.world.Advance(3 * bootTime)
	settings := r.settings(ref)
	if got := fmt.Sprint(settings["MinSize"], " ", len(r.nodes(ref)), " ", settings["MaxSize"]); got != want {
		r.t.Errorf("the sizes are %s, want %s", got, want)
	}
}

// wantEnded checks which VMs our calls have ended.
func (r *rig) wantEnded(ids ...string) {
	r.t.Helper()
	r.cloud.Pools()
	var got []string
	for _, end := range r.world.VMs.Ends() {
		if end.By == sim.Caller {
			got = append(got, end.ID)
		}
	}
	if !slices.Equal(got, ids) {
		r.t.Errorf("ended %v, want %v", got, ids)
	}
}

func TestRemoveNode(t *testing.T) {
	for replace, want := range map[bool]string{false: "0 1 2000", true: "0 2 2000"} {
		r := newRig(t, 0)
		change := r.replacement(r.create(""))
		change.Replace = replace
		r.ok(r.run(change))
		r.wantSizes(change.Ref, want)
		r.wantEnded(change.Node.GetNativeId())
	}
}

func TestReplacementAtTheMinimumSurvivesACrashAnywhere(t *testing.T) {
	for at, calls := 0, 1; at < calls; at++ {
		r := newRig(t, 0)
		change := r.replacement(r.create(pinnedAtThree))
		calls = r.drive(change, func(call int) bool { return call == at })
		if want := []string{modifyGroup, removeInstances, modifyGroup}; !slices.Equal(r.writes(), want) {
			t.Errorf("a crash at call %d wrote %v", at, r.writes())
		}
		r.wantSizes(change.Ref, "3 3 3")
		r.wantEnded(change.Node.GetNativeId())
	}
}

func TestReplacementKeepsTheCountOfAnAutoscaler(t *testing.T) {
	for _, c := range []struct {
		size  string
		count int
		want  string
	}{
		{`"size":{"desired":3,"min":3,"max":9}`, 7, "3 7 9"},
		{`"size":{"desired":3,"min":3,"max":9}`, 2, "2 2 9"},
		{`"size":{"desired":4,"min":3,"max":9}`, 3, "3 3 9"}, // it reaches the minimum after the plan
	} {
		for at, calls := 0, 1; at < calls; at++ {
			r := newRig(t, 0)
			ref := r.create(c.size)
			change := r.replacement(ref)
			change.Node = r.nodes(ref)[2] // ESS itself picks the oldest
			calls = r.drive(change, func(call int) bool {
				if call == at {
					r.ok(r.cloud.Resize(ref.NativeID, c.count))
					r.world.Advance(3 * bootTime)
				}
				return false
			})
			r.wantSizes(ref, c.want)
			r.wantEnded(change.Node.GetNativeId())
		}
	}
}

func TestGroupWithoutADesiredCapacityReplacesItsNode(t *testing.T) {
	r := newRig(t, 0)
	ref := r.foreign("", "")
	r.console(modifyGroup, "MinSize=1 ScalingGroupId="+ref.NativeID)
	r.ok(r.run(r.replacement(ref)))
	r.wantSizes(ref, "1 2 9")
}

func TestFailedRemovalPutsTheMinimumBack(t *testing.T) {
	r := newRig(t, 0)
	ref := r.create(pinnedAtThree)
	r.fault(sim.Fault{Kind: sim.Denied, Action: removeInstances})
	wantError(t, r.run(r.replacement(ref)), removeInstances, "UserNotAuthorizeEss")
	r.wantSizes(ref, "3 3 3")

	r.answer(removeInstances, http.StatusOK, `{"RequestId":"r","ScalingActivityId":"asa-1"}`)
	r.answer("DescribeScalingActivities", http.StatusOK, `{"RequestId":"r","ScalingActivities":{"ScalingActivity":[{"StatusCode":"Failed","ErrorMessage":"it is locked"}]}}`)
	wantError(t, r.run(r.replacement(ref)), "it is locked")
	r.wantSizes(ref, "3 3 3")
}

func TestHandAddedNodeRunsOn(t *testing.T) {
	r := newRig(t, 0)
	ref := r.create("")
	node := r.attach(ref)
	if !node.GetHandAdded() || node.Outdated != nil || r.nodes(ref)[0].GetHandAdded() {
		t.Errorf("got %v", r.nodes(ref))
	}
	r.ok(r.run(&adapters.Change{Kind: adapters.RemoveNode, Ref: ref, Node: node}))
	r.wantSizes(ref, "0 2 2000")
	r.wantEnded()
}

func TestProtectedNodeIsNotRemoved(t *testing.T) {
	r := newRig(t, 0)
	ref := r.create(pinnedAtThree)
	planned := r.replacement(ref)
	r.ok(r.cloud.ProtectNode(ref.NativeID, planned.Node.GetNativeId()))
	wantError(t, r.run(planned), "protected from scale-in")
	r.wantSizes(ref, "3 3 3")

	known := r.replacement(ref)
	known.Live = r.get(ref)
	_, err := r.Steps(known)
	wantError(t, err, "node: ", "protected from scale-in")
	r.wantEnded()
}
