package operations

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// uncordonPolls is how long an operation that has stopped keeps trying to uncordon,
// and waits to see whether a write that got no answer ends its nodes after all.
const uncordonPolls = 15

// stopped returns why the operation must not go on, if it must not.
func (r *run) stopped() error {
	waiting := ""
	if detail := r.op.GetMetadata().GetDetail(); detail != "" {
		waiting = " while " + detail
	}
	switch by := r.op.GetSupersededBy(); {
	case by != "":
		return problem.New(problem.Superseded, "operations/%s took over", by).With("operation", "operations/"+by)
	case r.op.GetMetadata().GetCancelRequested() && !pastStopping(r.op):
		return problem.New(problem.Cancelled, "cancelled%s; nothing was undone", waiting)
	case r.now().After(r.op.GetDeadline().AsTime()):
		return problem.New(problem.Timeout, "timed out%s; nothing was undone", waiting)
	}
	return nil
}

// pastStopping reports whether a cancel has to wait for the change in progress.
// The cloud finishes an accepted delete whatever we do. And a node's removal
// may have changed the pool's counts in one step, which a later step must
// restore.
func pastStopping(op *state.Operation) bool {
	if !op.GetChangeAccepted() || len(op.GetTasks()) == 0 {
		return false
	}
	task := op.GetTasks()[0]
	if task.GetRemoveNode() != nil {
		return !task.GetStep().GetLast() || !task.GetStep().GetAccepted()
	}
	return task.GetDelete() != nil || task.GetForget() != nil || task.GetSearch() != nil
}

// stop asks the cloud to stop the step that a cancel or a delete cuts short. It
// returns false if the cloud turns out to have accepted a delete, which goes on.
func (r *run) stop(ctx context.Context) bool {
	task := r.op.GetTasks()[0]
	asked := r.op.GetMetadata().GetCancelRequested() || (r.op.GetSupersededBy() != "" && !r.op.GetOnlyWaiting())
	if !asked || r.pool == nil || !task.GetStep().GetSent() || r.nativeOf(task) == nil {
		return true
	}
	canceller, cancels := r.cluster.Adapter.(adapters.Canceller)
	if !cancels && task.GetDelete() == nil {
		return true
	}
	seen, err := r.look(ctx, task)
	if err == nil && task.GetDelete() != nil && (seen.Pool == nil || seen.Pool.Phase == adapters.Deleting) {
		r.op.ChangeAccepted = true
		return r.stopped() != nil
	}
	if err == nil && cancels && seen.Pool != nil {
		var call *adapters.Run
		if call, err = r.call(ctx, task, seen.Pool); err == nil {
			err = canceller.Cancel(r.fenced(ctx), call)
		}
	}
	if err != nil {
		r.warn("the cloud could not be told to stop, and carries on: %s", problem.From(err).Message)
		r.log.Warn("cannot cancel in the cloud", append(logFields(r.op), zap.Error(err))...)
	}
	return true
}

// end finishes the operation, with success if cause is nil. It returns false
// while it needs more polls: to put back a limit, to uncordon nodes or to read the result.
func (r *run) end(ctx context.Context, cause error) (ended bool, err error) {
	if cause != nil {
		if err := r.unwind(ctx); errors.Is(err, errMayArrive) {
			r.op.Stopping, r.op.Metadata.Detail = problem.Proto(cause), "stopping: "+err.Error()
			return false, r.save(ctx)
		} else if err != nil {
			r.warn("a limit that was moved for the node's removal could not be put back: %s", problem.From(err).Message)
		}
		if tasks := r.op.GetTasks(); len(tasks) > 0 && tasks[0].GetStep() != nil {
			r.stepOf(tasks[0]).State = pb.Step_FAILED
		}
		r.op.Tasks, r.op.Memo, r.op.OnlyWaiting, r.op.Stopping = nil, nil, false, problem.Proto(cause)
	}
	if !r.uncordon(ctx) {
		return false, r.save(ctx)
	}
	deleted := cause == nil && r.op.GetContract().GetDelete() != nil
	if r.seen == nil && r.pool != nil && r.cluster != nil && !deleted && r.op.GetSupersededBy() == "" {
		// Read the pool once more, or the result would show it as before the last
		// write.
		if _, err := r.read(ctx, r.pool.GetCurrent()); err != nil && cause == nil && r.stopped() == nil {
			return false, r.save(ctx)
		}
	}
	r.carrySurge(cause == nil)
	if cause != nil {
		r.op.Result, r.op.Stopping = &state.Operation_Error{Error: r.op.GetStopping()}, nil
	}
	r.op.Metadata.EndTime, r.op.Metadata.Detail = timestamppb.New(r.now()), ""
	if err := r.save(ctx); err != nil {
		return false, err
	}
	r.Ended(ctx, r.op, cause)
	return true, nil
}

// uncordon makes the nodes that the operation cordoned and did not terminate
// schedulable again. It reports whether the operation may end. If it still
// fails after uncordonPolls, it marks the record so that a later sync tries
// again.
func (r *run) uncordon(ctx context.Context) bool {
	// An operation that takes over has the flag too, and uncordons when it ends.
	if !r.op.GetCordoned() || r.op.GetSupersededBy() != "" || r.cluster == nil || r.cluster.Kube == nil {
		return true
	}
	if r.op.GetContract().GetScale().GetRoll() != "" {
		return true // see pause
	}
	r.op.UncordonPolls++
	r.op.Metadata.Detail = "uncordoning the nodes that stay"
	patient := r.op.GetUncordonPolls() < uncordonPolls
	going, unsure, err := r.stillEnding(ctx)
	if (unsure || err != nil) && patient {
		return false
	}
	if cordonedForRoll(r.pool) {
		removing, rolling, err := beingRemoved(ctx, r.cluster, r.pool)
		if err != nil && patient {
			return false
		}
		if err != nil || rolling {
			r.warn("the outdated nodes stay cordoned until the cloud has stopped rolling them")
			r.op.Cordoned, r.op.Ending, r.pool.Cordoned = false, nil, true
			return true
		}
		going = append(going, removing...)
	}
	if err = r.cluster.Kube.Uncordon(ctx, r.pool.GetSpec().GetUid(), going...); err != nil && patient {
		return false
	}
	if err != nil {
		r.warn("nodes may stay cordoned until Kubernetes answers: %s", problem.From(err).Message)
	} else {
		noteUncordoned(r.pool)
	}
	r.op.Cordoned, r.op.Ending, r.pool.Cordoned = false, nil, err != nil
	return true
}

// stillEnding returns those of our last write's nodes that the cloud is
// removing. They stay cordoned, since a pod that landed on one would be killed.
// unsure is true if some of that write's nodes are still running, as the write
// may yet take effect.
func (r *run) stillEnding(ctx context.Context) (going []*pb.Node, unsure bool, err error) {
	if len(r.op.GetEnding()) == 0 {
		return nil, false, nil
	}
	sub, _, err := inventory.Survey(ctx, r.cluster, r.pool)
	if err != nil {
		return r.op.GetEnding(), true, err
	}
	going = slices.Clone(r.op.GetEnding())
	for _, live := range sub.Live {
		nodes, err := sub.Nodes(live)
		if err != nil {
			return r.op.GetEnding(), true, err
		}
		going = slices.DeleteFunc(going, func(ending *pb.Node) bool {
			return live.Phase != adapters.Deleting && slices.ContainsFunc(nodes, func(n *pb.Node) bool {
				return n.GetNativeId() == ending.GetNativeId() && n.GetState() != pb.Node_DELETING
			})
		})
	}
	return going, len(going) < len(r.op.GetEnding()), nil
}
