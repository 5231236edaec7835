package oke

import (
	"context"
	"strings"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// Every write to a managed pool is answered with a work request. Its OCID goes
// into the memo under the step's key, and marks the write as made.

// work is how a work request stands.
type work = adapters.Status[ce.WorkRequest]

// track returns the work request of a run's step.
func (a *Adapter) track(run *adapters.Run) adapters.Operation[ce.WorkRequest] {
	return adapters.Operation[ce.WorkRequest]{Run: run, ID: adapters.OwnID(run), Read: func(ctx context.Context, id string) (work, error) {
		return a.readWork(ctx, id, run.Step.GetAction())
	}}
}

func (a *Adapter) readWork(ctx context.Context, id, action string) (work, error) {
	reply, err := call(ctx, &a.clients, a.engine.GetWorkRequest, ce.GetWorkRequestRequest{WorkRequestId: &id})
	if err != nil {
		return work{}, err
	}
	w := work{Record: reply.WorkRequest, Ended: true}
	switch reply.Status {
	case ce.WorkRequestStatusSucceeded:
		return w, nil
	case ce.WorkRequestStatusCanceled:
		w.Failure = adapters.Errorf(adapters.Refused, "work request %s was cancelled", id)
	case ce.WorkRequestStatusFailed:
		errs, err := call(ctx, &a.clients, a.engine.ListWorkRequestErrors, ce.ListWorkRequestErrorsRequest{
			WorkRequestId: &id, CompartmentId: &a.cfg.CompartmentId,
		})
		if err != nil {
			return work{}, err
		}
		w.Failure = adapters.Errorf(adapters.LaunchFailed, "work request %s failed, and OKE gives no reason", id)
		for _, e := range errs.Items {
			if w.Failure = asyncFailure(val(e.Code), val(e.Message)); w.Failure.Class != adapters.LaunchFailed {
				break // Report the cause, not the launch failures that follow from it.
			}
		}
	default:
		return work{Record: reply.WorkRequest, Running: true}, nil
	}
	w.Failure.Action = action
	return w, nil
}

// poolID returns the pool that the work is on, once OKE names it.
func poolID(w work) string {
	for _, resource := range w.Record.Resources {
		if strings.EqualFold(val(resource.EntityType), "nodepool") {
			return val(resource.Identifier)
		}
	}
	return ""
}

// workRequests lists a pool's work requests, or those in the given states.
func (a *Adapter) workRequests(ctx context.Context, pool string, states ...string) ([]ce.WorkRequestSummary, error) {
	return everyPage(func(page *string) ([]ce.WorkRequestSummary, *string, error) {
		reply, err := call(ctx, &a.clients, a.engine.ListWorkRequests, ce.ListWorkRequestsRequest{
			CompartmentId: &a.cfg.CompartmentId, ResourceId: &pool, ResourceType: ce.ListWorkRequestsResourceTypeNodepool,
			Status: states, Limit: new(pageSize), Page: page,
		})
		return reply.Items, reply.OpcNextPage, err
	})
}

// pendingWork lists the work that OKE has accepted on a pool and not finished.
func (a *Adapter) pendingWork(ctx context.Context, pool string) ([]ce.WorkRequestSummary, error) {
	return twiceIfEmpty(func() ([]ce.WorkRequestSummary, error) {
		return a.workRequests(ctx, pool, string(ce.WorkRequestStatusAccepted), string(ce.WorkRequestStatusInProgress), string(ce.WorkRequestStatusCanceling))
	})
}

// idleNodePool returns the pool if it can take a write and is still as run.Live
// has it; otherwise nil. Updates have no retry token, and a pool need not show
// work that is merely accepted, so this is what keeps a write whose reply was
// lost from being made twice.
func (a *Adapter) idleNodePool(ctx context.Context, run *adapters.Run) (*ce.GetNodePoolResponse, error) {
	if run.Live.Phase != adapters.Settled {
		return nil, nil
	}
	if pending, err := a.pendingWork(ctx, run.Live.NativeID); err != nil || len(pending) > 0 {
		return nil, err
	}
	live, err := a.getNodePool(ctx, run.Live.NativeID)
	if err != nil || val(live.Etag) != run.Live.Revision {
		return nil, err
	}
	return &live, nil
}
