package gke

import (
	"context"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

func running(op *containerpb.Operation) bool {
	return op != nil && op.GetStatus() != containerpb.Operation_DONE
}

// status is how one of GKE's operations stands.
type status = adapters.Status[*containerpb.Operation]

// statusOf takes nil for no operation.
func statusOf(op *containerpb.Operation, action string) status {
	if op == nil || running(op) {
		return status{Running: op != nil, Record: op}
	}
	return status{Ended: true, Failure: operationFailure(op, action), Record: op}
}

// track returns the operation that a run's step starts with an action. One that GKE
// has forgotten reads as none.
func (a *Adapter) track(run *adapters.Run, action string) adapters.Operation[*containerpb.Operation] {
	return adapters.Operation[*containerpb.Operation]{Run: run, ID: adapters.OwnID(run), Read: func(ctx context.Context, name string) (status, error) {
		op, err := a.operation(ctx, name)
		return statusOf(op, action), err
	}}
}

// operation returns an operation by its bare name, or nil if GKE has forgotten it.
func (a *Adapter) operation(ctx context.Context, name string) (*containerpb.Operation, error) {
	op, err := read[containerpb.Operation](ctx, a, "GetOperation", a.operationName(name))
	if !hasCode(err, codeNotFound) {
		return op, err
	}
	listed, err := a.operations(ctx)
	if i := slices.IndexFunc(listed, func(op *containerpb.Operation) bool { return op.GetName() == name }); i >= 0 {
		return listed[i], nil
	}
	return nil, err
}

// operations lists those of all the clusters in the location.
func (a *Adapter) operations(ctx context.Context) ([]*containerpb.Operation, error) {
	return twiceIfEmpty(func() ([]*containerpb.Operation, error) {
		reply, err := read[containerpb.ListOperationsResponse](ctx, a, "ListOperations", a.location+"/operations")
		return reply.GetOperations(), err
	})
}

// latestOperation returns the operation that is running on a pool, or else its
// last one, or nil. With no pool it looks at the cluster's own. It is how a
// write is found whose reply was lost. Repairs do not count: they run beside
// other work.
func (a *Adapter) latestOperation(ctx context.Context, pool string) (*containerpb.Operation, error) {
	listed, err := a.operations(ctx)
	if err != nil {
		return nil, err
	}
	// A link has the project's number for its ID, and "zones" for a zonal location.
	tail := "/" + a.traits.Region + "/clusters/" + a.traits.ClusterID
	if pool != "" {
		tail += "/nodePools/" + pool
	}
	var latest *containerpb.Operation
	for _, op := range listed {
		if !strings.HasSuffix(op.GetTargetLink(), tail) || op.GetOperationType() == containerpb.Operation_AUTO_REPAIR_NODES {
			continue
		}
		if running(op) {
			return op, nil
		}
		if latest == nil || !startTime(op).Before(startTime(latest)) {
			latest = op
		}
	}
	return latest, nil
}

func startTime(op *containerpb.Operation) time.Time {
	t, err := time.Parse(time.RFC3339Nano, op.GetStartTime())
	if err != nil {
		return time.Time{}
	}
	return t
}

// withNodeCounts adds how many nodes an upgrade has recreated so far.
func withNodeCounts(progress adapters.Progress, op *containerpb.Operation) adapters.Progress {
	for _, metric := range op.GetProgress().GetMetrics() {
		switch metric.GetName() {
		case "NODES_DONE":
			progress.NodesDone = int32(metric.GetIntValue())
		case "NODES_TOTAL":
			progress.NodesTotal = int32(metric.GetIntValue())
		}
	}
	return progress
}

// Cancel stops an update that is recreating nodes, which is all that GKE can
// stop. Nodes that are already new stay so.
func (a *Adapter) Cancel(ctx context.Context, run *adapters.Run) error {
	if e := stepEdit(run.Step); e == nil || !e.rolls {
		return nil
	}
	sent, err := a.track(run, actionUpdate).Follow(ctx)
	op := sent.Record
	// If the write's reply was lost, an upgrade is ours only if the pool shows our change.
	if err == nil && op == nil && run.Reached() {
		op, err = a.latestOperation(ctx, nativeName(run.Ref))
	}
	if err != nil || !running(op) || op.GetStatus() == containerpb.Operation_ABORTING || op.GetOperationType() != containerpb.Operation_UPGRADE_NODES {
		return err
	}
	// The reply is empty, so the audit log keeps the name of the operation that is cancelled.
	cancel := post(actionCancel, a.operationName(op.GetName())+":cancel", struct{}{})
	err = a.do(ctx, cancel.Call, func(ctx context.Context, authorization string) (string, error) {
		return op.GetName(), a.send(ctx, a.containerURL, cancel, authorization, &struct{}{})
	})
	if err != nil {
		// GKE refuses to cancel what has just ended.
		if now, failed := a.operation(ctx, op.GetName()); failed == nil && !running(now) {
			return nil
		}
	}
	return err
}
