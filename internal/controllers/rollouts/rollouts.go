// Package rollouts rolls many pools in waves.
//
// A request only stores which pools to roll. A controller then starts ordinary rolls through
// package pools, so that the safety rules and the audit trail bind them. Each roll is stored
// with the next version of the rollout's record, so replicas need no leader, and a pause
// that has been answered is followed by no further roll.
package rollouts

import (
	"context"
	"errors"
	"strconv"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// target is one of a rollout's pools.
type target = pb.RolloutStatus_Pool

// Where a target stands.
const (
	pending  = pb.RolloutStatus_Pool_PENDING
	rolling  = pb.RolloutStatus_Pool_ROLLING
	rolled   = pb.RolloutStatus_Pool_ROLLED
	upToDate = pb.RolloutStatus_Pool_UP_TO_DATE
	skipped  = pb.RolloutStatus_Pool_SKIPPED
	failed   = pb.RolloutStatus_Pool_FAILED
)

// Manager accepts requests about rollouts, and runs their controller.
type Manager struct {
	store      *store.Store
	inventory  *inventory.Inventory
	engine     *operations.Engine
	pools      *pools.Manager
	clusterSet func() *clusters.Set
	log        *zap.Logger
	asked      flight.Signal
}

// New returns a manager. Run makes it act on the rollouts.
func New(s *store.Store, inv *inventory.Inventory, engine *operations.Engine, p *pools.Manager, current func() *clusters.Set, log *zap.Logger) *Manager {
	return &Manager{store: s, inventory: inv, engine: engine, pools: p, clusterSet: current, log: log}
}

// Visible reports whether a caller may know of a rollout.
func Visible(caller access.Caller, record *state.Rollout) bool {
	return record != nil && require(caller, access.Viewer, record) == nil
}

// require refuses a caller who lacks a role on any of a rollout's pools.
func require(caller access.Caller, role access.Role, record *state.Rollout) error {
	for _, t := range record.GetRollout().GetStatus().GetPools() {
		if err := caller.Require(role, t.GetOwner(), clusters.ClusterName(t.GetName())); err != nil {
			return err
		}
	}
	return nil
}

func find(ctx context.Context, r store.Reader, caller access.Caller, name string) (*state.Rollout, error) {
	record, err := r.Rollout(ctx, name)
	if err == nil && !Visible(caller, record) {
		return nil, problem.New(problem.NotFound, "there is no %s", name)
	}
	return record, err
}

// Get returns a rollout.
func (m *Manager) Get(ctx context.Context, caller access.Caller, name string) (*pb.Rollout, error) {
	record, err := find(ctx, m.store.Reader, caller, name)
	if err != nil {
		return nil, err
	}
	return view(record), nil
}

func etagOf(record *state.Rollout) string { return strconv.Itoa(int(record.GetStateChanges())) }

// Summary returns a record as callers see it, but for the waves to come.
func Summary(record *state.Rollout) *pb.Rollout {
	out := proto.CloneOf(record.GetRollout())
	var done, total, left, nodesDone, nodesTotal int32
	for _, t := range out.GetStatus().GetPools() {
		switch t.GetState() {
		case skipped:
			left++
		case upToDate:
		case rolled:
			done++
			fallthrough
		default:
			total, nodesDone, nodesTotal = total+1, nodesDone+t.GetNodesDone(), nodesTotal+t.GetNodesTotal()
		}
	}
	s := out.GetStatus()
	out.Etag, s.PoolsDone, s.PoolsTotal, s.PoolsSkipped, s.NodesDone, s.NodesTotal = etagOf(record), &done, &total, &left, &nodesDone, &nodesTotal
	return out
}

func view(record *state.Rollout) *pb.Rollout {
	out := Summary(record)
	if out.GetStatus().GetState() != pb.RolloutStatus_CANCELLED {
		out.Status.Waves = append(out.Status.Waves, forecast(record.GetRollout())...)
	}
	return out
}

// Steering is a request to pause, resume or cancel a rollout.
type Steering struct {
	Name, Etag string
	Verb       pb.OperationMetadata_Verb
}

// Steer carries one out. Asking for the state that the rollout is in changes nothing.
func (m *Manager) Steer(ctx context.Context, caller access.Caller, s Steering, opts pools.Options) (*pb.Rollout, error) {
	return m.accept(ctx, caller, s.Verb, opts, func(r store.Reader) (*state.Rollout, error) {
		record, err := find(ctx, r, caller, s.Name)
		if err != nil {
			return nil, err
		}
		if err := require(caller, access.Operator, record); err != nil {
			return nil, err
		}
		if s.Etag != "" && s.Etag != etagOf(record) {
			return nil, problem.Field(problem.EtagMismatch, "etag", "the rollout's state has changed since it was read; get it again")
		}
		return record, s.apply(record, caller.Name)
	})
}

func (s Steering) apply(record *state.Rollout, caller string) error {
	status := record.GetRollout().GetStatus()
	switch was := status.GetState(); {
	case s.Verb == pb.OperationMetadata_CANCEL && was == pb.RolloutStatus_CANCELLED:
	case was == pb.RolloutStatus_CANCELLED || was == pb.RolloutStatus_SUCCEEDED:
		return problem.New(problem.RolloutEnded, "%s has ended as %s; start another", s.Name, was)
	case s.Verb == pb.OperationMetadata_CANCEL:
		setState(record, pb.RolloutStatus_CANCELLED, "cancelled by "+caller)
	case s.Verb == pb.OperationMetadata_PAUSE && was == pb.RolloutStatus_RUNNING:
		setState(record, pb.RolloutStatus_PAUSED, "paused by "+caller)
	case s.Verb == pb.OperationMetadata_RESUME && was != pb.RolloutStatus_RUNNING:
		for _, t := range status.GetPools() {
			if t.GetState() == failed {
				t.State, record.Filling = pending, false
			}
		}
		setState(record, pb.RolloutStatus_RUNNING, "")
	}
	return nil
}

func setState(record *state.Rollout, to pb.RolloutStatus_State, detail string) {
	status := record.GetRollout().GetStatus()
	status.State, status.Detail, record.StateChanges = to, detail, record.GetStateChanges()+1
	if (to == pb.RolloutStatus_SUCCEEDED || to == pb.RolloutStatus_CANCELLED) && !record.Rolling() {
		status.EndTime = timestamppb.Now()
	}
}

// earlier returns the rollout that a request ID was used for, or nil.
func earlier(ctx context.Context, r store.Reader, caller access.Caller, opts pools.Options) (*state.Rollout, error) {
	if opts.RequestID == "" || opts.ValidateOnly {
		return nil, nil
	}
	request, err := r.RolloutRequest(ctx, opts.RequestID)
	if err != nil || request.Rollout == "" {
		return nil, err
	}
	record, err := r.Rollout(ctx, request.Rollout)
	if err == nil && (request.Digest != opts.Digest || !Visible(caller, record)) {
		return nil, pools.RequestIDReused()
	}
	return record, err
}

// accept stores the record that a request makes, with its audit entry.
func (m *Manager) accept(ctx context.Context, caller access.Caller, verb pb.OperationMetadata_Verb, opts pools.Options, change func(store.Reader) (*state.Rollout, error)) (_ *pb.Rollout, err error) {
	var record *state.Rollout
	if opts.ValidateOnly {
		record, err = change(m.store.Reader)
	} else {
		err = m.store.Update(ctx, func(tx *store.Tx) (err error) {
			if record, err = earlier(ctx, tx.Reader, caller, opts); record != nil || err != nil {
				return err
			}
			if record, err = change(tx.Reader); err != nil {
				return err
			}
			entry := &pb.AuditEntry{Caller: caller.Name, Target: record.GetRollout().GetName(), Verb: verb, Outcome: pb.AuditEntry_ACCEPTED}
			entry.Owner, entry.Clusters = record.Scope()
			return errors.Join(tx.PutRollout(ctx, record), tx.Audit(ctx, entry), tx.PutRolloutRequest(ctx, opts.RequestID, store.RolloutRequest{Rollout: entry.GetTarget(), Digest: opts.Digest}))
		})
		m.asked.Raise()
	}
	if err != nil {
		return nil, err
	}
	return view(record), nil
}
