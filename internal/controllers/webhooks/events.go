package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// news compares a resource with what webhooks have been told of it. A trouble is told once,
// however often the record is written while it stands.
type news struct {
	// about has the fields that all the resource's events share.
	about   *pb.Event
	notices *state.Notices
	events  []*pb.Event
}

func (n *news) tell(kind, reason, message string) {
	event := proto.CloneOf(n.about)
	event.Type, event.Reason, event.Message = kind, reason, message
	n.events = append(n.events, event)
}

// raise notes that a trouble stands.
func (n *news) raise(kind, reason, message string) {
	if !slices.Contains(n.notices.GetStanding(), kind) {
		n.notices.Standing = append(n.notices.Standing, kind)
		n.tell(kind, reason, message)
	}
}

// clear notes that troubles have passed, and reports whether any stood.
func (n *news) clear(kinds ...string) (stood bool) {
	before := len(n.notices.GetStanding())
	n.notices.Standing = slices.DeleteFunc(n.notices.Standing, func(kind string) bool { return slices.Contains(kinds, kind) })
	return len(n.notices.GetStanding()) < before
}

// report stores the events that judge finds.
func (o *Outbox) report(ctx context.Context, tx *store.Tx, uid string, about *pb.Event, judge func(*news)) error {
	told, err := tx.Notices(ctx, about.GetSubject())
	if err != nil {
		return err
	}
	n := &news{about: about, notices: &state.Notices{Uid: uid}}
	if told.GetUid() == uid {
		n.notices.Standing = slices.Clone(told.GetStanding())
	}
	judge(n)
	for _, event := range n.events {
		if err := o.add(ctx, tx, event); err != nil {
			return err
		}
	}
	if len(n.events) == 0 && slices.Equal(told.GetStanding(), n.notices.GetStanding()) {
		return nil
	}
	return tx.PutNotices(ctx, about.GetSubject(), n.notices)
}

// PoolPut implements store.Observer. A pool that is not managed is someone else's to watch,
// and one with an operation is judged when that has ended.
func (o *Outbox) PoolPut(ctx context.Context, tx *store.Tx, pool *state.Pool) error {
	if o.unused() || !pool.Managed() || pool.GetOperation() != "" {
		return nil
	}
	view := inventory.View(pool)
	about := &pb.Event{Subject: view.GetName(), Owner: view.GetOwner(), Clusters: []string{clusters.ClusterName(view.GetName())}, Labels: view.GetLabels()}
	return o.report(ctx, tx, view.GetUid(), about, func(n *news) {
		status := view.GetStatus()
		nodes := fmt.Sprintf("%d of %d nodes are ready", status.GetReadyNodes(), status.GetTargetNodes())
		switch status.GetState() {
		case pb.NodePoolStatus_DEGRADED:
			reason := ""
			if conditions := status.GetConditions(); len(conditions) > 0 {
				reason, nodes = conditions[0].GetReason(), nodes+": "+conditions[0].GetMessage()
			}
			n.raise(poolDegraded, reason, nodes)
		case pb.NodePoolStatus_MISSING:
			n.raise(poolMissing, string(problem.PoolMissing), "it is gone from the cloud, though nobody asked nodepoold to delete it")
		case pb.NodePoolStatus_READY:
			if n.clear(poolDegraded, poolMissing) {
				n.tell(poolRecovered, "", nodes)
			}
		default:
		}
		var fields []string
		for _, drift := range status.GetDrift() {
			fields = append(fields, drift.GetField())
		}
		if len(fields) == 0 {
			n.clear(poolDrifted)
		} else {
			n.raise(poolDrifted, "", "someone has changed "+strings.Join(fields, ", ")+" in the cloud")
		}
	})
}

// FleetPut implements store.Observer.
func (o *Outbox) FleetPut(ctx context.Context, tx *store.Tx, fleet *state.Fleet) error {
	if o.unused() {
		return nil
	}
	spec, status := fleet.GetSpec(), fleet.GetStatus()
	about := &pb.Event{Subject: spec.GetName(), Owner: spec.GetOwner(), Clusters: fleet.GetClusters(), Labels: spec.GetTemplate().GetLabels()}
	return o.report(ctx, tx, spec.GetUid(), about, func(n *news) {
		if i := slices.IndexFunc(status.GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_SHORT }); i >= 0 {
			n.raise(fleetShort, status.GetConditions()[i].GetReason(), status.GetConditions()[i].GetMessage())
		} else if status.GetState() != pb.FleetStatus_UPDATING {
			n.clear(fleetShort)
		}
	})
}

// RolloutPut implements store.Observer.
func (o *Outbox) RolloutPut(ctx context.Context, tx *store.Tx, record *state.Rollout) error {
	if o.unused() {
		return nil
	}
	about := &pb.Event{Subject: record.GetRollout().GetName(), Caller: record.GetRollout().GetCaller()}
	about.Owner, about.Clusters = record.Scope()
	return o.report(ctx, tx, "", about, func(n *news) {
		if reason, message := record.Failure(); record.GetRollout().GetStatus().GetState() == pb.RolloutStatus_STOPPED {
			n.raise(rolloutStopped, reason, message)
		} else {
			n.clear(rolloutStopped)
		}
	})
}

// OperationEnded implements store.Observer. One that was cancelled or taken over is no news.
func (o *Outbox) OperationEnded(ctx context.Context, tx *store.Tx, op *state.Operation) error {
	if o.unused() || (op.GetError() != nil && !op.Failed()) {
		return nil
	}
	meta := op.GetMetadata()
	event := &pb.Event{
		Type: operationSucceeded, Subject: meta.GetTarget(), Owner: meta.GetOwner(), Clusters: clusters.Concerned(meta),
		Operation: "operations/" + op.GetId(), Verb: meta.GetVerb(), Caller: meta.GetCaller(), Message: fmt.Sprintf("%s by %s succeeded", meta.GetVerb(), meta.GetCaller()),
	}
	if op.Failed() {
		cause := problem.FromProto(op.GetError())
		event.Type, event.Reason, event.Message = operationFailed, string(cause.Reason), fmt.Sprintf("%s by %s failed: %s", meta.GetVerb(), meta.GetCaller(), cause.Message)
	}
	pool, err := tx.Pool(ctx, meta.GetTarget())
	if event.Labels = pool.GetSpec().GetLabels(); pool == nil && err == nil {
		var fleet *state.Fleet
		fleet, err = tx.Fleet(ctx, meta.GetTarget())
		event.Labels = fleet.GetSpec().GetTemplate().GetLabels()
	}
	if err != nil {
		return err
	}
	return o.add(ctx, tx, event)
}
