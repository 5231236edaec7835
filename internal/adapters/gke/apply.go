package gke

import (
	"context"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The memo holds each step's operation under the step's key, and under
// memoPrevious that of the step before.
const memoPrevious = "previous"

var (
	working = adapters.Progress{State: adapters.Working}
	done    = adapters.Progress{State: adapters.Done}
)

// Apply advances one step.
func (a *Adapter) Apply(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch run.Step.GetAction() {
	case actionCreate:
		return a.create(ctx, run)
	case actionDelete:
		return a.delete(ctx, run)
	case actionDeleteInstances, actionRecreateInstances:
		return a.removeNode(ctx, run)
	}
	e := stepEdit(run.Step)
	if e == nil {
		return working, adapters.Errorf(adapters.Invalid, "GKE has no step %s for %v", run.Step.GetAction(), run.Step.GetFields())
	}
	return a.update(ctx, run, e)
}

func (a *Adapter) create(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	op, err := a.operation(ctx, run.Memo[run.Key])
	if err == nil && op == nil {
		if run.Live == nil {
			return a.beginCreate(ctx, run)
		}
		// The pool bears our marker, so the reply was lost.
		if op, err = a.latestOperation(ctx, run.Live.NativeID); op.GetOperationType() != containerpb.Operation_CREATE_NODE_POOL {
			op = nil
		}
		run.Memo[run.Key] = op.GetName()
	}
	if err != nil {
		return working, err
	}
	progress := adapters.Progress{State: adapters.Done, NativeID: run.Ref.NativeName}
	if running(op) {
		if run.Live == nil {
			return working, nil
		}
		progress.State = adapters.Launching
		return progress, nil
	}
	// A create that runs out of stock leaves the pool in place. Others leave nothing.
	if progress.Failure = operationFailure(op, actionCreate); progress.Failure != nil {
		progress.Failure.MachineType = typeName(run.Want.GetSpec())
		if _, err := a.getPool(ctx, run.Ref.NativeName); adapters.ClassOf(err) == adapters.NotFound {
			return working, progress.Failure
		} else if err != nil {
			return working, err
		}
	}
	return progress, nil
}

func (a *Adapter) beginCreate(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	op, err := write(ctx, a, actionCreate, a.sdk.CreateNodePool, &containerpb.CreateNodePoolRequest{Parent: a.cluster, NodePool: newPool(run.Ref, run.Want)})
	if hasCode(err, codeAlreadyExists) {
		// An earlier try of ours may have come into sight only now.
		if _, failed := a.Get(ctx, run.Ref); adapters.ClassOf(failed) != adapters.NotFound {
			return working, failed
		}
	}
	if err != nil {
		return working, err
	}
	run.Memo[run.Key] = op.GetName()
	return adapters.Progress{State: adapters.Working, NativeID: run.Ref.NativeName}, nil
}

func (a *Adapter) delete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Live == nil {
		return done, nil
	}
	op, err := a.operation(ctx, run.Memo[run.Key])
	if err != nil || running(op) {
		return working, err
	}
	if op != nil {
		// The next call sees the pool gone, unless the operation failed.
		if failure := operationFailure(op, actionDelete); failure != nil {
			return working, failure
		}
		return working, nil
	}
	if op, err = a.latestOperation(ctx, run.Live.NativeID); err != nil || running(op) || run.Live.Phase != adapters.Settled {
		if op.GetOperationType() == containerpb.Operation_DELETE_NODE_POOL && running(op) {
			run.Memo[run.Key] = op.GetName()
		}
		return working, err
	}
	op, err = write(ctx, a, actionDelete, a.sdk.DeleteNodePool, &containerpb.DeleteNodePoolRequest{Name: a.poolName(run.Live.NativeID)})
	if adapters.ClassOf(err) == adapters.NotFound {
		return done, nil
	}
	run.Memo[run.Key] = op.GetName()
	return working, err
}

func (a *Adapter) update(ctx context.Context, run *adapters.Run, e *edit) (adapters.Progress, error) {
	op, err := a.operation(ctx, run.Memo[run.Key])
	if err != nil {
		return working, err
	}
	if op != nil {
		return a.follow(ctx, run, e, op)
	}
	if op, err = a.latestOperation(ctx, run.Live.NativeID); err != nil {
		return working, err
	}
	made := run.Reached()
	if run.Kind == adapters.Roll {
		made = run.Live.Outdated != nil && *run.Live.Outdated == 0
	}
	if e == editSize && op != nil && op.GetName() == run.Memo[memoPrevious] {
		// New zones can add up to the right total and still be uneven.
		made = false
	}
	switch {
	case (made || run.Kind == adapters.Roll && running(op) && op.GetStatus() != containerpb.Operation_ABORTING) && startedBy(e, op):
		run.Memo[run.Key] = op.GetName()
		return a.follow(ctx, run, e, op)
	case running(op), run.Live.Phase != adapters.Settled:
		return working, nil
	case made:
		run.Memo[memoPrevious] = op.GetName()
		return done, nil
	}
	// A lost write may have ended between the caller's read and our list.
	raw, err := a.getPool(ctx, run.Live.NativeID)
	if err != nil || raw.GetEtag() != run.Live.Revision {
		return working, err
	}
	op, err = a.sendEdit(ctx, run, e, raw)
	run.Memo[run.Key] = op.GetName()
	return working, err
}

// startedBy reports whether the operation is of the type that the edit starts.
// It knows only those edits that touch nodes, and so can fail half way.
func startedBy(e *edit, op *containerpb.Operation) bool {
	return (e.rolls && op.GetOperationType() == containerpb.Operation_UPGRADE_NODES) ||
		(e == editSize && op.GetOperationType() == containerpb.Operation_SET_NODE_POOL_SIZE)
}

func (a *Adapter) sendEdit(ctx context.Context, run *adapters.Run, e *edit, live *containerpb.NodePool) (*containerpb.Operation, error) {
	name, spec := a.poolName(live.GetName()), run.Want.GetSpec()
	switch e {
	case editSize:
		return write(ctx, a, e.action, a.sdk.SetNodePoolSize, &containerpb.SetNodePoolSizeRequest{Name: name, NodeCount: perZone(spec)})
	case editAutoscaling:
		return write(ctx, a, e.action, a.sdk.SetNodePoolAutoscaling, &containerpb.SetNodePoolAutoscalingRequest{Name: name, Autoscaling: autoscaling(spec)})
	case editManagement:
		return write(ctx, a, e.action, a.sdk.SetNodePoolManagement, &containerpb.SetNodePoolManagementRequest{Name: name, Management: management(spec)})
	}
	req := &containerpb.UpdateNodePoolRequest{Name: name, Etag: live.GetEtag()}
	fillUpdate(req, run.Step, run.Want, live)
	return write(ctx, a, e.action, a.sdk.UpdateNodePool, req)
}

// follow reports on an update's operation.
func (a *Adapter) follow(ctx context.Context, run *adapters.Run, e *edit, op *containerpb.Operation) (adapters.Progress, error) {
	progress := working
	if e.rolls {
		progress = withNodeCounts(progress, op)
	}
	if running(op) {
		if e == editSize && run.Reached() {
			progress.State = adapters.Launching
		}
		return progress, nil
	}
	run.Memo[memoPrevious] = op.GetName()
	failure := operationFailure(op, e.action)
	if failure == nil {
		progress.State = adapters.Done
		return progress, nil
	}
	failure.MachineType = typeName(run.Want.GetSpec())
	// A roll that stops half way has not taken effect, whatever the pool says.
	if e != editSize && e != editZones {
		return progress, failure
	}
	now, err := a.Get(ctx, run.Live.Ref)
	if err != nil {
		return progress, err
	}
	after := *run
	if after.Live = now; !after.Reached() {
		return progress, failure
	}
	return adapters.Progress{State: adapters.Done, Failure: failure}, nil
}
