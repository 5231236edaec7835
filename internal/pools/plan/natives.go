package plan

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Is reports whether a live pool that was found under a native's ID or name
// really is that native, and not a later pool that reuses the ID.
func Is(pool *state.Pool, native *state.Native, live *adapters.Pool) bool {
	switch {
	case !pool.Managed() || len(live.Birthmarks) == 0 || live.UID == pool.GetSpec().GetUid():
		return true
	case len(native.GetBirthmarks()) > 0:
		return len(without(live.Birthmarks, native.GetBirthmarks())) < len(live.Birthmarks)
	}
	// Only an adopted pool lacks our marker.
	return native.GetGeneration() == 0
}

// Note writes into a native what must be remembered of its live pool.
func Note(native *state.Native, live *adapters.Pool) {
	native.Id, native.LooksLeft, native.Nodes = live.NativeID, 0, max(live.Existing, live.Ready)
	// A pool that is being deleted may have lost some settings already, so keep
	// the stored ones.
	if live.Phase == adapters.Deleting {
		return
	}
	if len(live.Birthmarks) > 0 {
		native.Birthmarks = live.Birthmarks
	}
	if live.Blueprint != nil {
		native.Blueprint = live.Blueprint
	}
}

// Attach adds to a record a live pool that has its marker and that it does not
// know. One with the name of another generation is a successor or a predecessor, from
// a replacement that a restored database has forgotten. Any other is a duplicate.
func Attach(traits *adapters.Traits, pool *state.Pool, live *adapters.Pool) {
	// The spec that it was made from is unknown. Give it the current resolution,
	// so that any difference shows as drift.
	native := &state.Native{Name: live.NativeName, Created: true, Found: true, Resolution: proto.CloneOf(pool.GetCurrent().GetResolution())}
	if live.HalfMade {
		// Without that spec its create cannot be finished, so mark it as abandoned
		// (see givenUp).
		native.SuccessorCount = new(int32(0))
	}
	Note(native, live)
	ref := RefOf(pool, native)
	for _, other := range pool.Natives() {
		native.Generation = min(native.GetGeneration(), other.GetGeneration())
	}
	native.Generation--
	first := int32(1)
	// If this is our own unanswered create arriving late, it replaced nothing and
	// cannot be a predecessor. Only look at later generations.
	if slices.Contains(pool.GetUnansweredCreates(), live.NativeName) {
		first = pool.GetCurrent().GetGeneration() + 1
	}
	for g := first; g < pool.GetGeneration()+maxGenerationsLost; g++ {
		if pool.Native(g) == nil && nativeName(ref.ID, ref.UID, g, traits.MaxNameLength) == live.NativeName {
			native.Generation, pool.Generation = g, max(pool.GetGeneration(), g)
			break
		}
	}
	pool.Others = append(pool.Others, native)
}

// maxGenerationsLost is more replacements than a pool has between two backups.
const maxGenerationsLost = 100

// Regroup promotes another native if the current one is gone, so that the
// record describes the pool that still serves. It prefers the newest, and
// reports whether it changed the record.
func Regroup(pool *state.Pool, live map[int32]*adapters.Pool) bool {
	gone := pool.GetCurrent()
	alive := keep(pool.GetOthers(), func(n *state.Native) bool {
		other := live[n.GetGeneration()]
		return other != nil && other.Phase != adapters.Deleting && (!givenUp(n) || (gone.GetCreated() && !other.HalfMade))
	})
	if live[gone.GetGeneration()] != nil || gone.GetLooksLeft() > 0 || len(alive) == 0 {
		return false
	}
	heir := slices.MaxFunc(alive, func(a, b *state.Native) int { return cmp.Compare(a.GetGeneration(), b.GetGeneration()) })
	pool.Promote(heir.GetGeneration())
	pool.Forget(gone.GetGeneration())
	heir.Found = false
	if heir.GetGeneration() < 0 {
		live[gone.GetGeneration()], heir.Generation = live[heir.GetGeneration()], gone.GetGeneration()
	}
	return true
}

// Promote makes a successor the current native. Changes that were pending on
// the old pool are taken out of its resolution. If the successor vanishes and
// the old pool serves again, they then count as requested changes and not as
// drift.
func Promote(pool *state.Pool, generation int32) {
	if old := pool.GetCurrent(); old.GetBlueprint().GetSpec() != nil {
		unwritten := keep(pool.GetPending(), func(c *pb.Change) bool { return c.GetField() != desiredPath })
		old.Resolution.Spec = overlay(old.GetResolution().GetSpec(), old.GetBlueprint().GetSpec(), unwritten)
	}
	pool.Promote(generation)
}

// givenUp reports whether a native is abandoned: an attempt that a fallback has
// moved on from, or a half-made pool that was found after a restore.
func givenUp(native *state.Native) bool {
	return native.SuccessorCount != nil && native.GetSuccessorCount() == 0
}

// regrouped returns the subject after Regroup, and leaves s as it is.
func (s Subject) regrouped() Subject {
	if s.Current() == nil {
		s.Pool, s.Live = proto.CloneOf(s.Pool), maps.Clone(s.Live)
		Regroup(s.Pool, s.Live)
	}
	return s
}
