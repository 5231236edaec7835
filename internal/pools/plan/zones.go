package plan

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// zoneSurplus returns how many nodes a change of zones would leave above the
// pool's count, since GKE starts nodes by itself in a zone that is added. It
// returns 0 unless the cloud would terminate them undrained and we are able to
// drain them.
func (b *builder) zoneSurplus(live *adapters.Pool, update *state.Task_Update) (int32, error) {
	if !b.Traits().CountsPerZone || !touches(update.GetChanges(), zonesPath) {
		return 0, nil
	}
	whole := &state.Task{Generation: b.pool.GetCurrent().GetGeneration(), Kind: &state.Task_Update_{Update: update}}
	change := ChangeFor(b.pool, whole, live, nil, b.Catalog)
	if _, err := b.Planner.Steps(change); err != nil {
		return 0, err
	}
	effect := b.Effect(change)
	surplus := effect.Picked - max(live.Target()-live.Existing, 0)
	if surplus <= 0 || effect.Drained {
		return 0, nil
	}
	if can, err := b.CanDrain(); !can {
		return 0, err
	}
	return surplus, nil
}

// moveZonesThenShrink changes the zones while keeping the surplus as a surge,
// and removes that once its nodes are up. They cannot be picked and drained
// earlier, since some do not exist yet.
func (b *builder) moveZonesThenShrink(live *adapters.Pool, update *state.Task_Update, target, surplus int32) (*adapters.Pool, error) {
	native, raised := b.pool.GetCurrent(), proto.CloneOf(update)
	raised.Size.Desired, raised.Surge = new(target+surplus), surplus
	newLimits := touches(update.GetChanges(), maxPath)
	if newLimits {
		// A lower maximum would bring the count down itself, so it waits for the next
		// plan, with the other in-place changes that may depend on it.
		raised.Changes = keep(raised.GetChanges(), func(c *pb.Change) bool { return c.GetField() == desiredPath || c.GetDisruption() > pb.Change_NONE })
	}
	after, err := b.update(native, live, raised)
	if err != nil {
		return nil, err
	}
	b.wait(native, &state.Task_Wait{})
	b.Cost.add(Impact{Picked: surplus}, 1)
	if b.contract.Count == nil && !newLimits {
		// A roll with no node to replace only takes back the surge.
		b.add(native, &state.Task{Kind: &state.Task_Roll_{Roll: &state.Task_Roll{}}})
	} else {
		b.add(native, &state.Task{Kind: &state.Task_Replan_{Replan: &state.Task_Replan{}}})
	}
	after.Spec.Size.Desired = &target
	return after, nil
}

// NoteCountWrite records a write of a change of zones before it is sent. The
// first such write also records the pool's count as owed, so that the next
// apply restores it if this operation stops early. after is nil for a write
// that does not change the count.
func NoteCountWrite(native *state.Native, live *adapters.Pool, after *int32) {
	now := live.Target()
	native.OwedCount = cmp.Or(native.OwedCount, new(native.OwnCount(now)))
	native.CountWrite = &state.CountWrite{From: now, To: *cmp.Or(after, &now)}
}

// SettleOwedCount clears the owed count once the pool has it in its new zones,
// or has a count that someone else set.
func SettleOwedCount(pool *state.Pool, live *adapters.Pool) {
	native := pool.GetCurrent()
	if _, owed := native.Owed(live.Target()); !owed && live.Phase == adapters.Settled && !touches(pool.GetPending(), zonesPath) {
		native.ForgetOwedCount()
	}
}
