package operations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// keptRequestIDs bounds an operation's metadata.
const keptRequestIDs = 20

// delivery says what became of the write in one call of an adapter.
type delivery int

const (
	unsent   delivery = iota // there was none, or it had no effect
	inDoubt                  // it got no answer
	accepted                 // the cloud took it
)

// errStopped vetoes a write of an operation that was cancelled a moment ago.
var errStopped = errors.New("the operation has been stopped")

// apply advances a step with one call of the adapter. Before the adapter sends
// a write, the guard checks it and the operation is saved, so that a crash
// cannot lose the fact that it was sent. intend runs just before that save, to
// add to it.
func (r *run) apply(ctx context.Context, task *state.Task, live *adapters.Pool, intend func()) (progress adapters.Progress, sent delivery, err error) {
	// The step may launch nodes. If the cloud refuses the new token for good, the old
	// one may still work, so the step goes on.
	if live != nil && live.JoinOutdated && task.GetDelete() == nil {
		if err := r.RenewJoin(ctx, r.cluster, r.pool, live); adapters.ClassOf(err).Passing() {
			return progress, unsent, err
		}
	}
	call, err := r.call(ctx, task, live)
	if err != nil {
		return progress, unsent, err
	}
	if step := r.stepOf(task); step.GetState() == pb.Step_PENDING {
		step.State = pb.Step_RUNNING
		r.ignoreOldFailure(live)
	}
	var w *write
	var veto error
	var count *int32
	charged, sentBefore := maps.Clone(r.op.GetContract().GetEnded()), task.GetStep().GetSent()
	native, inDoubtBefore := r.nativeOf(task), len(task.GetStep().GetCandidates()) > 0
	surge, owed, countWrite := native.GetSurge(), native.OwedCount, native.GetCountWrite()
	guarded := adapters.Guarded(ctx, func(request adapters.Call) error {
		if veto == nil {
			// A veto of a second request leaves the first one sent, or at least charged.
			var admitted *write
			if admitted, veto = r.admit(ctx, task, call, w != nil, request, intend); admitted != nil {
				w, count = admitted, request.Count
			}
		}
		return veto
	})
	sent = r.observe(guarded, func(ctx context.Context) { progress, err = r.cluster.Adapter.Apply(ctx, call) })
	r.op.Memo = call.Memo
	switch sent {
	case accepted:
		task.Step.Accepted, task.Step.Candidates, r.op.ChangeAccepted = true, nil, true
		if w.setsCount() && (len(w.fields) == 0 || slices.Contains(w.fields, "size.desired")) {
			r.op.Contract.Picked += w.impact.Picked
		} else if len(w.fields) == 0 && count != nil {
			// It shrinks one zone of several, and so ends only some of the change's picks.
			r.op.Contract.Picked += min(max(int32(len(w.impact.Candidates))-*count, 0), w.impact.Picked)
		}
		if w.keepsCountInSteps() {
			native.CountWrite.Accepted = true
		}
		fallthrough
	case inDoubt:
		r.seen, r.wrote = nil, true
	case unsent:
		// Nothing was sent, so undo what charge recorded. If the pool later has the
		// count that this write would have set, someone else set it.
		native.Surge, native.OwedCount, native.CountWrite = surge, owed, countWrite
		if !inDoubtBefore {
			task.Step.Candidates = nil
		}
		if task.Step.Sent = sentBefore; w != nil && !sentBefore && !r.op.GetChangeAccepted() {
			r.op.Contract.Ended, r.op.Ending = charged, nil
		}
	}
	if errors.Is(veto, errStopped) {
		return adapters.Progress{}, sent, nil
	}
	// The pool was read a moment ago, so one NotFound does not prove that it is
	// gone. Plan again, which reads it again.
	if veto == nil && live != nil && task.GetCreate() == nil && adapters.ClassOf(err) == adapters.NotFound {
		veto = violated("%v", err)
	}
	return progress, sent, cmp.Or(veto, err)
}

// call builds the adapter's input for a step.
func (r *run) call(ctx context.Context, task *state.Task, live *adapters.Pool) (*adapters.Run, error) {
	catalog, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	from, err := r.origin(ctx, task, live)
	if err != nil {
		return nil, err
	}
	steps := r.stepsFrom(task)
	return &adapters.Run{
		Change: *plan.ChangeFor(r.pool, task, live, from, catalog), Step: steps[0], Later: steps[1:], Attempted: task.GetStep().GetSent(),
		Key: fmt.Sprintf("%s-%d", r.op.GetId(), task.GetStep().GetIndex()), Memo: r.copyMemo(),
	}, nil
}

// copyMemo returns a copy of the memo for the adapter to change. The save just
// before a write then stores the memo as it was before the call.
func (r *run) copyMemo() map[string]string {
	memo := map[string]string{}
	maps.Copy(memo, r.op.GetMemo())
	return memo
}

// stepsFrom returns a task's step and the rest of its change, without the texts for people.
func (r *run) stepsFrom(task *state.Task) (steps []*pb.Step) {
	for _, next := range r.op.GetTasks()[slices.Index(r.op.GetTasks(), task):] {
		step := r.stepOf(next)
		if steps = append(steps, &pb.Step{Action: step.GetAction(), Fields: step.GetFields()}); next.GetStep().GetLast() {
			break
		}
	}
	return steps
}

// admit is the guard's hook, called just before a write is sent. again is true
// if the adapter's call has been here before, as when the gate retries a
// throttled write. Time has then passed, so the pool is read again.
func (r *run) admit(ctx context.Context, task *state.Task, call *adapters.Run, again bool, request adapters.Call, intend func()) (*write, error) {
	change := call.Change
	if again && change.Live != nil && change.Kind != adapters.Create {
		seen, err := r.look(ctx, task)
		if err != nil || seen.Pool == nil || !proto.Equal(seen.Pool.Spec, change.Live.Spec) {
			return nil, cmp.Or(err, error(adapters.Errorf(adapters.Busy, "the pool changed while a write to it waited")))
		}
	}
	w, err := r.inspect(ctx, task, &change, r.cluster.NodeLister(ctx, change.Live))
	if err == nil && len(w.impact.Drain) > 0 && len(r.newlyBooting(w.impact.Drain)) == 0 {
		w.drained, err = r.cluster.Kube.Drained(ctx, w.impact.Drain)
	}
	if err == nil {
		r.chargeUnanswered(w)
		err = w.judge()
	}
	if err != nil {
		return nil, err
	}
	r.charge(w, request)
	intend()
	task.Step.Sent, task.Step.Candidates, r.op.Metadata.Detail = true, w.impact.Candidates, "sending "+request.Action
	if err := r.claim(ctx); err != nil {
		return w, err
	}
	if r.stopped() != nil {
		return w, errStopped
	}
	return w, nil
}

// fenced returns the context for writes that terminate no node and carry no
// pool's settings: changing a cluster's add-ons, cancelling the cloud's work,
// and undoing a node's removal half way. The guard's rules do not apply to
// them, but they still claim the operation, so that only one of two workers
// writes.
func (r *run) fenced(ctx context.Context) context.Context {
	return adapters.Guarded(ctx, func(adapters.Call) error { return r.claim(ctx) })
}

// inspect gathers what the guard's rules need to know about a task's write,
// except whether the nodes are drained.
func (r *run) inspect(ctx context.Context, task *state.Task, change *adapters.Change, nodes func(*adapters.Pool) ([]*pb.Node, error)) (*write, error) {
	planner, err := r.inventory.Planner(ctx, r.cluster, "")
	if err != nil {
		return nil, err
	}
	if task.GetUpdate() != nil {
		change = plan.ChangeFor(r.pool, r.restOf(task), change.Live, nil, change.Catalog)
	}
	w := &write{op: r.op, pool: r.pool, task: task, traits: r.cluster.Adapter.Traits(), change: change, fields: r.stepOf(task).GetFields(), allowUndrained: planner.AllowUndrained}
	if w.impact, err = planner.ImpactOf(change, nodes); err != nil {
		return nil, err
	}
	if change.Kind == adapters.Delete && w.native() != r.pool.GetCurrent() && r.op.GetContract().GetDelete() == nil {
		seen, err := r.read(ctx, r.pool.GetCurrent())
		if w.current = seen.Pool; err != nil {
			return nil, err
		}
	}
	if task.GetUpdate().GetTopUp() {
		w.owed, err = r.owedBy(ctx, w.native())
	}
	return w, err
}

// owedBy reads the pools that heir replaces, and returns the highest count that
// they require of it.
func (r *run) owedBy(ctx context.Context, heir *state.Native) (most int32, _ error) {
	for _, old := range r.pool.Natives() {
		if old == heir || (old != r.pool.GetCurrent() && r.pool.Role(old) != pb.NativePool_PREDECESSOR) {
			continue
		}
		seen, err := r.read(ctx, old)
		if err != nil {
			return 0, err
		}
		if live := seen.Pool; live != nil && (!live.TargetEstimated || old.SuccessorCount != nil) {
			owed, _ := plan.Owed(old, live)
			most = max(most, owed)
		}
	}
	return most, nil
}

// restOf returns an update without the changes that its earlier steps have written.
func (r *run) restOf(task *state.Task) *state.Task {
	if !r.op.GetChangeAccepted() {
		return task
	}
	var ahead []string
	for _, later := range r.op.GetTasks()[slices.Index(r.op.GetTasks(), task):] {
		fields := r.stepOf(later).GetFields()
		if len(fields) == 0 {
			return task
		}
		if ahead = append(ahead, fields...); later.GetStep().GetLast() {
			break
		}
	}
	rest := proto.CloneOf(task)
	rest.GetUpdate().Changes = slices.DeleteFunc(rest.GetUpdate().GetChanges(), func(c *pb.Change) bool { return !slices.Contains(ahead, c.GetField()) })
	return rest
}

// chargeUnanswered counts against the contract the nodes that an earlier,
// unanswered shrink may have terminated. It goes by which candidates have
// disappeared, because the count shows nothing if someone has raised it again
// since.
func (r *run) chargeUnanswered(w *write) {
	step, before := w.task.GetStep(), len(w.task.GetStep().GetCandidates())
	step.Candidates = slices.DeleteFunc(step.GetCandidates(), func(id string) bool { return !slices.Contains(w.impact.Candidates, id) })
	r.op.Contract.Picked += min(int32(before-len(step.GetCandidates())), w.impact.Picked)
}

// charge records what a write is about to do: the nodes that it terminates in
// the contract, and its effect on the count in the pool's record.
func (r *run) charge(w *write, request adapters.Call) {
	contract := r.op.GetContract()
	for _, node := range w.impact.Ending {
		if contract.Ended == nil {
			contract.Ended = map[string]bool{}
		}
		contract.Ended[node.GetNativeId()] = !w.impact.Sweeping
	}
	if len(w.impact.Drain) > 0 {
		r.op.Ending = w.impact.Drain
	}
	// A cloud that counts per zone may take several writes to reach the change's count.
	after, inSteps := plan.CountAfter(w.change), request.Count != nil && w.change.Kind == adapters.Update && !w.movesZones()
	if inSteps {
		after = *request.Count
	}
	if (w.setsCount() || inSteps) && contract.Count == nil {
		plan.NoteSurge(w.native(), w.change, after, w.task.GetUpdate().GetSurge() > 0)
	}
	if w.change.Kind == adapters.Delete && w.change.Live != nil {
		plan.NoteDetaching(w.native(), w.change.Live, int32(len(w.impact.Ending)))
	}
	if w.keepsCountInSteps() {
		plan.NoteCountWrite(w.native(), w.change.Live, request.Count)
	}
}

// observe makes an adapter's calls. It collects the cloud's request IDs, and
// reports what became of the write among them.
func (r *run) observe(ctx context.Context, calls func(context.Context)) (sent delivery) {
	var called atomic.Bool // reads may be concurrent; writes are not
	calls(adapters.OnCall(ctx, func(_ context.Context, call adapters.Call, _ time.Time, requestID string, err error) {
		if called.Store(true); !call.Write {
			return
		}
		switch class := adapters.ClassOf(err); {
		case err == nil:
			sent = accepted
		case class == "" || class == adapters.Unavailable:
			sent = max(sent, inDoubt)
		}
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
