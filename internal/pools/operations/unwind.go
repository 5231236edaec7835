package operations

import (
	"context"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// errMayArrive holds up unwind: a limit that is lowered after it would stay so.
var errMayArrive = adapters.Errorf(adapters.Busy, "a write that got no answer may still arrive")

// unwind has the adapter restore what it changed temporarily for a node's
// removal, such as a lowered minimum, when the removal is abandoned. It must
// run before the operation stops or plans again, because that discards the
// memo, which is the only record of the old value.
func (r *run) unwind(ctx context.Context) error {
	tasks := r.op.GetTasks()
	if len(tasks) == 0 || tasks[0].GetRemoveNode() == nil || len(r.op.GetMemo()) == 0 || r.cluster == nil || r.pool == nil || r.nativeOf(tasks[0]) == nil {
		return nil
	}
	unwinder, unwinds := r.cluster.Adapter.(adapters.Unwinder)
	if !unwinds {
		return nil
	}
	seen, err := r.read(ctx, r.nativeOf(tasks[0]))
	if err != nil || seen.Pool == nil {
		return err
	}
	call, err := r.call(ctx, tasks[0], seen.Pool)
	if err != nil {
		return err
	}
	if call.AwaitsLateArrivals() {
		r.op.Memo = call.Memo
		return errMayArrive
	}
	if r.observe(r.fenced(ctx), func(ctx context.Context) { err = unwinder.Unwind(ctx, call) }) != unsent {
		r.seen, r.wrote = nil, true
	}
	r.op.Memo = call.Memo // it may be called again, and must not repeat itself
	return err
}
