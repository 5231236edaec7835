// Package operations carries out accepted changes. An operation is a stored list
// of tasks and one River job. The job does what it can at once, saves, and
// snoozes: no goroutine waits on a cloud, and any replica can carry on.
package operations

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/fleet"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/inventory"
	"github.com/nodepoold/nodepoold/internal/state"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

const (
	// Retention is how long a finished operation, and so its request ID, is kept.
	Retention = 7 * 24 * time.Hour

	// jobTimeout bounds one turn of an operation. A dead replica's jobs are
	// rescued soon after it, so it sets how fast another takes over.
	jobTimeout  = 35 * time.Second
	rescueAfter = jobTimeout + 5*time.Second
	// workersPerCloud keeps a cloud that hangs from holding up the others, and
	// the queue at an account's rate limit shorter than a job's timeout.
	workersPerCloud = 16
	// maxFetchInterval is the most that a due job waits to be noticed.
	maxFetchInterval = 250 * time.Millisecond
	sweepInterval    = time.Minute
)

// Engine runs operations.
type Engine struct {
	store     *store.Store
	inventory *inventory.Inventory
	fleet     func() *fleet.Fleet
	telemetry *telemetry.Telemetry
	log       *zap.Logger
	queue     *river.Client[*sql.Tx]
	ended     flight.Signal
}

type job struct {
	Operation string `json:"operation"`
}

func (job) Kind() string { return "operation" }

type sweepJob struct{}

func (sweepJob) Kind() string { return "sweep" }

// New returns an engine that accepts operations. Start makes it run them.
func New(s *store.Store, inv *inventory.Inventory, current func() *fleet.Fleet, t *telemetry.Telemetry, log *zap.Logger) (_ *Engine, err error) {
	e := &Engine{store: s, inventory: inv, fleet: current, telemetry: t, log: log}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(e.work))
	river.AddWorker(workers, river.WorkFunc(e.sweep))
	queues := map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1, FetchPollInterval: sweepInterval}}
	for _, provider := range configpb.ProviderNames() {
		queues[provider] = river.QueueConfig{MaxWorkers: workersPerCloud}
	}
	fetch := max(min(e.pollInterval()/2, maxFetchInterval), 2*time.Millisecond)
	e.queue, err = s.Queue(&river.Config{
		Workers: workers, Queues: queues, FetchPollInterval: fetch, FetchCooldown: max(fetch/10, time.Millisecond),
		JobTimeout: jobTimeout, RescueStuckJobsAfter: rescueAfter, MaxAttempts: math.MaxInt16, RetryPolicy: retryAtOnce{},
		CompletedJobRetentionPeriod: time.Hour,
		Logger:                      slogTo(log),
		PeriodicJobs: []*river.PeriodicJob{river.NewPeriodicJob(river.PeriodicInterval(sweepInterval), func() (river.JobArgs, *river.InsertOpts) {
			return sweepJob{}, &river.InsertOpts{MaxAttempts: 1}
		}, nil)},
	})
	return e, err
}

// retryAtOnce is for rescued jobs. Others snooze instead of failing.
type retryAtOnce struct{}

func (retryAtOnce) NextRetry(*rivertype.JobRow) time.Time { return time.Now().Add(time.Second) }

func slogTo(log *zap.Logger) *slog.Logger {
	return slog.New(zapslog.NewHandler(log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, log.Level()))).Core(), zapslog.WithName("river")))
}

// Start resumes the stored operations and runs new ones.
func (e *Engine) Start(ctx context.Context) error { return e.queue.Start(context.WithoutCancel(ctx)) }

// Stop lets running turns end, and cuts them short when ctx does. Either way the
// operations carry on at the next start.
func (e *Engine) Stop(ctx context.Context) error {
	if e.queue.Stop(ctx) == nil {
		return nil
	}
	return e.queue.StopAndCancel(context.WithoutCancel(ctx))
}

func (e *Engine) pollInterval() time.Duration { return e.fleet().Config.GetPollInterval().AsDuration() }

func (e *Engine) work(ctx context.Context, j *river.Job[job]) error {
	ended, err := e.turn(ctx, j.Args.Operation, j.ScheduledAt)
	if err != nil && !errors.Is(err, errReplaced) {
		e.log.Warn("operation cannot use the store", zap.String("operation", j.Args.Operation), zap.Error(err))
	}
	if ended {
		return nil
	}
	return river.JobSnooze(untilNextPoll(time.Now(), e.pollInterval()))
}

// untilNextPoll makes all operations fall due at the same instants, an interval
// apart, so that one listing serves them all. It skips an instant that is very near.
func untilNextPoll(now time.Time, interval time.Duration) time.Duration {
	return now.Add(interval / 4).Truncate(interval).Add(interval).Sub(now)
}

func (e *Engine) sweep(ctx context.Context, _ *river.Job[sweepJob]) error {
	return e.Sweep(ctx, time.Now())
}

// Sweep drops what has been kept long enough.
func (e *Engine) Sweep(ctx context.Context, now time.Time) error {
	return e.store.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.ExpireOperations(ctx, now.Add(-Retention)), tx.ExpireAudit(ctx, now.Add(-e.auditRetention())), tx.TrimEvents(ctx, inventory.KeptEvents))
	})
}

// Wait returns an operation once it has ended, or as it stands when ctx does. It
// returns nil if there is none.
func (e *Engine) Wait(ctx context.Context, id string) (*state.Operation, error) {
	own := context.WithoutCancel(ctx)
	for {
		ended := e.ended.Next()
		op, err := e.store.Operation(own, id)
		if err != nil || op == nil || op.Done() || ctx.Err() != nil {
			return op, err
		}
		select {
		case <-ended:
		case <-ctx.Done():
		case <-time.After(maxFetchInterval): // another replica may end it
		}
	}
}

// Cancel asks an operation to stop. It does nothing to one that has ended.
func (e *Engine) Cancel(ctx context.Context, id, caller string) error {
	return e.store.Update(ctx, func(tx *store.Tx) error {
		op, err := tx.Operation(ctx, id)
		if err != nil || op == nil || op.Done() {
			return err
		}
		entry := auditEntry(op, pb.AuditEntry_CANCEL_REQUESTED)
		entry.Caller, op.Metadata.CancelRequested = caller, true
		if err := tx.Audit(ctx, entry); err != nil {
			return err
		}
		return tx.PutOperation(ctx, op)
	})
}
