package plan

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Unsurged returns a live pool with the counts that it would have without a
// roll's surge. Either argument may be nil.
func Unsurged(native *state.Native, live *adapters.Pool) *adapters.Pool {
	if native.GetSurge() == nil || live == nil {
		return live
	}
	own := *live
	own.Spec = proto.CloneOf(live.Spec)
	size := own.Spec.GetSize()
	size.Desired = new(native.OwnCount(live.Target()))
	if size.Max != nil {
		size.Max = new(ownMax(native, size.GetMax(), size.GetDesired()))
	}
	return &own
}

// ownMax returns what a live maximum would be had no roll raised it, leaving room for a count.
func ownMax(native *state.Native, live, count int32) int32 {
	if surge := native.GetSurge(); surge != nil && surge.OwnMax != nil && live == surge.GetRaisedMax() {
		return min(live, max(surge.GetOwnMax(), count))
	}
	return live
}

// NoteSurge records a write that leaves a pool with a count of after, before it is sent,
// so that the record tells our surge from the pool's own nodes whether or not it arrives.
func NoteSurge(native *state.Native, change *adapters.Change, after int32, raises bool) {
	if native.GetSurge() == nil && !raises {
		return
	}
	live, own := change.Live, Unsurged(native, change.Live).Spec.GetSize()
	surge := &state.Surge{Own: own.GetDesired(), Targets: []int32{live.Target(), after}}
	if old := native.GetSurge(); old != nil {
		surge.OwnMax, surge.RaisedMax = old.OwnMax, old.GetRaisedMax()
	}
	if raises && slices.Contains(change.Fields, maxPath) && change.Want.GetSpec().GetSize().GetMax() > own.GetMax() {
		surge.OwnMax, surge.RaisedMax = own.Max, change.Want.GetSpec().GetSize().GetMax()
	}
	native.Surge = surge
}

// NoteDetaching is NoteSurge for a delete that ends only so many nodes. It first takes
// the hand-added ones out of the pool, and the count that falls with them is ours.
func NoteDetaching(native *state.Native, live *adapters.Pool, ending int32) {
	surge := native.GetSurge()
	if !slices.Contains(surge.GetTargets(), live.Target()) {
		return
	}
	surge.Targets = nil
	for n := live.Target(); n >= min(ending, live.Target()); n-- {
		surge.Targets = append(surge.Targets, n)
	}
}

// SettleSurge drops from the record what a live pool no longer has of a surge.
// No write of ours may be on its way.
func SettleSurge(native *state.Native, live *adapters.Pool) {
	if native.GetSurge() == nil {
		return
	}
	own, has, surge := Unsurged(native, live).Spec.GetSize(), live.Spec.GetSize(), &state.Surge{}
	if own.GetDesired() != has.GetDesired() {
		surge.Own, surge.Targets = own.GetDesired(), []int32{has.GetDesired()}
	}
	if own.GetMax() != has.GetMax() {
		surge.OwnMax, surge.RaisedMax = native.GetSurge().OwnMax, has.GetMax()
	}
	if native.Surge = surge; len(surge.GetTargets()) == 0 && surge.OwnMax == nil {
		native.Surge = nil
	}
}
