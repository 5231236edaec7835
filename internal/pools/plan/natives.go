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

// Is reports whether a live pool that was found under a native's ID or name is
// that native, and not a later pool to which the cloud gave the same.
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
	// What is being taken apart no longer shows all that it had.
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
	// What it was made from is not known, so whatever differs from the spec is drift.
	native := &state.Native{Name: live.NativeName, Created: true, Found: true, Resolution: proto.CloneOf(pool.GetCurrent().GetResolution())}
	if live.HalfMade {
		// Its create cannot be finished without knowing that, so it never serves.
		native.SuccessorCount = new(int32(0))
	}
	Note(native, live)
	ref := RefOf(pool, native)
	for _, other := range pool.Natives() {
		native.Generation = min(native.GetGeneration(), other.GetGeneration())
	}
	native.Generation--
	first := int32(1)
	// A create of an earlier generation that arrived late has replaced nothing.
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

// Regroup makes another native the current one if that is gone, so that the pool
// which still serves is the one that shows. The newest is preferred. It reports
// whether it changed the record.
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

// Promote has a successor take over. The changes that were pending on the old pool
// leave its resolution, so that they still count as asked if it has to serve again.
func Promote(pool *state.Pool, generation int32) {
	if old := pool.GetCurrent(); old.GetBlueprint().GetSpec() != nil {
		unwritten := keep(pool.GetPending(), func(c *pb.Change) bool { return c.GetField() != desiredPath })
		old.Resolution.Spec = overlay(old.GetResolution().GetSpec(), old.GetBlueprint().GetSpec(), unwritten)
	}
	pool.Promote(generation)
}

// givenUp reports whether a native is a try that a fallback has moved on from, or
// that a restore has forgotten half made.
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
