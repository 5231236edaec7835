package store

import (
	"context"
	"database/sql"

	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Event is one write to a pool.
type Event struct {
	// Revision rises by one with each event.
	Revision int64
	// Pool is the record after the write, or before its removal.
	Pool    *state.Pool
	Removed bool
}

// Pool returns the record of a pool, by its full name.
func (r Reader) Pool(ctx context.Context, name string) (*state.Pool, error) {
	return first(query(ctx, r, message[state.Pool], `SELECT data FROM pools WHERE name = $1`, name))
}

// Pools returns every record.
func (r Reader) Pools(ctx context.Context) ([]*state.Pool, error) {
	return query(ctx, r, message[state.Pool], `SELECT data FROM pools`)
}

// PoolsOf returns the records of clusters/{cluster}, whose name holds no wildcard.
func (r Reader) PoolsOf(ctx context.Context, cluster string) ([]*state.Pool, error) {
	return query(ctx, r, message[state.Pool], `SELECT data FROM pools WHERE name LIKE $1`, cluster+"/%")
}

// Revision returns that of the latest event, or 0.
func (r Reader) Revision(ctx context.Context) (int64, error) {
	scan := func(rows *sql.Rows) (n int64, err error) {
		err = rows.Scan(&n)
		return n, err
	}
	return first(query(ctx, r, scan, `SELECT COALESCE(MAX(revision), 0) FROM events`))
}

// Events returns, in order, the events after a revision that are still kept.
func (r Reader) Events(ctx context.Context, after int64) ([]Event, error) {
	scan := func(rows *sql.Rows) (Event, error) {
		e := Event{Pool: &state.Pool{}}
		err := scanWith(rows, e.Pool, &e.Revision, &e.Removed)
		return e, err
	}
	return query(ctx, r, scan, `SELECT revision, removed, data FROM events WHERE revision > $1 ORDER BY revision`, after)
}

// PutPool stores a record.
func (t *Tx) PutPool(ctx context.Context, pool *state.Pool) error {
	if err := t.exec(ctx, `INSERT INTO pools (data, name) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = excluded.data`, pool, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.addEvent(ctx, pool, false)
}

// RemovePool drops a record.
func (t *Tx) RemovePool(ctx context.Context, pool *state.Pool) error {
	if _, err := t.tx.ExecContext(ctx, `DELETE FROM pools WHERE name = $1`, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.addEvent(ctx, pool, true)
}

func (t *Tx) addEvent(ctx context.Context, pool *state.Pool, removed bool) error {
	if err := t.checkCluster(ctx, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO events (data, removed, revision) VALUES ($1, $2, (SELECT COALESCE(MAX(revision), 0) + 1 FROM events))`, pool, removed)
}

// TrimEvents keeps only that many of the latest events, which must be at least one.
func (t *Tx) TrimEvents(ctx context.Context, keep int) error {
	_, err := t.tx.ExecContext(ctx, `DELETE FROM events WHERE revision <= (SELECT MAX(revision) FROM events) - $1`, keep)
	return err
}
