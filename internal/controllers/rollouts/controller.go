package rollouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// idleInterval is how soon a replica with nothing to do notices another's rollout.
	idleInterval = 30 * time.Second
	// cloudTimeout is how long a cloud that hangs can hold up a rollout's other pools.
	cloudTimeout = 30 * time.Second
)

// errMoved means that the record was written since it was read. Nothing was stored.
var errMoved = errors.New("the rollout's record has changed")

// Run carries on every rollout until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var passes sync.WaitGroup
	var inPass sync.Map
	defer passes.Wait()
	for {
		asked, pause := m.asked.Next(), m.clusterSet().Config.GetPollInterval().AsDuration()
		names, err := m.store.ActiveRollouts(ctx)
		if err == nil && len(names) == 0 {
			pause = max(pause, idleInterval)
		}
		for _, name := range names {
			if _, running := inPass.LoadOrStore(name, true); running {
				continue
			}
			passes.Go(func() {
				defer inPass.Delete(name)
				_, err := flight.Safely(func() (struct{}, error) { return struct{}{}, m.Reconcile(ctx, name) })
				if err != nil && ctx.Err() == nil {
					m.log.Warn("cannot carry on a rollout", zap.String("rollout", name), zap.Error(err))
				}
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-asked:
		case <-time.After(pause):
		}
	}
}

// pass is one look at a rollout.
type pass struct {
	*Manager
	// stored is the record as the store has it, and record as it is to be.
	stored, record *state.Rollout
}

func (p *pass) spec() *pb.Rollout         { return p.record.GetRollout() }
func (p *pass) status() *pb.RolloutStatus { return p.spec().GetStatus() }

// Reconcile takes every step of a rollout that can be taken now.
func (m *Manager) Reconcile(ctx context.Context, name string) error {
	stored, err := m.store.Rollout(ctx, name)
	if err != nil || !stored.Active() {
		return err
	}
	p := &pass{m, stored, proto.CloneOf(stored)}
	if err = p.follow(ctx); err == nil {
		err = p.advance(ctx)
	}
	if err == nil && !proto.Equal(p.stored, p.record) {
		err = m.store.Update(ctx, func(tx *store.Tx) error { return p.put(ctx, tx, p.record) })
	}
	if errors.Is(err, errMoved) {
		return nil
	}
	return err
}

// put stores a record unless someone else has written since this pass last did.
func (p *pass) put(ctx context.Context, tx *store.Tx, record *state.Rollout) error {
	now, err := tx.Rollout(ctx, p.spec().GetName())
	if err != nil || now.GetVersion() != p.stored.GetVersion() {
		return cmp.Or(err, errMoved)
	}
	if status := record.GetRollout().GetStatus(); record.GetStateChanges() != now.GetStateChanges() {
		entry := &pb.AuditEntry{Caller: p.spec().GetCaller(), Target: p.spec().GetName(), Verb: pb.OperationMetadata_CREATE, Outcome: pb.AuditEntry_SUCCEEDED}
		if entry.Owner, entry.Clusters = record.Scope(); status.GetState() == pb.RolloutStatus_STOPPED {
			reason, message := record.Failure()
			entry.Outcome, entry.Error = pb.AuditEntry_FAILED, problem.Proto(problem.New(problem.Reason(reason), "%s", message))
		}
		if err := tx.Audit(ctx, entry); err != nil {
			return err
		}
	}
	return tx.PutRollout(ctx, record)
}

// follow notes how the running rolls have fared.
func (p *pass) follow(ctx context.Context) error {
	cancelled := p.status().GetState() == pb.RolloutStatus_CANCELLED
	for _, t := range p.status().GetPools() {
		if t.GetState() != rolling {
			continue
		}
		op, err := p.store.Operation(ctx, path.Base(t.GetOperation()))
		if err != nil {
			return err
		}
		// An earlier try may have replaced some of them.
		meta := op.GetMetadata()
		t.NodesDone = max(t.GetNodesDone(), t.GetNodesTotal()-meta.GetNodesTotal()+meta.GetNodesDone())
		switch {
		case op == nil:
			p.fail(t, problem.New(problem.NotFound, "its roll has expired, so it is not known how that ended"))
		case !op.Done() && cancelled && !meta.GetCancelRequested():
			err = p.engine.Cancel(ctx, op.GetId(), p.spec().GetName())
		case !op.Done():
		case op.GetError() == nil:
			t.State = rolled
		case problem.Is(problem.FromProto(op.GetError()), problem.Superseded):
			mark(t, skipped, problem.FromProto(op.GetError()))
		default:
			p.fail(t, problem.FromProto(op.GetError()))
		}
		if err != nil {
			return err
		}
	}
	if cancelled && !p.record.Rolling() {
		p.status().EndTime = timestamppb.Now()
	}
	return nil
}

// fail stops the rollout. The rolls that run go on to their end.
func (p *pass) fail(t *target, cause error) {
	mark(t, failed, cause)
	if was := p.status().GetState(); was == pb.RolloutStatus_RUNNING || was == pb.RolloutStatus_PAUSED {
		setState(p.record, pb.RolloutStatus_STOPPED, t.GetName()+": "+t.GetMessage())
	}
}

func (p *pass) running() bool { return p.status().GetState() == pb.RolloutStatus_RUNNING }

// advance finishes the last wave, and starts the next.
func (p *pass) advance(ctx context.Context) error {
	if !p.running() {
		return nil
	}
	if err := p.inventory.CatchUp(ctx); err != nil {
		return err
	}
	if !p.record.GetFilling() && (p.record.Rolling() || !p.soaked(ctx)) {
		return nil
	}
	return p.fill(ctx)
}

// soaked reports whether the last wave's pools have stayed healthy for long enough. It
// stops the rollout if one has not.
func (p *pass) soaked(ctx context.Context) bool {
	waves := p.status().GetWaves()
	if int(p.record.GetWavesPassed()) == len(waves) {
		return true
	}
	p.record.SoakTime = cmp.Or(p.record.GetSoakTime(), timestamppb.Now())
	end := p.record.GetSoakTime().AsTime().Add(p.spec().GetSoak().AsDuration())
	over, passed := !time.Now().Before(end), true
	for i, t := range p.status().GetPools() {
		if t.GetState() != rolled || !slices.Contains(waves[len(waves)-1].GetPools(), t.GetName()) {
			continue
		}
		// Memory may not show a failure yet, so the cloud has the last word.
		pool, err := p.look(ctx, t.GetName(), over)
		if !over && err == nil && unhealthy(pool) != nil {
			pool, err = p.look(ctx, t.GetName(), true)
		}
		switch cause := unhealthy(pool); {
		case err != nil:
			passed, p.status().Detail = false, fmt.Sprintf("waiting to see whether %s is healthy: %s", t.GetName(), problem.From(err).Message)
		case cause != nil && pool.GetUid() == p.record.GetUids()[i] && pool.GetOwner() == t.GetOwner():
			p.fail(t, cause)
			p.record.SoakTime = nil
			return false
		case !over:
			passed, p.status().Detail = false, fmt.Sprintf("wave %d soaks until %s", len(waves), end.UTC().Format(time.RFC3339))
		}
	}
	if passed {
		p.record.SoakTime, p.record.WavesPassed = nil, int32(len(waves))
	}
	return passed
}

// look returns a pool from memory or from its cloud, or nil if there is none.
func (p *pass) look(ctx context.Context, name string, fresh bool) (*pb.NodePool, error) {
	if pool := p.inventory.Get(name); pool == nil || !fresh {
		return pool, nil
	}
	cluster, err := p.clusterSet().Of(name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	return p.inventory.Refresh(ctx, cluster, name)
}

// unhealthy says what is wrong with a pool's nodes, or returns nil. Nodes that someone has
// only just asked for do not count.
func unhealthy(pool *pb.NodePool) error {
	switch s := pool.GetStatus(); {
	case s.GetState() == pb.NodePoolStatus_MISSING:
		return problem.New(problem.PoolMissing, "it has gone from the cloud since its roll")
	case s.GetState() == pb.NodePoolStatus_DEGRADED && s.GetReadyNodes() < s.GetTargetNodes():
		return problem.New(problem.LaunchFailed, "only %d of its %d nodes are ready after its roll", s.GetReadyNodes(), s.GetTargetNodes())
	}
	return nil
}
