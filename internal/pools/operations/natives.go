package operations

import (
	"context"
	"slices"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// promote makes a successor the current native. It first checks that the
// successor has enough ready nodes, and that nobody has changed the old pool's
// settings since they were copied.
func (r *run) promote(ctx context.Context, task *state.Task) (outcome, error) {
	next, old := r.nativeOf(task), r.pool.GetCurrent()
	successor, err := r.expect(ctx, task)
	if successor == nil {
		return later, err
	}
	seen, err := r.read(ctx, old)
	if err != nil {
		return later, err
	}
	if live := seen.Pool; live != nil {
		if plan.Outgrown(next, old, live) {
			return later, problem.New(problem.PlanOutdated, "someone changed a setting of %s after its successor was copied from it; apply the spec again for a new copy", live.NativeName)
		}
		if err := checkTakesOver(successor, old, live); err != nil {
			return later, err
		}
		if err := r.checkAttachments(ctx, live); err != nil {
			return later, err
		}
	}
	plan.Promote(r.pool, task.GetGeneration())
	r.seen = nil
	return finished, nil
}

// checkAttachments refuses to replace a pool to which someone has attached a
// resource since the plan was made, as the successor would lack it.
func (r *run) checkAttachments(ctx context.Context, live *adapters.Pool) error {
	planner, err := r.inventory.Planner(ctx, r.cluster, "")
	if err != nil || planner.Attachments == nil {
		return err
	}
	w := &write{op: r.op}
	if w.impact.Lost, err = planner.Attachments(live); err != nil {
		return err
	}
	return w.checkSettings()
}

// forget removes a native from the record, but only once the cloud no longer
// has it. If it were removed while it still runs, later plans would not know of
// its nodes.
func (r *run) forget(ctx context.Context, task *state.Task) (outcome, error) {
	seen, err := r.look(ctx, task)
	native := r.nativeOf(task)
	neverMade := native.GetId() == "" && native.GetLooksLeft() == 0
	switch {
	case err != nil:
		return later, err
	case seen.Pool != nil && seen.Pool.Phase == adapters.Deleting:
		r.op.Metadata.Detail = "waiting for " + native.GetName() + " to go"
		return later, nil
	case seen.Pool != nil:
		return later, violated("%s is still in the cloud", native.GetName())
	case !r.op.GetChangeAccepted() && !neverMade && !r.gone(task):
		return later, nil
	}
	r.pool.Forget(task.GetGeneration())
	r.op.ChangeAccepted = r.op.GetChangeAccepted() && native == r.pool.GetCurrent()
	return finished, nil
}

// search looks for pools in the cloud that have our marker and are missing from
// the record, and removes the duplicates from creates that we sent twice. A
// delete does not succeed while any pool with the marker is left.
func (r *run) search(ctx context.Context) (outcome, error) {
	listing, err := r.cluster.List(ctx, time.Now())
	if err != nil {
		return later, err
	}
	for _, listed := range r.inventory.Unknown(listing, r.pool) {
		// A list may still show what we have just deleted.
		seen, err := r.cluster.Look(ctx, listed.Ref)
		if err != nil {
			return later, err
		}
		if seen.Pool != nil && seen.Pool.Phase != adapters.Deleting {
			plan.Attach(r.cluster.Adapter.Traits(), r.pool, seen.Pool)
		}
	}
	if r.op.GetContract().GetDelete() != nil {
		for _, found := range r.pool.GetOthers() {
			if found.GetNodes() > 0 && !r.pool.OwnDuplicate(found) {
				return later, problem.New(problem.PlanOutdated, "%s has this pool's marker and %d nodes, which the plan did not count; delete again to end them", found.GetName(), found.GetNodes())
			}
		}
		if len(r.pool.GetOthers()) > 0 {
			return later, violated("the cloud has a further pool with this one's marker")
		}
	}
	if !slices.ContainsFunc(r.pool.GetOthers(), r.pool.OwnDuplicate) {
		return finished, nil
	}
	planner, sub, err := r.survey(ctx)
	if err != nil {
		return later, err
	}
	p, err := planner.RemoveDuplicates(sub)
	if err != nil {
		return later, err
	}
	// Our duplicates are created with no nodes. If one has some, someone else
	// added them and this operation's plan did not count them, so a separate
	// operation must remove it.
	if p.Removed > 0 {
		r.warn("a duplicate of the pool has %d nodes, and stays in the cloud for now", p.Removed)
		return finished, nil
	}
	r.op.Contract.Sweeps = r.op.GetContract().GetSweeps() || p.Sweeps
	r.pool = p.Pool
	r.queueWork(p.Work, r.op.GetTasks()[1:])
	return requeued, nil
}

// release stops managing the pool.
func (r *run) release(ctx context.Context, task *state.Task) (outcome, error) {
	live, err := r.expect(ctx, task)
	if live == nil {
		return later, err
	}
	r.pool = plan.Released(r.pool, live)
	return finished, nil
}
