package gke

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func (f *fixture) deletion(ref adapters.Ref) *adapters.Run {
	f.world.ClearCalls()
	return f.runs(adapters.Change{Kind: adapters.Delete, Ref: ref})[0]
}

func TestDeleteFirstMakesThePoolHeedBudgets(t *testing.T) {
	f := start(t)
	run := f.deletion(f.handMade(`"initialNodeCount": 1, "nodeDrainConfig": {"pdbTimeoutDuration": "60s"}`).Ref)
	var atDelete map[string]string
	f.world.Intercept(func(call sim.Call, _ func()) bool {
		if call.Action == actionDelete {
			atDelete, _ = f.cloud.Settings("theirs")
		}
		return false
	})
	must(f.finish(run))(t)
	equal(t, "writes", f.writes(), []string{actionUpdate, actionDelete})
	equal(t, "at the delete", []string{atDelete[atRespectPDB], atDelete["nodeDrainConfig.pdbTimeoutDuration"]}, []string{"true", "60s"})
}

func TestDeleteEmptiesAPoolThatCannotHeedBudgets(t *testing.T) {
	f := start(t)
	f.Adapter = connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("nodeDrainConfig")) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprint(w, errorJSON("INVALID_ARGUMENT", "badRequest", "Not for this pool."))
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.cloud.ServeHTTP(w, r)
	}))
	must(f.finish(f.deletion(f.handMade(`"initialNodeCount": 1`).Ref)))(t)
	equal(t, "writes", f.writes(), []string{actionSetSize, actionDelete})
	equal(t, "pools", len(f.cloud.Pools()), 0)
}

func TestDeleteOfAnUnseenPool(t *testing.T) {
	// applied polls twice with no Live, as when the caller's reads miss the pool or disown it.
	applied := func(f *fixture, ref adapters.Ref) adapters.StepState {
		run := f.deletion(ref)
		if must(f.Apply(t.Context(), run))(t) == done {
			return adapters.Done
		}
		return must(f.Apply(t.Context(), run))(t).State
	}
	theirs := adapters.Ref{Marker: ours.Marker, NativeName: "theirs", NativeID: "theirs"}

	f := start(t)
	equal(t, "with no such pool", applied(f, theirs), adapters.Done)
	equal(t, "writes with no such pool", f.writes(), []string{actionDelete})

	f.foreign(3)
	f.fault(sim.Fault{Kind: sim.Empty, Action: "GetNodePool", Count: 1})
	equal(t, "with a namesake", applied(f, theirs), adapters.Done)
	equal(t, "writes with a namesake", f.writes(), nil)

	f.apply("")
	equal(t, "with our own pool", applied(f, ours), adapters.Working)
	equal(t, "writes before our own is drained", f.writes(), nil)
}

func TestBirthmarks(t *testing.T) {
	shared := func(a, b *adapters.Pool) bool {
		return slices.ContainsFunc(a.Birthmarks, func(mark string) bool { return slices.Contains(b.Birthmarks, mark) })
	}
	f := start(t)
	live := f.uneven("a", 1, 1)
	for _, run := range f.runs(f.edit(live, `"allocation": {"zones": `+zonesJSON("b")+`}`, "allocation.zones")) {
		must(f.finish(run))(t)
		next := f.read("theirs")
		equal(t, "kept through a move to another zone", shared(live, next), true)
		live = next
	}
	equal(t, "VMs by zone", f.perZone(), []int{0, 1, 0})
	check(t, f.cloud.Remove("theirs"))
	equal(t, "shared with a later pool", shared(live, f.uneven("b", 1, 1)), false)
}

// Whichever one read finds nothing, a step makes its one write, and ends only when that shows.
func TestOneEmptyReadChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture) adapters.Change
		holds  func(*fixture, []sim.Pool) bool
	}{
		"create": {func(f *fixture) adapters.Change { return f.change("") }, func(_ *fixture, pools []sim.Pool) bool { return len(pools[0].Nodes) == 3 }},
		"top up": {func(f *fixture) adapters.Change { return f.change(`"size": {"desired": 4}`) }, func(f *fixture, _ []sim.Pool) bool {
			return must(f.cloud.Target(ours.NativeName))(f.t) == 4
		}},
		"roll": {func(f *fixture) adapters.Change {
			return f.change(ubuntu + `, "upgrade": {"maxSurge": 1}`)
		}, func(_ *fixture, pools []sim.Pool) bool {
			return !slices.ContainsFunc(pools[0].Nodes, func(n sim.Node) bool { return !strings.HasPrefix(n.Image, "ubuntu") })
		}},
		"remove node": {func(f *fixture) adapters.Change { return f.removal(false) }, func(_ *fixture, pools []sim.Pool) bool { return len(pools[0].Nodes) == 2 }},
		"delete": {func(*fixture) adapters.Change { return adapters.Change{Kind: adapters.Delete, Ref: ours} }, func(_ *fixture, pools []sim.Pool) bool {
			return len(pools) == 0
		}},
	} {
		t.Run(name, func(t *testing.T) {
			const firstCalls = 24
			for nth := range firstCalls {
				f := start(t)
				if name != "create" {
					f.apply("")
				}
				run := f.runs(c.change(f))[0]
				f.world.ClearCalls()
				at := f.world.Served() + nth
				f.world.Intercept(func(sim.Call, func()) bool {
					if f.world.Served() == at+1 {
						_ = f.world.AddFault(sim.Fault{Kind: sim.Empty, Count: 1})
					}
					return false
				})
				f.crash(run)
				must(f.finish(run))(t)
				equal(t, fmt.Sprint("writes with read ", nth, " empty"), f.writes(), []string{run.Step.GetAction()})
				equal(t, fmt.Sprint("done with read ", nth, " empty"), c.holds(f, f.cloud.Pools()), true)
			}
		})
	}
}

func TestOneEmptyReadHidesNothing(t *testing.T) {
	f := start(t)
	f.foreign(4)
	check(t, f.cloud.Resize("theirs", 5))
	want := f.read("theirs")
	for _, action := range []string{"GetNodePool", "ListNodePools", actionGetGroup, actionListGroups, actionListInstances} {
		f.fault(sim.Fault{Kind: sim.Empty, Action: action, Count: 1})
		equal(t, "Get with an empty "+action, f.read("theirs"), want)
		equal(t, "List with an empty "+action, must(f.List(t.Context()))(t), []*adapters.Pool{want})
	}
}
