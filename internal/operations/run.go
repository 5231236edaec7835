package operations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/fleet"
	"github.com/nodepoold/nodepoold/internal/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

// turnLength is how long a turn keeps taking on further tasks, so that the last
// has most of the job's timeout to itself.
const turnLength = 5 * time.Second

// run is one turn of an operation. It works on copies of the operation and the
// record, and save writes them back.
type run struct {
	*Engine
	cluster *fleet.Cluster
	op      *state.Operation
	// pool is nil in an operation on a cluster.
	pool *state.Pool
	// seen is the current native as last sighted since the last write, if it was.
	seen *fleet.Sighting
	// since is the time that a shared listing must have begun after: when the turn
	// fell due, and later when it last learned something from the cloud.
	since time.Time
	// wrote says that the turn has sent a write.
	wrote bool
	// soldOut is what the next save adds to the cluster's memory.
	soldOut []*state.Cluster_SoldOut
}

// outcome says what became of the task at the head of the list.
type outcome int

const (
	later    outcome = iota // try it again at the next poll
	finished                // drop it, and go on
	requeued                // it changed the list itself; go on
)

// turn advances an operation as far as it can without waiting. An error is the
// store's; a cloud's becomes part of the operation.
func (e *Engine) turn(ctx context.Context, id string, due time.Time) (ended bool, err error) {
	r := &run{Engine: e, since: due}
	if r.op, err = e.store.Operation(ctx, id); err != nil || r.op == nil || r.op.Done() {
		return err == nil, err
	}
	ctx, span := e.telemetry.Turn(ctx, r.op)
	defer span.End()
	// The operation taken over from may have a write on its way.
	if before, err := e.store.Operation(ctx, r.op.GetAfter()); err != nil || (before != nil && !before.Done()) {
		return false, err
	}
	// Its last write may have followed our due time, and so may another replica's clock.
	if now := time.Now(); r.op.GetAfter() != "" || due.After(now) {
		r.since = now
	}
	if r.pool, err = e.store.Pool(ctx, r.op.GetMetadata().GetTarget()); err != nil {
		return false, err
	}
	if r.cluster, err = e.fleet().Of(r.op.GetMetadata().GetTarget()); err != nil {
		return r.end(ctx, err)
	}
	for start := time.Now(); len(r.op.GetTasks()) == 0 || time.Since(start) < turnLength; {
		if len(r.op.GetTasks()) == 0 {
			return r.end(ctx, nil)
		}
		if reason := r.stopped(); reason != nil {
			r.cancelInCloud(ctx)
			return r.end(ctx, reason)
		}
		result, err := r.attempt(ctx)
		switch {
		case errors.As(err, new(storeError)):
			return false, err
		case err != nil && ctx.Err() == nil && !adapters.ClassOf(err).Passing():
			return r.end(ctx, err)
		case err != nil && ctx.Err() == nil:
			r.op.Metadata.Detail = "trying again after " + err.Error()
		case result == finished:
			r.op.Tasks, r.op.Metadata.Detail = r.op.GetTasks()[1:], ""
			r.op.OnlyWaiting = onlyWaits(r.op.GetTasks()) && r.op.GetMetadata().GetVerb() != pb.OperationMetadata_ROLL
		}
		if err := r.save(ctx); err != nil || result == later || r.awaitsListing() {
			return false, err
		}
	}
	return false, nil
}

// awaitsListing reports whether the next task had better wait for the next poll's
// listing, which many share, than cause one just to see this turn's write.
func (r *run) awaitsListing() bool {
	return r.wrote && len(r.op.GetTasks()) > 0 && sharesListings(r.op.GetTasks()[0]) && r.cluster.Account.Crowded()
}

// sharesListings is true of a wait or a create. Any other write starts from the
// pool as it is now, so that it carries other people's changes along.
func sharesListings(task *state.Task) bool {
	return task.GetKind() == state.Task_WAIT || task.GetKind() == state.Task_CREATE
}

// stopped returns why the operation must not go on, if it must not.
func (r *run) stopped() error {
	waiting := ""
	if detail := r.op.GetMetadata().GetDetail(); detail != "" {
		waiting = " while " + detail
	}
	switch by := r.op.GetSupersededBy(); {
	case by != "":
		return problem.New(problem.Superseded, "operations/%s took over", by).With("operation", "operations/"+by)
	case r.op.GetMetadata().GetCancelRequested():
		return problem.New(problem.Cancelled, "cancelled%s; nothing was undone", waiting)
	case time.Now().After(r.op.GetDeadline().AsTime()):
		return problem.New(problem.Timeout, "timed out%s; nothing was undone", waiting)
	}
	return nil
}

// attempt works on the first task. A bug in it costs this operation alone.
func (r *run) attempt(ctx context.Context) (result outcome, err error) {
	defer func() {
		if p := recover(); p != nil {
			r.log.Error("operation panicked", zap.String("operation", r.op.GetId()), zap.Any("panic", p), zap.Stack("stack"))
			result, err = later, fmt.Errorf("panic: %v", p)
		}
	}()
	task := r.op.GetTasks()[0]
	if task.GetStartTime() == nil {
		task.StartTime = timestamppb.Now()
	}
	switch task.GetKind() {
	case state.Task_WAIT:
		return r.wait(ctx, task)
	case state.Task_DRAIN:
		return r.drain(ctx, task)
	case state.Task_ROLL:
		return r.roll(ctx, task)
	case state.Task_PROMOTE:
		r.pool.Promote(task.GetGeneration())
		r.seen = nil
		return finished, nil
	case state.Task_FORGET:
		r.pool.Forget(task.GetGeneration())
		return finished, nil
	case state.Task_SETTINGS:
		return r.settings(ctx, task)
	default:
		return r.step(ctx, task)
	}
}

// look reads the task's native, and returns nil if the cloud has none.
func (r *run) look(ctx context.Context, task *state.Task) (_ *adapters.Pool, err error) {
	native := r.pool.Native(task.GetGeneration())
	var seen fleet.Sighting
	if ref := plan.RefOf(r.pool, native); sharesListings(task) {
		expected := native.GetId() != "" || native.GetLooksLeft() > 0 || task.GetAnswered()
		seen, err = r.cluster.Poll(ctx, ref, r.since, expected)
	} else {
		seen, err = r.cluster.Look(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	r.note(native, seen)
	return seen.Pool, nil
}

func (r *run) note(native *state.Native, seen fleet.Sighting) {
	r.since = seen.At.Add(-time.Nanosecond) // the same listing may serve again
	if seen.Pool != nil {
		native.Id, native.LooksLeft = seen.Pool.NativeID, 0
	}
	if native == r.pool.GetCurrent() {
		r.seen = &seen
	}
}

// mayYetShow reports whether a native that was not found may only be slow to
// appear, and counts the look.
func mayYetShow(native *state.Native) bool {
	if native.GetLooksLeft() == 0 {
		return false
	}
	native.LooksLeft--
	return true
}

func (r *run) vanished() error {
	return problem.New(problem.PoolMissing, "%s vanished from the cloud", r.pool.GetSpec().GetName())
}

func (r *run) site(ctx context.Context) (*plan.Site, error) {
	catalog, err := r.cluster.Catalog(ctx)
	return &plan.Site{Planner: r.cluster.Adapter, Catalog: catalog, CanDrain: r.cluster.Kube != nil}, err
}

// queueWork puts further work in front of the given tasks.
func (r *run) queueWork(work plan.Work, rest []*state.Task) {
	for _, task := range work.Tasks {
		task.Step += int32(len(r.op.GetMetadata().GetSteps()))
	}
	r.op.Metadata.Steps = append(r.op.Metadata.Steps, work.Steps...)
	r.op.Tasks, r.op.Memo, r.op.OnlyWaiting = slices.Concat(work.Tasks, rest), nil, false
}

// end finishes the operation: well if cause is nil.
func (r *run) end(ctx context.Context, cause error) (ended bool, err error) {
	deleted := cause == nil && r.op.GetMetadata().GetVerb() == pb.OperationMetadata_DELETE
	if r.seen == nil && r.pool != nil && r.cluster != nil && !deleted && r.op.GetSupersededBy() == "" {
		// Without this look the result would predate the last write.
		if _, err := r.look(ctx, &state.Task{Generation: r.pool.GetCurrent().GetGeneration()}); err != nil && cause == nil && r.stopped() == nil {
			return false, r.save(ctx)
		}
	}
	if cause != nil {
		if tasks := r.op.GetTasks(); len(tasks) > 0 && plan.IsStep(tasks[0]) {
			r.op.Metadata.Steps[tasks[0].GetStep()].State = pb.Step_FAILED
		}
		r.op.Result = &state.Operation_Error{Error: problem.Proto(cause)}
		r.op.Tasks, r.op.Memo, r.op.Metadata.Detail = nil, nil, ""
	}
	r.op.Metadata.EndTime = timestamppb.Now()
	if err := r.save(ctx); err != nil {
		return false, err
	}
	r.telemetry.Ended(ctx, r.op)
	r.ended.Raise()
	fields := append(logFields(r.op), zap.Duration("took", time.Since(r.op.GetMetadata().GetCreateTime().AsTime())))
	if cause != nil {
		r.log.Warn("operation failed", append(fields, zap.String("reason", string(problem.From(cause).Reason)), zap.Error(cause))...)
	} else {
		r.log.Info("operation succeeded", fields...)
	}
	return true, nil
}
