package store

import (
	"context"
	"database/sql"

	"github.com/riverqueue/river/riverdriver"
)

// idleDriver spares SQLite the fetch from a queue that is empty, as queues
// nearly always are. River polls with a statement that takes far longer to
// compile than to run, and on the one connection that can write.
type idleDriver struct {
	riverdriver.Driver[*sql.Tx]
	reader Reader
}

func (d idleDriver) GetExecutor() riverdriver.Executor {
	return idleExecutor{d.Driver.GetExecutor(), d.reader}
}

type idleExecutor struct {
	riverdriver.Executor
	reader Reader
}

func (e idleExecutor) JobGetAvailable(ctx context.Context, params *riverdriver.JobGetAvailableParams) (*riverdriver.JobGetAvailableResult, error) {
	found := func(*sql.Rows) (bool, error) { return true, nil }
	waiting, err := first(query(ctx, e.reader, found, `SELECT 1 FROM river_job WHERE state = 'available' AND queue = $1 LIMIT 1`, params.Queue))
	if err != nil || !waiting {
		return &riverdriver.JobGetAvailableResult{}, err
	}
	return e.Executor.JobGetAvailable(ctx, params)
}
