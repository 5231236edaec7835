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

// ownMax returns what a live maximum would be if no roll had raised it, but
// never less than count.
func ownMax(native *state.Native, live, count int32) int32 {
	if surge := native.GetSurge(); surge != nil && surge.OwnMax != nil && live == surge.GetRaisedMax() {
		return min(live, max(surge.GetOwnMax(), count))
	}
	return live
}

// NoteSurge records a write that will set a pool's count to after, before it is
// sent. Both the old and the new count are stored, so that our surge nodes can
// be told from the pool's own whether or not the write arrives.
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

// NoteDetaching is NoteSurge for a delete. The cloud's count falls as
// hand-added nodes are detached, down to the number of nodes that end. Each of
// those counts is recorded as ours, so that it is not mistaken for someone
// else's resize.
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

// SettleSurge trims the recorded surge to what the live pool still has of it.
// Call it only when no write of ours is in flight.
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
