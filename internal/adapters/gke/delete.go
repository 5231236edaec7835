package gke

import (
	"context"
	"net/http"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The memos of a delete's step.
const (
	// memoPrepared holds the operation that makes the delete safe for pods.
	memoPrepared adapters.Memo[string] = "prepared"
	// memoUnheeding is set once GKE has refused to make the pool heed budgets.
	memoUnheeding adapters.Memo[bool] = "unheeding"
	// memoNamesake holds the groups of a pool that has our name but was not given as Live.
	memoNamesake adapters.Memo[string] = "namesake"
)

func (a *Adapter) delete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	deletion := a.track(run, actionDelete)
	sent, err := deletion.Follow(ctx)
	if err != nil || sent.Running {
		return working, err
	}
	if sent.Ended {
		if run.Live == nil {
			return done, nil
		}
		// The next call sees the pool gone, unless the operation failed.
		return working, sent.Err()
	}
	name := nativeName(run.Ref)
	if run.Live != nil {
		name = run.Live.NativeID
	}
	op, err := a.latestOperation(ctx, name)
	if err != nil {
		return working, err
	}
	if run.Live == nil {
		return a.deleteUnseen(ctx, run, name, op)
	}
	if running(op) || run.Live.Phase != adapters.Settled {
		if op.GetOperationType() == containerpb.Operation_DELETE_NODE_POOL && running(op) {
			deletion.Adopt(op.GetName())
		}
		return working, nil
	}
	if safe, err := a.protectPods(ctx, run); err != nil || !safe {
		return working, err
	}
	return a.sendDelete(ctx, run, name)
}

func (a *Adapter) sendDelete(ctx context.Context, run *adapters.Run, name string) (adapters.Progress, error) {
	op, err := write(ctx, a, actionDelete, a.sdk.DeleteNodePool, &containerpb.DeleteNodePoolRequest{Name: a.poolName(name)})
	if adapters.ClassOf(err) == adapters.NotFound {
		return done, nil
	}
	return working, a.track(run, actionDelete).Begin(op.GetName(), err)
}

// deleteUnseen deletes a pool that the caller's read did not find. GKE deletes by
// name, which a later pool may have taken.
func (a *Adapter) deleteUnseen(ctx context.Context, run *adapters.Run, name string, latest *containerpb.Operation) (adapters.Progress, error) {
	raw, err := a.getPool(ctx, name)
	switch {
	case adapters.ClassOf(err) == adapters.NotFound:
		deleted := latest.GetOperationType() == containerpb.Operation_DELETE_NODE_POOL && !running(latest) && operationFailure(latest, actionDelete) == nil
		if deleted || !poolID.MatchString(name) {
			return done, nil
		}
		return a.sendDelete(ctx, run, name)
	case err != nil:
		return working, err
	case run.Ref.UID != "" && raw.GetConfig().GetMetadata()[markerUID] == run.Ref.UID:
		// It is ours after all. The next call has it as Live, so its nodes are drained first.
		return working, nil
	}
	// An adopted pool has no marker, so this may be ours too. It is another's if
	// the caller, who knows the birthmarks, reads again and still does not take it.
	seen := "groups " + birthmarksText(raw)
	if memoNamesake.ForStep(run).Get(run) == seen {
		return done, nil
	}
	memoNamesake.ForStep(run).Set(run, seen)
	return working, nil
}

// protectPods reports whether a delete would heed disruption budgets, and if not,
// takes the next step towards that. Should GKE refuse the setting, the pool is
// shrunk to nothing instead, which heeds them too.
func (a *Adapter) protectPods(ctx context.Context, run *adapters.Run) (safe bool, err error) {
	if run.Live.Target()+run.Live.Existing == 0 {
		return true, nil
	}
	raw, err := a.getPool(ctx, run.Live.NativeID)
	if adapters.ClassOf(err) == adapters.NotFound {
		return false, nil
	} else if err != nil || raw.GetNodeDrainConfig().GetRespectPdbDuringNodePoolDeletion() {
		return err == nil, err
	}
	preparation, unheeding := a.track(run, actionSetSize), memoUnheeding.ForStep(run)
	preparation.ID = memoPrepared.ForStep(run)
	sent, err := preparation.Follow(ctx)
	switch {
	case err != nil || sent.Running || raw.GetEtag() != run.Live.Revision:
		return false, err
	case unheeding.Get(run) && sent.Ended:
		return sent.Failure == nil, sent.Err()
	case unheeding.Get(run):
		return false, preparation.Begin(a.setSize(ctx, run.Live, 0))
	case !sent.Ended:
		err = preparation.Begin(a.heedBudgets(ctx, raw))
		if class := adapters.ClassOf(err); class != adapters.Invalid && class != adapters.Refused {
			return false, err
		}
	}
	preparation.ID.Clear(run)
	unheeding.Set(run, true)
	return false, nil
}

func (a *Adapter) heedBudgets(ctx context.Context, raw *nodePool) (string, error) {
	settings, err := raw.settings()
	if err != nil {
		return "", err
	}
	setAt(settings, heedsPath, true)
	req := post(actionUpdate, a.poolName(raw.GetName()), object{"etag": raw.GetEtag(), "nodeDrainConfig": settings["nodeDrainConfig"]})
	req.method = http.MethodPut
	return a.begin(ctx, req)
}
