package operations

import (
	"context"
	"fmt"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// oldFailurePolls is for how many polls a launch failure from before our write
// is ignored, to give the cloud time to try again. Old and new failures are
// told apart by ID. Comparing times would rely on the cloud's clock, and ESS's
// times have no seconds.
const oldFailurePolls = 15

// wait holds the operation until the nodes are up, or cannot come up.
func (r *run) wait(ctx context.Context, task *state.Task) (outcome, error) {
	wait, meta := task.GetWait(), r.op.GetMetadata()
	seen, err := r.look(ctx, task)
	if err != nil {
		return later, err
	}
	live := seen.Pool
	switch {
	case live == nil && wait.GetLaunchFailure() != nil && wait.GetNewPool():
		// The cloud has rolled back the create, because all its nodes failed to
		// launch.
		r.nativeOf(task).Created = false
		return r.fallBack(ctx, task, problem.FromProto(wait.GetLaunchFailure()))
	case live == nil && !r.gone(task):
		return later, nil
	case live == nil || live.Phase == adapters.Deleting:
		return later, r.vanished(task)
	}
	if wait.GetRetry() {
		wait.Retry = false
		r.ignoreOldFailure(live)
	}
	if r.op.GetContract().GetRoll() == nil {
		meta.NodesDone, meta.NodesTotal = live.Ready, live.Target()
	}
	if r.enoughNodes(live, wait) {
		if native := r.nativeOf(task); native == r.pool.GetCurrent() && native.GetCreated() {
			native.Origin = nil
		}
		return finished, nil
	}
	meta.Detail = fmt.Sprintf("waiting for nodes: %d of %d ready", live.Ready, live.Target())
	if live.ReadinessUnknown {
		meta.Detail = "waiting for the Kubernetes API server to answer"
	}
	switch {
	case live.Existing >= r.needed(live, wait):
		// Nodes that are still booting may make up the number.
		return later, nil
	case wait.GetLaunchFailure() != nil:
		return r.fallBack(ctx, task, problem.FromProto(wait.GetLaunchFailure()))
	case live.Failure == nil:
		return later, nil
	case r.op.OldFailureId != nil && r.op.GetOldFailureId() == live.FailureID && r.op.GetOldFailurePolls() < oldFailurePolls:
		r.op.OldFailurePolls++
		return later, nil
	}
	return r.fallBack(ctx, task, live.Failure)
}

func (r *run) ignoreOldFailure(live *adapters.Pool) {
	r.op.OldFailureId, r.op.OldFailurePolls = nil, 0
	if live != nil && (live.Failure != nil || live.FailureID != "") {
		r.op.OldFailureId = new(live.FailureID)
	}
}

func (r *run) needed(live *adapters.Pool, wait *state.Task_Wait) int32 {
	if wait.GetRequired() {
		return live.Target() - wait.GetSpared()
	}
	return plan.PercentOf(live.Target(), r.op.GetMinReadyPercent())
}

func (r *run) enoughNodes(live *adapters.Pool, wait *state.Task_Wait) bool {
	return !live.ReadinessUnknown && live.Ready >= r.needed(live, wait) && live.Existing <= live.Target()
}
