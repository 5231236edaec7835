// Package fleets keeps amounts of capacity across clusters.
//
// A request only stores what is wanted. A controller then compares that with the
// members, asks package placer where the capacity should be, and changes one member at
// a time through package pools, so that the safety rules, guardrails and audit bind it.
package fleets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// maxReplans is how often a command is planned again because another got in first.
const maxReplans = 8

// Manager accepts changes to fleets, and runs their controllers.
type Manager struct {
	store      *store.Store
	inventory  *inventory.Inventory
	engine     *operations.Engine
	pools      *pools.Manager
	clusterSet func() *clusters.Set
	log        *zap.Logger
	began      time.Time
}

// New returns a manager. Run makes it act on the fleets.
func New(s *store.Store, inv *inventory.Inventory, engine *operations.Engine, p *pools.Manager, current func() *clusters.Set, log *zap.Logger) *Manager {
	return &Manager{store: s, inventory: inv, engine: engine, pools: p, clusterSet: current, log: log, began: time.Now()}
}

// Do accepts a command, and returns the operation that waits for it. Of the options it
// reads the request ID, ValidateOnly, the timeout and the consent to disruption.
func (m *Manager) Do(ctx context.Context, caller access.Caller, command Command, opts pools.Options) (*state.Operation, error) {
	if opts.ValidateOnly {
		opts.RequestID, opts.Digest = "", ""
	}
	for range maxReplans {
		op, err := m.try(ctx, caller, command, opts)
		if err == nil {
			return op, nil
		}
		// A retry may be refused by what its first try did.
		if earlier, err := m.pools.EarlierOperation(ctx, pools.Actor{Rights: caller}, opts); earlier != nil || err != nil {
			return earlier, err
		}
		if !errors.Is(err, operations.ErrOvertaken) {
			return nil, err
		}
	}
	return nil, problem.New(problem.OperationInProgress, "other changes to the fleet keep getting in first; try again")
}

func (m *Manager) try(ctx context.Context, caller access.Caller, command Command, opts pools.Options) (*state.Operation, error) {
	c, err := m.change(ctx, caller, command, access.Operator)
	if err != nil {
		return nil, err
	}
	c.after.AllowDisruption = opts.Consent.Disruption
	explained, needsConsent, err := m.explain(ctx, c)
	if err != nil {
		return nil, err
	}
	if needsConsent != nil && !opts.Consent.Disruption {
		return nil, needsConsent
	}
	op := c.draft(explained, caller, opts)
	if opts.ValidateOnly {
		op.Metadata.EndTime = op.GetMetadata().GetCreateTime()
		setResult(op, c.after)
		return op, nil
	}
	var superseded *state.Operation
	err = m.store.Update(ctx, func(tx *store.Tx) (err error) {
		superseded, err = c.accept(ctx, tx, op)
		return err
	})
	if err != nil {
		return nil, err
	}
	if superseded != nil {
		m.engine.Ended(ctx, superseded, problem.FromProto(superseded.GetError()))
	}
	m.catchUp(context.WithoutCancel(ctx))
	return op, nil
}

// catchUp follows a write that has committed, so a failure is only logged.
func (m *Manager) catchUp(ctx context.Context) {
	if err := m.inventory.CatchUp(ctx); err != nil && ctx.Err() == nil {
		m.log.Warn("cannot follow the store", zap.Error(err))
	}
}

// draft returns the operation for a change, without an ID.
func (c *change) draft(explained *pb.FleetPlan, caller access.Caller, opts pools.Options) *state.Operation {
	now := timestamppb.Now()
	if spec := c.after.GetSpec(); spec.GetEtag() != c.before.GetSpec().GetEtag() {
		spec.CreateTime, spec.UpdateTime = cmp.Or(spec.GetCreateTime(), now), now
	}
	var before, after int32
	for _, member := range explained.GetMembers() {
		before, after = before+member.GetNodesBefore(), after+member.GetNodesAfter()
	}
	return &state.Operation{
		RequestId: opts.RequestID, RequestHash: []byte(opts.Digest), Deadline: timestamppb.New(now.AsTime().Add(cmp.Or(opts.Timeout, pools.DefaultTimeout))),
		Metadata: &pb.OperationMetadata{
			Target: c.after.GetSpec().GetName(), Verb: c.after.GetVerb(), Caller: caller.Name, CreateTime: now, Warnings: explained.GetWarnings(), Owner: c.after.GetSpec().GetOwner(),
			Clusters:    slices.Compact(slices.Sorted(slices.Values(append(clustersOf(c.before), c.after.GetClusters()...)))),
			NodesBefore: &before, NodesAfter: &after, NodesRemoved: explained.NodesRemoved, NodesTotal: after,
		},
	}
}

// accept stores a change with its operation, and returns the operation that it takes over from.
func (c *change) accept(ctx context.Context, tx *store.Tx, op *state.Operation) (superseded *state.Operation, _ error) {
	stored, err := tx.Fleet(ctx, c.after.GetSpec().GetName())
	if err != nil {
		return nil, err
	}
	if stored.GetSpec().GetEtag() != c.before.GetSpec().GetEtag() || deleting(stored) != deleting(c.before) || !slices.Equal(stored.GetClusters(), c.before.GetClusters()) {
		return nil, operations.ErrOvertaken
	}
	err = operations.Begin(ctx, tx, op, func(entry *pb.AuditEntry) {
		if entry.OldFleet = stored.GetSpec(); !deleting(c.after) {
			entry.NewFleet = c.after.GetSpec()
		}
	})
	if err != nil {
		return nil, err
	}
	if stored != nil && stored.GetSpec().GetOwner() != c.after.GetSpec().GetOwner() {
		if err := c.handOver(ctx, tx, op); err != nil {
			return nil, err
		}
	}
	if superseded, err = tx.Operation(ctx, stored.GetOperation()); err != nil {
		return nil, err
	}
	if name := "operations/" + op.GetId(); superseded != nil {
		if err := operations.End(ctx, tx, superseded, problem.New(problem.Superseded, "%s took over", name).With("operation", name)); err != nil {
			return nil, err
		}
	}
	// The controller may have written since the change was planned. Its setbacks are
	// dropped, so that asking again tries again.
	record := proto.CloneOf(c.after)
	record.Version, record.LastMember, record.Members = stored.GetVersion(), stored.GetLastMember(), stored.GetMembers()
	record.Operation, record.Status = op.GetId(), cmp.Or(stored.GetStatus(), &pb.FleetStatus{ReadyAmount: new(0.0)})
	record.Status.State, record.Status.Conditions = pb.FleetStatus_UPDATING, nil
	return superseded, tx.PutFleet(ctx, record)
}

func deleting(record *state.Fleet) bool { return record.GetVerb() == pb.OperationMetadata_DELETE }

func setResult(op *state.Operation, record *state.Fleet) {
	if !deleting(record) {
		op.Result = &state.Operation_Fleet{Fleet: View(record)}
	}
}

// clustersOf returns the clusters that a fleet may use, and those that it has yet to leave.
func clustersOf(record *state.Fleet) []string {
	names := slices.Clone(record.GetClusters())
	for _, member := range record.GetStatus().GetMembers() {
		names = append(names, clusters.ClusterName(member.GetPool()))
	}
	return names
}

// Visible reports whether a caller may know of a fleet.
func Visible(caller access.Caller, record *state.Fleet) bool {
	return caller.Sees(record.GetSpec().GetOwner(), clustersOf(record)...)
}

// View returns a record as callers see it.
func View(record *state.Fleet) *pb.Fleet {
	view, status := proto.CloneOf(record.GetSpec()), cmp.Or(proto.CloneOf(record.GetStatus()), &pb.FleetStatus{})
	if view.Status, status.Clusters = status, record.GetClusters(); record.GetOperation() != "" {
		status.Operation = "operations/" + record.GetOperation()
	}
	status.ActiveSchedule = record.GetActiveSchedule()
	switch {
	case deleting(record):
		status.State = pb.FleetStatus_DELETING
	case status.GetState() == pb.FleetStatus_UPDATING && record.GetVerb() == pb.OperationMetadata_CREATE && record.GetOperation() != "":
		status.State = pb.FleetStatus_CREATING
	}
	view.Reconciling = status.GetState() != pb.FleetStatus_READY && status.GetState() != pb.FleetStatus_DEGRADED
	return view
}
