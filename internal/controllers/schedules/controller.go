// Package schedules is the controller that gives pools the size that their schedules call
// for. It compares the schedule that is due with the one that each record has in force, and
// issues an ordinary pool command where they differ.
//
// Every replica runs it. They need no leader, since a command is stored only if the record
// is still the one that it was planned from.
package schedules

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nodepoold/nodepoold/internal/calendar"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// caller is the controller's name in operations and the audit trail.
	caller = "schedules"
	// maxSleep bounds how late a window is if the clock is set, or the host was suspended.
	maxSleep = time.Minute
	// commandTimeout lets many pools of one account queue for its rate limit at one edge.
	commandTimeout = 5 * time.Minute
)

// Controller follows the schedules of all pools.
type Controller struct {
	Store     *store.Store
	Inventory *inventory.Inventory
	Engine    *operations.Engine
	Pools     *pools.Manager
	Clusters  func() *clusters.Set
	Log       *zap.Logger
}

// Run follows the schedules until ctx ends. Between edges it reads only memory, and while no
// pool has a schedule it does not wake at all.
func (c *Controller) Run(ctx context.Context) {
	var turns sync.WaitGroup
	defer turns.Wait()
	// Each pool has at most one turn at a time, and a cloud that hangs holds up no other.
	var inTurn sync.Map
	var turnEnded flight.Signal
	for {
		ended := turnEnded.Next()
		records, changed := c.Inventory.Scheduled()
		now, sleep := time.Now(), maxSleep
		for _, pool := range records {
			name := pool.GetSpec().GetName()
			needed, until := c.needsTurn(pool, now)
			if sleep = min(sleep, until.Sub(now)); !needed {
				continue
			}
			if _, busy := inTurn.LoadOrStore(name, true); !busy {
				turns.Go(func() {
					c.turn(ctx, name)
					inTurn.Delete(name)
					turnEnded.Raise()
				})
			}
		}
		var timer <-chan time.Time
		if len(records) > 0 {
			timer = time.After(sleep)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ended:
		case <-timer:
		}
	}
}

// needsTurn reports whether there is something to do for a pool, and when to ask again.
func (c *Controller) needsTurn(pool *state.Pool, now time.Time) (needed bool, until time.Time) {
	// A replica leaves alone a cluster that is not in its config.
	if _, err := c.Clusters().Of(pool.GetSpec().GetName()); err != nil {
		return false, now.Add(maxSleep)
	}
	if pool.GetOperation() != "" {
		name, until, err := pools.OpenSchedule(pool, now)
		return err == nil && pool.GetScheduling().GetWaiting() != (name != pool.GetScheduling().GetActive()), until
	}
	// Schedules that no longer parse, as when a time zone is gone, get a turn so that they show a condition.
	due, until, err := pools.ScheduleDue(pool, now)
	return due || (err != nil && pool.GetScheduling().GetSetback() == nil), until
}

// Reconcile does what one pool's schedules call for now, if anything.
func (c *Controller) Reconcile(ctx context.Context, name string) error {
	pool := c.Inventory.Record(name)
	switch needed, _ := c.needsTurn(pool, time.Now()); {
	case !needed:
		return nil
	case pool.GetOperation() != "":
		return c.await(ctx, pool)
	}
	return c.follow(ctx, pool)
}

// turn reconciles a pool and then rests for a poll, so that a store which fails is not
// asked in a tight loop.
func (c *Controller) turn(ctx context.Context, name string) {
	if _, err := flight.Safely(func() (struct{}, error) { return struct{}{}, c.Reconcile(ctx, name) }); err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot follow a pool's schedules", zap.String("pool", name), zap.Error(err))
	}
	select {
	case <-ctx.Done():
	case <-time.After(c.Clusters().Config.GetPollInterval().AsDuration()):
	}
}

// follow gives an idle pool the size that is due, or notes why it cannot.
func (c *Controller) follow(ctx context.Context, pool *state.Pool) error {
	tried, _, _ := pools.OpenSchedule(pool, time.Now()) // The command reports an error in the schedules.
	limited, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	_, cause := c.Pools.Do(limited, pools.Controller(caller), pools.FollowSchedule{Name: pool.GetSpec().GetName()}, pools.Options{})
	if cause == nil || errors.Is(cause, pools.ErrNothingDue) || ctx.Err() != nil {
		return nil
	}
	if limited.Err() != nil {
		cause = problem.New(problem.CloudUnavailable, "the cloud did not answer within %s", commandTimeout)
	}
	return errors.Join(cause, c.note(ctx, pool, func(stored *state.Pool) {
		if stored.GetOperation() == "" {
			stored.GetScheduling().Failed(tried, problem.Proto(cause), time.Now())
		}
	}))
}

// await notes whether an edge waits for the pool's operation. A caller's operation, such as
// a roll, runs to its end. One of our own is for a size that is no longer due, and is
// cancelled: the evening's shrink must not hold up the morning's nodes behind a drain.
func (c *Controller) await(ctx context.Context, pool *state.Pool) error {
	name, _, err := pools.OpenSchedule(pool, time.Now())
	if err != nil {
		return err
	}
	running, err := c.Store.Operation(ctx, pool.GetOperation())
	if err != nil {
		return err
	}
	waiting := name != pool.GetScheduling().GetActive()
	if waiting && running.FollowsSchedule() && !running.GetMetadata().GetCancelRequested() {
		if err := c.Engine.Cancel(ctx, running.GetId(), caller); err != nil {
			return err
		}
	}
	return c.note(ctx, pool, func(stored *state.Pool) {
		stored.Scheduling.Waiting = waiting && stored.GetOperation() != ""
	})
}

// note changes a record's Scheduling, unless that or the spec has changed since pool was read.
func (c *Controller) note(ctx context.Context, pool *state.Pool, change func(stored *state.Pool)) error {
	err := c.Store.Update(ctx, func(tx *store.Tx) error {
		stored, err := tx.Pool(ctx, pool.GetSpec().GetName())
		if err != nil || stored.GetSpec().GetEtag() != pool.GetSpec().GetEtag() || !proto.Equal(stored.GetScheduling(), pool.GetScheduling()) {
			return err
		}
		change(stored)
		stored.Scheduling.Time = timestamppb.New(calendar.NotBefore(time.Now(), pool.GetScheduling().GetTime().AsTime()))
		return tx.PutPool(ctx, stored)
	})
	return cmp.Or(err, c.Inventory.CatchUp(ctx))
}
