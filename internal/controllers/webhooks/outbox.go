package webhooks

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

const (
	// The pause between tries doubles from firstPause to lastPause, and maxTries of them
	// span three days. Time for which nodepoold itself is down does not count.
	firstPause, lastPause = 5 * time.Second, 30 * time.Minute
	maxTries              = 154

	workersPerHook = 4
	fetchInterval  = time.Second

	// A webhook that has left the config may come back, or still be in another replica's. Its
	// events are given up after orphanAge.
	orphanAge, sweepInterval = 3 * 24 * time.Hour, 10 * time.Minute
	sweepBatch               = 1000
)

// delivery is the job that takes one event to one webhook.
type delivery struct {
	stamp
	Webhook string          `json:"webhook"`
	Event   json.RawMessage `json:"event"`
}

func (delivery) Kind() string                 { return "webhook" }
func (delivery) InsertOpts() river.InsertOpts { return river.InsertOpts{MaxAttempts: maxTries} }

func queueOf(webhook string) string { return "webhook-" + webhook }

// Outbox turns the store's writes into events, and delivers them.
type Outbox struct {
	river.WorkerDefaults[delivery]
	jobs      *river.Client[*sql.Tx]
	transport http.RoundTripper
	telemetry *telemetry.Telemetry
	log       *zap.Logger
	hooks     atomic.Pointer[[]*Hook]
	// queues has the webhooks that have been given one.
	queues map[string]bool
}

// New returns an outbox with no webhooks, which observes a store and works in its job queue.
// A nil transport is the default one.
func New(s *store.Store, jobs *river.Client[*sql.Tx], workers *river.Workers, transport http.RoundTripper, t *telemetry.Telemetry, log *zap.Logger) *Outbox {
	o := &Outbox{jobs: jobs, transport: transport, telemetry: t, log: log, queues: map[string]bool{}}
	o.hooks.Store(new([]*Hook))
	river.AddWorker(workers, o)
	s.Observe(o)
	return o
}

// Use puts webhooks in force. Calls must not overlap.
func (o *Outbox) Use(hooks []*Hook) (err error) {
	for _, hook := range hooks {
		if o.telemetry.ExpectDeliveries(hook.Name); !o.queues[hook.Name] {
			failure := o.jobs.Queues().Add(queueOf(hook.Name), river.QueueConfig{MaxWorkers: workersPerHook, FetchPollInterval: fetchInterval})
			o.queues[hook.Name], err = failure == nil, errors.Join(err, failure)
		}
	}
	o.hooks.Store(&hooks)
	return err
}

func (o *Outbox) unused() bool { return len(*o.hooks.Load()) == 0 }

func (o *Outbox) hook(name string) *Hook {
	hooks := *o.hooks.Load()
	if i := slices.IndexFunc(hooks, func(h *Hook) bool { return h.Name == name }); i >= 0 {
		return hooks[i]
	}
	return nil
}

// add stores an event for each webhook that wants it.
func (o *Outbox) add(ctx context.Context, tx *store.Tx, event *pb.Event) error {
	data, err := protojson.Marshal(event)
	id := newStamp()
	for _, hook := range *o.hooks.Load() {
		if err == nil && hook.wants(event) {
			err = tx.Enqueue(ctx, delivery{id, hook.Name, data}, queueOf(hook.Name))
		}
	}
	return err
}

// Work implements river.Worker.
func (o *Outbox) Work(ctx context.Context, job *river.Job[delivery]) error {
	hook, event := o.hook(job.Args.Webhook), &pb.Event{}
	if hook == nil {
		return river.JobSnooze(lastPause)
	}
	// A newer replica may have written it.
	err := protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(job.Args.Event, event)
	if err == nil {
		err = hook.send(ctx, o.transport, job.Args.stamp, event)
	}
	switch {
	case err == nil:
		o.telemetry.DeliveryEnded(hook.Name, telemetry.Delivered)
	// A stop has cut it short, which is no try of the receiver's.
	case ctx.Err() != nil:
		return river.JobSnooze(0)
	case job.Attempt >= job.MaxAttempts:
		o.giveUp(job.Args, err)
	default:
		o.telemetry.DeliveryEnded(hook.Name, telemetry.DeliveryFailed)
		o.log.Warn("cannot deliver an event", zap.String("webhook", hook.Name), zap.String("id", job.Args.ID), zap.Int("try", job.Attempt), zap.Error(err))
	}
	return err
}

// NextRetry implements river.Worker.
func (*Outbox) NextRetry(job *river.Job[delivery]) time.Time {
	const mostDoublings = 16
	return time.Now().Add(min(firstPause<<min(job.Attempt-1, mostDoublings), lastPause))
}

func (o *Outbox) giveUp(d delivery, cause error) {
	o.telemetry.DeliveryEnded(d.Webhook, telemetry.GivenUp)
	o.log.Error("gave up an event", zap.String("webhook", d.Webhook), zap.String("id", d.ID), zap.ByteString("event", d.Event), zap.Error(cause))
}

// Run gives up the old events of webhooks that have left the config, until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepInterval):
		}
		if err := o.sweep(ctx); err != nil && ctx.Err() == nil {
			o.log.Warn("cannot look for events that have no webhook", zap.Error(err))
		}
	}
}

func (o *Outbox) sweep(ctx context.Context) error {
	oldest, err := o.jobs.JobList(ctx, river.NewJobListParams().Kinds(delivery{}.Kind()).First(sweepBatch).
		States(rivertype.JobStateAvailable, rivertype.JobStateRetryable, rivertype.JobStateScheduled))
	if err != nil {
		return err
	}
	for _, job := range oldest.Jobs {
		var d delivery
		if err := json.Unmarshal(job.EncodedArgs, &d); err != nil {
			return err
		}
		if o.hook(d.Webhook) != nil {
			continue
		}
		if o.telemetry.ExpectDeliveries(d.Webhook); time.Since(d.Time) > orphanAge {
			if _, err := o.jobs.JobCancel(ctx, job.ID); err != nil {
				return err
			}
			o.giveUp(d, errors.New("its webhook is no longer in the config"))
		}
	}
	return nil
}
