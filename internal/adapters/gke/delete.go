package gke

import (
	"context"
	"net/http"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// atRespectPDB is the setting that makes a pool's deletion respect PodDisruptionBudgets.
const atRespectPDB = "nodeDrainConfig.respectPdbDuringNodePoolDeletion"

// The memos of a delete's step.
const (
	// memoPrepared holds the operation that makes the delete safe for pods.
	memoPrepared adapters.Memo[string] = "prepared"
	// memoPDBRefused is set once GKE has refused to set atRespectPDB.
	memoPDBRefused adapters.Memo[bool] = "unheeding"
	// memoSameName holds the groups of a pool that has our name but was not given as Live.
	memoSameName adapters.Memo[string] = "namesake"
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
		return a.deleteNotFound(ctx, run, name, op)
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
	op, err := a.begin(ctx, write(http.MethodDelete, actionDelete, a.poolName(name), nil))
	if adapters.ClassOf(err) == adapters.NotFound {
		return done, nil
	}
	return working, a.track(run, actionDelete).Begin(op, err)
}

// deleteNotFound deletes a pool that the caller's read did not find. GKE deletes by
// name, which a later pool may have taken.
func (a *Adapter) deleteNotFound(ctx context.Context, run *adapters.Run, name string, latest *containerpb.Operation) (adapters.Progress, error) {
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
		// The pool has our marker. The next call has it as Live, so its nodes are drained first.
		return working, nil
	}
	// An adopted pool has no marker, so this may be ours too. The caller knows our pool's
	// instance groups. If it reads again and still passes no Live, this pool is someone
	// else's.
	seen := "groups " + groupNamesText(raw)
	if memoSameName.ForStep(run).Get(run) == seen {
		return done, nil
	}
	memoSameName.ForStep(run).Set(run, seen)
	return working, nil
}

// protectPods reports whether a delete would respect PodDisruptionBudgets, and if not,
// takes the next step towards that. If GKE refuses the setting, the pool is scaled to
// zero first, which also respects them.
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
	preparation, refused := a.track(run, actionSetSize), memoPDBRefused.ForStep(run)
	preparation.ID = memoPrepared.ForStep(run)
	sent, err := preparation.Follow(ctx)
	switch {
	case err != nil || sent.Running || raw.GetEtag() != run.Live.Revision:
		return false, err
	case refused.Get(run) && sent.Ended:
		return sent.Failure == nil, sent.Err()
	case refused.Get(run):
		return false, preparation.Begin(a.setSize(ctx, run.Live, 0))
	case !sent.Ended:
		err = preparation.Begin(a.respectPDBs(ctx, raw))
		if class := adapters.ClassOf(err); class != adapters.Invalid && class != adapters.Refused {
			return false, err
		}
	}
	preparation.ID.Clear(run)
	refused.Set(run, true)
	return false, nil
}

func (a *Adapter) respectPDBs(ctx context.Context, raw *nodePool) (string, error) {
	settings, err := raw.settings()
	if err != nil {
		return "", err
	}
	setAt(settings, atRespectPDB, true)
	req := write(http.MethodPut, actionUpdate, a.poolName(raw.GetName()), object{"etag": raw.GetEtag(), "nodeDrainConfig": settings["nodeDrainConfig"]})
	return a.begin(ctx, req)
}
