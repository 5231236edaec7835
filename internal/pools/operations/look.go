package operations

import (
	"context"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// gonePolls is how many polls in a row must miss a pool before it counts as gone.
const gonePolls = 3

// sharesListings is true of a wait or a create. Any other write starts from the
// pool as it is now, so that it carries other people's changes along.
func sharesListings(task *state.Task) bool { return task.GetWait() != nil || task.GetCreate() != nil }

// look reads the task's native. The snapshot has no pool if the cloud showed none.
func (r *run) look(ctx context.Context, task *state.Task) (seen clusters.Snapshot, err error) {
	native := r.nativeOf(task)
	if sharesListings(task) {
		expected := native.GetId() != "" || native.GetLooksLeft() > 0 || task.GetCreate().GetPhase() == state.Task_Create_ACCEPTED
		if seen, err = inventory.PollNative(ctx, r.cluster, r.pool, native, r.since, expected); err == nil {
			r.note(native, seen)
		}
	} else {
		seen, err = r.read(ctx, native)
	}
	if seen.Pool != nil {
		task.Misses = 0
	}
	return seen, err
}

// read reads any native of the pool afresh.
func (r *run) read(ctx context.Context, native *state.Native) (clusters.Snapshot, error) {
	seen, err := inventory.ReadNative(ctx, r.cluster, r.pool, native)
	if err == nil {
		r.note(native, seen)
	}
	return seen, err
}

func (r *run) note(native *state.Native, seen clusters.Snapshot) {
	r.since = seen.At.Add(-time.Nanosecond) // the same listing may serve again
	if seen.Pool != nil {
		plan.Note(native, seen.Pool)
	}
	if native == r.pool.GetCurrent() {
		r.seen = &seen
	}
}

// mayYetShow reports whether a native that was not found may only be slow to
// appear after its create, and counts the look.
func (r *run) mayYetShow(native *state.Native) bool {
	if native.GetLooksLeft() == 0 {
		return false
	}
	native.LooksLeft--
	r.op.Metadata.Detail = "checking whether the cloud has the pool"
	return true
}

// gone counts a look that did not find the task's native, and reports whether
// there have been enough to believe it.
func (r *run) gone(task *state.Task) bool {
	if r.mayYetShow(r.nativeOf(task)) {
		return false
	}
	task.Misses++
	r.op.Metadata.Detail = "checking whether the pool is gone"
	return task.GetMisses() >= gonePolls
}

// expect is look for a task that needs its native. With no pool and no error, the
// task must look again later.
func (r *run) expect(ctx context.Context, task *state.Task) (*adapters.Pool, error) {
	seen, err := r.look(ctx, task)
	if err == nil && seen.Pool == nil && r.gone(task) {
		err = r.vanished(task)
	}
	return seen.Pool, err
}

// vanished is the error for a native that someone else deleted. If the pool has
// others, one of them may serve in its place, or be copied again.
func (r *run) vanished(task *state.Task) error {
	if len(r.pool.GetOthers()) > 0 {
		return violated("%s vanished from the cloud", r.nativeOf(task).GetName())
	}
	return problem.New(problem.PoolMissing, "%s vanished from the cloud", r.pool.GetSpec().GetName())
}

// survey reads all that a new plan takes.
func (r *run) survey(ctx context.Context) (*plan.Planner, plan.Subject, error) {
	sub, current, err := inventory.Survey(ctx, r.cluster, r.pool)
	if err != nil {
		return nil, sub, err
	}
	r.seen, r.since = &current, time.Now()
	for generation, live := range sub.Live {
		plan.Note(r.pool.Native(generation), live)
	}
	planner, err := r.inventory.Planner(ctx, r.cluster, "")
	return planner, sub, err
}
