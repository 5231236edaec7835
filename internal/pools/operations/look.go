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

// sharesListings reports whether a task may read its pool from a shared
// listing, which only a wait or a create may. Other writes need a fresh read,
// or they could overwrite a change that someone else has just made.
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

// mayYetShow reports whether a native that was not found may just be slow to
// appear after its create. It uses up one of the native's LooksLeft.
func (r *run) mayYetShow(native *state.Native) bool {
	if native.GetLooksLeft() == 0 {
		return false
	}
	native.LooksLeft--
	r.op.Metadata.Detail = "checking whether the cloud has the pool"
	return true
}

// gone counts a poll that did not find the task's native, and reports whether
// enough have missed it to treat it as deleted.
func (r *run) gone(task *state.Task) bool {
	if r.mayYetShow(r.nativeOf(task)) {
		return false
	}
	task.Misses++
	r.op.Metadata.Detail = "checking whether the pool is gone"
	return task.GetMisses() >= gonePolls
}

// expect is look for a task that needs its native to exist. If it returns
// neither a pool nor an error, the pool is missing but not yet known to be
// gone, and the task should try again at the next poll.
func (r *run) expect(ctx context.Context, task *state.Task) (*adapters.Pool, error) {
	seen, err := r.look(ctx, task)
	if err == nil && seen.Pool == nil && r.gone(task) {
		err = r.vanished(task)
	}
	return seen.Pool, err
}

// vanished returns the error for a native that someone else deleted. If the
// pool has other natives, it is a violation, so the operation plans again: one
// of them may take over, or be copied again.
func (r *run) vanished(task *state.Task) error {
	if len(r.pool.GetOthers()) > 0 {
		return violated("%s vanished from the cloud", r.nativeOf(task).GetName())
	}
	return problem.New(problem.PoolMissing, "%s vanished from the cloud", r.pool.GetSpec().GetName())
}

// survey reads all the pool's natives, and returns them with a planner.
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
