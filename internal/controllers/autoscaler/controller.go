package autoscaler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// groupsAtOnce is how many of a cluster's groups are read at a time.
	groupsAtOnce = 8
	// groupTimeout bounds one pass over a group, as a job's timeout bounds a turn.
	groupTimeout = 35 * time.Second
	// stepTimeout ends a step in time for the client, which waits 15 minutes for a node.
	stepTimeout = 10 * time.Minute
	// sweepInterval is how often the records of former groups are dropped.
	sweepInterval = time.Minute
)

// Run looks after the groups of the clusters that have an autoscaler, until ctx ends.
// Every replica runs it. A step is stored together with the group's record, so only one
// of them gets to take it.
func (m *Manager) Run(ctx context.Context, set *clusters.Set) {
	var loops sync.WaitGroup
	poll := set.Config.GetPollInterval().AsDuration()
	scaled := slices.DeleteFunc(slices.Clone(set.All()), func(c *clusters.Cluster) bool { return c.Config.GetAutoscalerSubject() == "" })
	for _, cluster := range scaled {
		loops.Go(func() {
			for ctx.Err() == nil {
				called := m.called.Next()
				if err := m.Reconcile(ctx, cluster); err != nil && ctx.Err() == nil && m.inventory.Stale(cluster.Name) == nil {
					m.log.Warn("cannot look after a node group", zap.String("cluster", cluster.Name), zap.Error(err))
				}
				// A call shortens the wait, but a flood of them must not become one of cloud calls.
				if sleep(ctx, poll/4, nil) {
					sleep(ctx, poll-poll/4, called)
				}
			}
		})
	}
	for len(scaled) > 0 && sleep(ctx, sweepInterval, nil) {
		if err := m.sweep(ctx); err != nil && ctx.Err() == nil {
			m.log.Warn("cannot drop former node groups", zap.Error(err))
		}
	}
	loops.Wait()
}

// sleep reports whether ctx is still going.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Reconcile makes one pass over a cluster's groups. It reads those that may have changed,
// and begins the next step of each. It returns the first error.
func (m *Manager) Reconcile(ctx context.Context, cluster *clusters.Cluster) error {
	if err := m.Refresh(ctx); err != nil {
		return err
	}
	var passes errgroup.Group
	passes.SetLimit(groupsAtOnce)
	for _, pool := range m.inventory.Records(cluster.Name) {
		if isGroup(pool) && m.due(cluster, pool) {
			passes.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, groupTimeout)
				defer cancel()
				return m.reconcile(ctx, cluster, pool)
			})
		}
	}
	return passes.Wait()
}

func (m *Manager) reconcile(ctx context.Context, cluster *clusters.Cluster, pool *state.Pool) error {
	uid := pool.GetSpec().GetUid()
	before, err := m.store.NodeGroup(ctx, uid)
	if err != nil {
		return err
	}
	o, err := m.observe(ctx, cluster, pool.GetSpec().GetName(), before)
	if err != nil || o == nil || o.pool.GetSpec().GetUid() != uid {
		return err
	}
	g, err := m.record(ctx, before, o)
	if err != nil || g == nil {
		return err
	}
	m.mu.Lock()
	m.looks[uid] = look{at: o.at, digest: digestOf(o.live), steady: o.pool.GetOperation() == ""}
	m.mu.Unlock()
	if step := nextStep(g, o); step != nil {
		return m.begin(ctx, g, o, step)
	}
	return nil
}

func (m *Manager) lag() time.Duration {
	return lagPolls * m.clusterSet().Config.GetPollInterval().AsDuration()
}

// record stores what an observation changes, and returns the group. It returns nil if
// another replica has read the pool later, or has begun a step since.
func (m *Manager) record(ctx context.Context, before *state.NodeGroup, o *observation) (g *state.NodeGroup, err error) {
	if g = proto.CloneOf(before); g != nil {
		if settle(g, o, m.lag()); proto.Equal(g, before) && m.entry(o.pool) != nil {
			return g, nil
		}
	}
	err = m.store.Update(ctx, func(tx *store.Tx) (err error) {
		uid := o.pool.GetSpec().GetUid()
		if g, err = tx.NodeGroup(ctx, uid); err != nil {
			return err
		}
		if !proto.Equal(g.GetObserveTime(), before.GetObserveTime()) || !proto.Equal(g.GetStep(), before.GetStep()) {
			g = nil
			return nil
		}
		if g == nil {
			g = &state.NodeGroup{Uid: uid}
		}
		settle(g, o, m.lag())
		g.ObserveTime = timestamppb.New(o.at)
		return tx.PutNodeGroup(ctx, g)
	})
	if err == nil {
		m.follow(ctx)
	}
	return g, err
}

// errChanged says that a group was written to while its next step was planned.
var errChanged = errors.New("the node group has changed")

// begin submits a step, and moves what it takes over from the group's record into it.
func (m *Manager) begin(ctx context.Context, planned *state.NodeGroup, o *observation, step *state.NodeGroup_Step) error {
	// Calls that came meanwhile do no harm, unless they take back what is about to be done.
	change := func(ctx context.Context, tx *store.Tx, edit func(*state.NodeGroup)) error {
		g, err := tx.NodeGroup(ctx, planned.GetUid())
		if err != nil {
			return err
		}
		takenBack := g.GetDelta() < step.GetDelta() && step.GetDelta() > 0 || g.GetDelta() > step.GetDelta() && step.GetDelta() < 0
		if g.GetStep() != nil || !proto.Equal(g.GetObserveTime(), planned.GetObserveTime()) || takenBack {
			return errChanged
		}
		edit(g)
		return tx.PutNodeGroup(ctx, g)
	}
	command := pools.Scale{Name: o.pool.GetSpec().GetName(), UID: planned.GetUid(), Node: step.GetNode(), Delta: step.GetDelta()}
	_, err := m.pools.Do(ctx, pools.Controller(planned.GetCaller()), command, pools.Options{
		// The client drains a node before it names it, and keeps pods off it while it lives.
		// Where we can drain, the guard still checks that.
		Consent: pools.Consent{Disruption: step.GetNode() != "" && !planned.Abandoned(o.at)}, NoWait: true, Timeout: stepTimeout,
		Also: func(ctx context.Context, tx *store.Tx, op *state.Operation) error {
			return change(ctx, tx, func(g *state.NodeGroup) { m.takeOver(g, o, op, step.GetNode()) })
		},
	})
	if err != nil && final(err) {
		cause := err
		m.log.Warn("cannot scale a node group", zap.String("pool", command.Name), zap.Error(cause))
		err = m.store.Update(ctx, func(tx *store.Tx) error {
			return change(ctx, tx, func(g *state.NodeGroup) { refuse(g, step, cause) })
		})
	}
	if errors.Is(err, errChanged) || errors.Is(err, plan.ErrNotYet) || problem.Is(err, problem.OperationInProgress) {
		return nil
	}
	m.follow(ctx)
	return err
}

func (m *Manager) takeOver(g *state.NodeGroup, o *observation, op *state.Operation, node string) {
	before, after := plan.ScaleCounts(op.GetContract())
	g.Step, g.Count, g.Surge = &state.NodeGroup_Step{Operation: op.GetId(), Node: node}, after, op.GetContract().GetScale().GetSurgeAfter()
	if node != "" {
		g.Removing = slices.DeleteFunc(g.Removing, func(id string) bool { return id == node })
		return
	}
	g.Step.Delta, g.Delta = after-before, g.GetDelta()-(after-before)
	if g.OldFailureId, g.OldFailureTime = nil, nil; after > before && (o.live.Failure != nil || o.live.FailureID != "") {
		g.OldFailureId, g.OldFailureTime = new(o.live.FailureID), timestamppb.New(time.Now().Add(m.lag()))
	}
}

// final reports whether planning a step again would give the same error.
func final(err error) bool {
	return slices.Contains([]problem.Reason{
		problem.InvalidSpec, problem.Unsupported, problem.Guardrail, problem.CloudRefused, problem.CloudAuth, problem.QuotaExceeded, problem.StockOut,
		problem.DisruptionNotAllowed, problem.ReplaceNotAllowed, problem.SettingsWouldBeLost,
	}, problem.From(err).Reason)
}

// sweep drops the records of pools that are gone, or are no longer left to an autoscaler.
func (m *Manager) sweep(ctx context.Context) error {
	// A group's pool was stored before it, so the inventory then has that pool.
	m.mu.RLock()
	former := maps.Clone(m.groups)
	m.mu.RUnlock()
	if err := m.inventory.CatchUp(ctx); err != nil {
		return err
	}
	m.inventory.List("", "", 1, func(pool *pb.NodePool) bool {
		// The spec is as written, and an open window may give it the maximum that it lacks.
		if (&state.Pool{Spec: pool}).Scalable() || pool.GetStatus().GetActiveSchedule() != "" {
			delete(former, pool.GetUid())
		}
		return false
	})
	for uid, e := range former {
		stored, err := m.store.NodeGroup(ctx, uid)
		if err == nil && stored != nil {
			err = m.store.Update(ctx, func(tx *store.Tx) error { return tx.RemoveNodeGroup(ctx, e.record) })
		}
		if err != nil {
			return err
		}
		m.mu.Lock()
		if m.groups[uid] == e {
			m.drop(e)
			delete(m.looks, uid)
		}
		m.mu.Unlock()
	}
	return nil
}
