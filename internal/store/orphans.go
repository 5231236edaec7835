package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// jobsPerPage bounds one read of the queue.
const jobsPerPage = 1000

// requeueOrphans queues again the jobs that a dead process was running. It is only
// for a database that this process has to itself, before its own queue starts.
//
// River frees a running job only once the job's timeout has passed. So each gets a
// copy that can run now, and is marked as cancelled, which River carries out at
// that time. Until then it still shows as running, and a second restart must not
// copy it again.
func (s *Store) requeueOrphans(ctx context.Context) error {
	// A client without workers may insert any kind of job, also a newer release's.
	queue, err := river.NewClient(s.driver, &river.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return s.update(ctx, func(t *Tx) error {
		orphans, err := jobsIn(ctx, queue, t.tx, rivertype.JobStateRunning)
		if err != nil || len(orphans) == 0 {
			return err
		}
		waiting, err := jobsIn(ctx, queue, t.tx, rivertype.JobStateAvailable, rivertype.JobStateScheduled, rivertype.JobStateRetryable)
		if err != nil {
			return err
		}
		queued := map[storedArgs]bool{}
		for _, job := range waiting {
			queued[argsOf(job)] = true
		}
		for _, job := range orphans {
			if _, err := queue.JobCancelTx(ctx, t.tx, job.ID); err != nil {
				return err
			}
			if args := argsOf(job); !queued[args] {
				queued[args] = true
				if _, err := queue.InsertTx(ctx, t.tx, args, &river.InsertOpts{Queue: job.Queue, MaxAttempts: job.MaxAttempts}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// jobsIn returns all the jobs that are in one of the states, oldest first.
func jobsIn(ctx context.Context, queue *river.Client[*sql.Tx], tx *sql.Tx, states ...rivertype.JobState) (jobs []*rivertype.JobRow, err error) {
	for params := river.NewJobListParams().States(states...).First(jobsPerPage); ; {
		page, err := queue.JobListTx(ctx, tx, params)
		if err != nil {
			return nil, err
		}
		if jobs = append(jobs, page.Jobs...); len(page.Jobs) < jobsPerPage {
			return jobs, nil
		}
		params = params.After(page.LastCursor)
	}
}

// storedArgs are the arguments of a job of any kind, as they are stored.
type storedArgs struct{ kind, encoded string }

func argsOf(job *rivertype.JobRow) storedArgs { return storedArgs{job.Kind, string(job.EncodedArgs)} }

func (a storedArgs) Kind() string { return a.kind }

func (a storedArgs) MarshalJSON() ([]byte, error) { return json.RawMessage(a.encoded).MarshalJSON() }
