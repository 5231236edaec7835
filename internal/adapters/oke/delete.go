package oke

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// deletePool deletes a pool of either backing. It goes by the OCID and not by the
// step's action, which was a guess if the pool had no OCID when it was planned.
func (a *Adapter) deletePool(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	id, etag := run.Ref.NativeID, ""
	if run.Live != nil {
		id, etag = run.Live.NativeID, run.Live.Revision
	}
	switch {
	case id == "":
		return done, nil
	case a.track(run).Begun():
		return a.awaitDelete(ctx, run, id)
	}
	if due, err := a.readyToDelete(ctx, run, id); adapters.ClassOf(err) == adapters.NotFound {
		return done, nil
	} else if !due {
		return working, err
	}
	// OCI would terminate the instances that someone attached, so they leave first.
	if attached := notesOf(cmp.Or(run.Live, &adapters.Pool{})).Attached; len(attached) > 0 {
		vm := slices.Min(slices.Collect(maps.Keys(attached)))
		return working, a.detach(ctx, id, fmt.Sprintf("%x", digestOf(run.Key, vm)), core.DetachInstancePoolInstanceDetails{
			InstanceId: &vm, IsDecrementSize: new(true), IsAutoTerminate: new(false),
		})
	}
	mark, err := a.sendDelete(ctx, id, unlessZero(etag))
	if err == nil {
		a.track(run).Adopt(mark)
		return working, nil
	}
	// OCI also says "not found" to those who may read a pool but not delete it.
	if hidden(err) {
		if progress, readErr := a.awaitAbsence(ctx, id); readErr != nil || progress.State == adapters.Done {
			return progress, readErr
		}
	}
	return working, err
}

// readyToDelete reports whether to send the delete now. It returns an error of class
// NotFound if OCI shows the pool as deleted.
func (a *Adapter) readyToDelete(ctx context.Context, run *adapters.Run, id string) (bool, error) {
	switch {
	case run.Live == nil:
		// OCI's "not found" may mean "forbidden", so the delete is still sent.
		_, err := a.read(ctx, id)
		if hidden(err) {
			return true, nil
		}
		return false, err
	case isOCID(id, kindInstancePool):
		return run.Live.Phase != adapters.Deleting && takesWrites(run.Live), nil
	}
	pending, err := a.pendingWork(ctx, id)
	if i := indexOfWork(pending, ce.WorkRequestOperationTypeNodepoolDelete); i >= 0 {
		a.track(run).Adopt(val(pending[i].Id)) // Ours, if a reply was lost.
	}
	// Cycling is not waited for: it can take days, and a delete ends it.
	return err == nil && !slices.ContainsFunc(pending, func(w ce.WorkRequestSummary) bool {
		return w.OperationType != ce.WorkRequestOperationTypeNodepoolCycling
	}), err
}

// sendDelete returns what marks the write as made.
func (a *Adapter) sendDelete(ctx context.Context, id string, etag *string) (string, error) {
	if isOCID(id, kindInstancePool) {
		_, err := call(ctx, &a.clients, a.pools.TerminateInstancePool, core.TerminateInstancePoolRequest{InstancePoolId: &id, IfMatch: etag})
		return sent, err
	}
	reply, err := call(ctx, &a.clients, a.engine.DeleteNodePool, ce.DeleteNodePoolRequest{NodePoolId: &id, IfMatch: etag})
	return val(reply.OpcWorkRequestId), err
}

func (a *Adapter) awaitDelete(ctx context.Context, run *adapters.Run, id string) (adapters.Progress, error) {
	if run.Live == nil {
		return a.awaitAbsence(ctx, id)
	}
	if isOCID(id, kindInstancePool) {
		return working, nil
	}
	w, err := a.track(run).Follow(ctx)
	return working, cmp.Or(err, w.Err())
}

// awaitAbsence is Done if a further read finds the pool gone.
func (a *Adapter) awaitAbsence(ctx context.Context, id string) (adapters.Progress, error) {
	_, err := a.fetch(ctx, id)
	if adapters.ClassOf(err) == adapters.NotFound {
		return done, nil
	}
	return working, err
}
