package store

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

type numberedJob struct{ N int }

func (numberedJob) Kind() string { return "numbered" }

func TestJobsThatADeadProcessWasRunningAreQueuedOnce(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	r := &rig{T: t, s: got(OpenSQLite(ctx, dir))}
	defer func() { r.must(r.s.Close()) }()
	restart := func() {
		r.must(r.s.Close())
		r.s = got(OpenSQLite(ctx, dir))
	}
	// take leaves the waiting jobs as a process does that dies while it runs them.
	take := func(count int) {
		got(r.s.writer.ExecContext(ctx, `UPDATE river_job SET state = 'running', attempted_at = datetime('now')
			WHERE id IN (SELECT id FROM river_job WHERE state = 'available' ORDER BY id LIMIT $1)`, count))
	}
	var want []string
	got(r.s.Queue(&river.Config{MaxAttempts: 77}))
	r.update(func(tx *Tx) error {
		for n := range 3 {
			r.must(tx.Enqueue(ctx, numberedJob{n}, "q"))
			want = append(want, fmt.Sprintf(`numbered {"N":%d} in q, 77 attempts`, n))
		}
		return nil
	})
	check := func(when string) {
		queue := got(r.s.Queue(&river.Config{}))
		var waiting []string
		for _, job := range got(queue.JobList(ctx, river.NewJobListParams().States(rivertype.JobStateAvailable))).Jobs {
			waiting = append(waiting, fmt.Sprintf("%s %s in %s, %d attempts", job.Kind, job.EncodedArgs, job.Queue, job.MaxAttempts))
		}
		slices.Sort(waiting)
		equal(r, "waiting jobs "+when, waiting, want)
	}
	take(2)
	restart()
	check("after a crash")
	restart()
	check("after a second restart")
	take(3)
	restart()
	check("after the copies were running too")

	// Once River takes the orphans for stuck, it must drop them and not run them.
	got(r.s.writer.ExecContext(ctx, `UPDATE river_job SET attempted_at = '2000-01-01 00:00:00' WHERE state = 'running'`))
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[numberedJob]) error { return nil }))
	queue := got(r.s.Queue(&river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{"other": {MaxWorkers: 1}}, TestOnly: true, Logger: slog.New(slog.DiscardHandler),
	}))
	r.must(queue.Start(ctx))
	defer func() { r.must(queue.Stop(ctx)) }()
	count := func(state rivertype.JobState) int {
		return len(got(queue.JobList(ctx, river.NewJobListParams().States(state))).Jobs)
	}
	for count(rivertype.JobStateRunning) > 0 {
		time.Sleep(10 * time.Millisecond)
	}
	equal(r, "cancelled jobs", count(rivertype.JobStateCancelled), 5)
}
