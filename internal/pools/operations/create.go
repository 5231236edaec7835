package operations

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// doubtLooks is how many polls must miss a pool before a create that got no
	// answer is sent again: a minute by default. TKE has no idempotency token, and
	// lists lag. If the first does show after that, search removes one of the two.
	doubtLooks = 15
	// keptUnanswered is more creates than can be on their way at once.
	keptUnanswered = 8
)

// create advances one step of making a native. Until the cloud has named the pool,
// the call goes through these phases:
//
//	unsent   -> in doubt   stored just before the call, in case we die in it
//	in doubt -> accepted   the cloud answers, or a later look finds the pool
//	in doubt -> unsent     the cloud refuses, or doubtLooks polls find nothing
//
// The looks are counted in the record, so that an operation which follows a
// cancelled one also waits for what that may have made.
func (r *run) create(ctx context.Context, task *state.Task) (outcome, error) {
	create, native := task.GetCreate(), r.nativeOf(task)
	seen, err := r.look(ctx, task)
	if err != nil {
		return later, err
	}
	switch {
	case seen.Pool != nil:
		create.Phase = state.Task_Create_ACCEPTED
	case seen.Namesake:
		return later, r.vanished(task)
	case create.GetPhase() == state.Task_Create_ACCEPTED:
		// The adapter waits for what the cloud accepted to show.
	case native.GetId() != "":
		// An earlier step made the pool, and it must not be made again.
		if r.gone(task) {
			return later, r.vanished(task)
		}
		return later, nil
	case r.mayYetShow(native):
		return later, nil
	default:
		create.Phase = state.Task_Create_PHASE_UNSPECIFIED
	}
	first := create.GetPhase() != state.Task_Create_ACCEPTED
	unanswered := r.pool.GetUnansweredCreates()
	progress, sent, err := r.apply(ctx, task, seen.Pool, func() {
		if first {
			r.doubt(task, unanswered)
		}
	})
	native.Id = cmp.Or(progress.NativeID, native.GetId())
	switch {
	case first && sent == accepted:
		create.Phase, r.pool.UnansweredCreates = state.Task_Create_ACCEPTED, unanswered
	case first && sent == unsent:
		create.Phase, r.pool.UnansweredCreates, native.LooksLeft = state.Task_Create_PHASE_UNSPECIFIED, unanswered, 0
	}
	switch {
	case adapters.ClassOf(err) == adapters.StockOut:
		return r.fallBack(ctx, task, err)
	case adapters.ClassOf(err) == adapters.NameTaken:
		r.rename(native)
		return later, nil
	case err != nil:
		return later, err
	case progress.State == adapters.Done && native.GetId() == "" && !task.GetStep().GetLast():
		// The step made something that the pool needs, and not the pool.
		native.LooksLeft = 0
	}
	return r.progressed(task, progress, seen.Pool, sent)
}

// rename moves a native that was never made, and its tasks, to the next generation.
func (r *run) rename(native *state.Native) {
	was := native.GetGeneration()
	plan.Rename(r.cluster.Adapter.Traits(), r.pool, native)
	for _, task := range r.op.GetTasks() {
		if task.GetGeneration() == was {
			task.Generation = native.GetGeneration()
		}
	}
	r.seen = nil
}

// doubt notes that a create is about to be sent. If one under that name went
// unanswered before, both may arrive, so the operation ends with a search.
func (r *run) doubt(task *state.Task, unanswered []string) {
	native := r.nativeOf(task)
	task.GetCreate().Phase, native.LooksLeft = state.Task_Create_IN_DOUBT, doubtLooks
	if !slices.Contains(unanswered, native.GetName()) {
		r.pool.UnansweredCreates = slices.Concat(unanswered[max(0, len(unanswered)-keptUnanswered+1):], []string{native.GetName()})
	} else if r.op.GetTasks()[len(r.op.GetTasks())-1].GetSearch() == nil {
		r.op.Tasks = append(r.op.Tasks, &state.Task{Kind: &state.Task_Search_{Search: &state.Task_Search{}}})
	}
}

// origin reads the pool that a create copies, if it copies one that is still there.
// Until the copy exists, it follows what that pool has now.
func (r *run) origin(ctx context.Context, task *state.Task, made *adapters.Pool) (*adapters.Pool, error) {
	origin := r.nativeOf(task).GetOrigin()
	old := r.pool.Native(origin.GetGeneration())
	if task.GetCreate() == nil || origin == nil || old == nil {
		return nil, nil
	}
	seen, err := r.read(ctx, old)
	if seen.Pool == nil {
		return nil, err
	}
	// A successor is filled up if the old pool grows, but never shrunk.
	grows := !task.GetStep().GetSent() && (made == nil || made.Target() < origin.GetCount())
	if seen.Pool.TargetEstimated && old.SuccessorCount == nil && grows {
		return nil, violated("the cloud is upgrading %s, which hides its count", old.GetName())
	}
	unmade := made == nil && !r.op.GetChangeAccepted() && task.GetCreate().GetPhase() == state.Task_Create_PHASE_UNSPECIFIED
	if unmade {
		origin.Blueprint = seen.Pool.Blueprint
	}
	follows := origin.Count != nil && old == r.pool.GetCurrent() && len(r.pool.GetOthers()) == 1
	if owed, _ := plan.Owed(old, seen.Pool); follows && owed < origin.GetCount() && (unmade || (made != nil && grows)) {
		return nil, violated("%s has shrunk to %d nodes, so its successor needs no more", old.GetName(), owed)
	}
	return plan.Unsurged(old, seen.Pool), nil
}
