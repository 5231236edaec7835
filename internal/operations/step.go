package operations

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

const (
	// doubtLooks is how many polls must miss a pool before a create that got no
	// answer is sent again. TKE and GKE have no idempotency token, and lists lag.
	doubtLooks = 5
	// keptRequestIDs bounds an operation's metadata.
	keptRequestIDs = 20
)

// step advances one cloud write.
func (r *run) step(ctx context.Context, task *state.Task) (outcome, error) {
	native, step := r.pool.Native(task.GetGeneration()), r.op.GetMetadata().GetSteps()[task.GetStep()]
	live, err := r.look(ctx, task)
	if err != nil {
		return later, err
	}
	creates := task.GetKind() == state.Task_CREATE
	switch {
	case live == nil && !task.GetAnswered() && mayYetShow(native):
		r.op.Metadata.Detail = "checking whether the cloud has the pool"
		return later, nil
	case live == nil && !creates && task.GetKind() != state.Task_DELETE:
		return later, r.vanished()
	}
	call, err := r.call(ctx, task, live)
	if err != nil {
		return later, err
	}
	first, mayMake := step.GetState() == pb.Step_PENDING, creates && native.GetId() == "" && !task.GetAnswered()
	if first {
		step.State = pb.Step_RUNNING
		r.ignoreOldFailure(live)
	}
	if mayMake {
		native.LooksLeft = doubtLooks
		// Changing the operation too makes the save fence off any second worker.
		r.op.Metadata.Detail = "sending " + step.GetAction()
	}
	// The intent is stored before the cloud hears of it.
	if first || mayMake {
		if err := r.save(ctx); err != nil {
			return later, err
		}
	}
	var progress adapters.Progress
	sent := false
	if r.stopped() == nil {
		sent = r.apply(ctx, func(ctx context.Context) { progress, err = r.cluster.Adapter.Apply(ctx, call) })
	}
	native.Id = cmp.Or(progress.NativeID, native.GetId())
	if sent {
		task.Answered, r.seen, r.wrote = creates && err == nil, nil, true
	} else if mayMake {
		native.LooksLeft = 0
	}
	switch {
	case creates && adapters.ClassOf(err) == adapters.StockOut:
		return r.fallBack(ctx, task, err)
	case err != nil:
		return later, err
	}
	return r.progressed(task, progress, live, sent)
}

func (r *run) call(ctx context.Context, task *state.Task, live *adapters.Pool) (*adapters.Run, error) {
	catalog, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return &adapters.Run{
		Change: *plan.ChangeFor(r.pool, task, live, catalog), Step: r.op.GetMetadata().GetSteps()[task.GetStep()],
		Key: fmt.Sprintf("%s-%d", r.op.GetId(), task.GetStep()), Memo: r.memo(),
	}, nil
}

func (r *run) memo() map[string]string {
	if r.op.Memo == nil {
		r.op.Memo = map[string]string{}
	}
	return r.op.GetMemo()
}

// apply makes an adapter's calls. It collects the cloud's request IDs, and
// reports whether a write took effect or may have.
func (r *run) apply(ctx context.Context, calls func(context.Context)) (sent bool) {
	var called atomic.Bool // reads may be concurrent; writes are not
	calls(adapters.OnCall(ctx, func(_ context.Context, call adapters.Call, _ time.Time, requestID string, err error) {
		if called.Store(true); !call.Write {
			return
		}
		class := adapters.ClassOf(err)
		sent = sent || class == "" || class == adapters.Unavailable
		if requestID != "" {
			ids := append(r.op.GetMetadata().GetCloudRequestIds(), requestID)
			r.op.Metadata.CloudRequestIds = ids[max(0, len(ids)-keptRequestIDs):]
		}
	}))
	if called.Load() {
		r.since = time.Now()
	}
	return sent
}

func (r *run) progressed(task *state.Task, progress adapters.Progress, live *adapters.Pool, sent bool) (outcome, error) {
	meta, rest := r.op.GetMetadata(), r.op.GetTasks()[1:]
	if progress.NodesTotal > 0 {
		meta.NodesDone, meta.NodesTotal = progress.NodesDone, progress.NodesTotal
	}
	meta.Detail = "waiting for " + meta.GetSteps()[task.GetStep()].GetAction()
	if progress.State == adapters.Launching && onlyWaits(rest) && r.mayLeave(task) {
		r.op.OnlyWaiting = true
		if task.GetKind() == state.Task_CREATE {
			r.pool.Native(task.GetGeneration()).Created = true
		}
		if live != nil && !sent {
			meta.NodesDone = live.Ready
		}
		enough := r.op.GetMinReadyPercent() < 100 && live != nil && !sent && live.Target() == meta.GetNodesTotal() && r.enoughNodes(live, 0)
		if !r.op.GetWaitForNodes() || enough {
			progress.State = adapters.Done
		}
	} else if progress.State == adapters.Done {
		r.written(task)
	}
	if progress.State != adapters.Done {
		return later, nil
	}
	if progress.Failure != nil {
		// A new pool may have nodes enough, or fall back: the wait decides.
		i := slices.IndexFunc(rest, func(t *state.Task) bool { return t.GetKind() == state.Task_WAIT })
		if i < 0 || (task.GetKind() != state.Task_CREATE && r.op.GetMinReadyPercent() == 100) {
			return later, progress.Failure
		}
		rest[i].LaunchFailure = problem.Proto(progress.Failure)
	}
	meta.Steps[task.GetStep()].State, r.seen = pb.Step_DONE, nil
	if task.GetLast() {
		r.op.Memo = nil
	}
	return finished, nil
}

// mayLeave reports whether the cloud can be left to finish a step by itself.
func (r *run) mayLeave(task *state.Task) bool {
	return r.op.GetMetadata().GetVerb() != pb.OperationMetadata_ROLL && (task.GetKind() == state.Task_CREATE || task.GetKind() == state.Task_UPDATE)
}

// written notes in the record what a finished step has achieved.
func (r *run) written(task *state.Task) {
	if task.GetKind() == state.Task_REMOVE_NODE {
		r.cluster.NodeRemoved(r.pool.Native(task.GetGeneration()).GetId())
	}
	switch {
	case task.GetKind() == state.Task_CREATE && task.GetLast():
		r.pool.Native(task.GetGeneration()).Created = true
	case task.GetKind() == state.Task_REMOVE_NODE && r.op.GetMetadata().GetVerb() == pb.OperationMetadata_ROLL:
		r.op.Metadata.NodesDone++
	case task.GetKind() == state.Task_REMOVE_NODE && r.op.GetMetadata().GetVerb() == pb.OperationMetadata_DELETE_NODE && !task.GetReplace():
		plan.NodeDeleted(r.pool)
		r.pool.Spec.UpdateTime = task.GetStartTime()
	}
}

// settings advances one write to the cluster itself.
func (r *run) settings(ctx context.Context, task *state.Task) (outcome, error) {
	updater, ok := r.cluster.Adapter.(adapters.ClusterUpdater)
	if !ok {
		return later, problem.New(problem.Unsupported, "%s no longer has add-ons", r.cluster.Name)
	}
	step := r.op.GetMetadata().GetSteps()[task.GetStep()]
	step.State, r.op.Metadata.Detail = pb.Step_RUNNING, "waiting for "+step.GetAction()
	var progress adapters.Progress
	var err error
	r.apply(ctx, func(ctx context.Context) {
		progress, err = updater.ApplySettings(ctx, step, r.op.GetWantedCluster(), r.memo())
	})
	if err != nil || progress.State != adapters.Done {
		return later, err
	}
	step.State, r.op.Memo = pb.Step_DONE, nil
	return finished, nil
}

// cancelInCloud asks the cloud to stop the step that a cancel or a delete cuts short.
func (r *run) cancelInCloud(ctx context.Context) {
	task := r.op.GetTasks()[0]
	canceller, ok := r.cluster.Adapter.(adapters.Canceller)
	asked := r.op.GetMetadata().GetCancelRequested() || (r.op.GetSupersededBy() != "" && !r.op.GetOnlyWaiting())
	if !ok || !asked || r.pool == nil || !plan.IsStep(task) || r.op.GetMetadata().GetSteps()[task.GetStep()].GetState() != pb.Step_RUNNING || r.pool.Native(task.GetGeneration()) == nil {
		return
	}
	live, err := r.look(ctx, task)
	if err == nil && live != nil {
		var call *adapters.Run
		if call, err = r.call(ctx, task, live); err == nil {
			err = canceller.Cancel(ctx, call)
		}
	}
	if err != nil {
		r.op.Metadata.Warnings = append(r.op.Metadata.Warnings, "the cloud could not be told to stop, and carries on: "+problem.From(err).Message)
		r.log.Warn("cannot cancel in the cloud", append(logFields(r.op), zap.Error(err))...)
	}
}
