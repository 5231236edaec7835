package store

import (
	"context"

	"github.com/nodepoold/nodepoold/internal/store/state"
)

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

// PutPool stores a record.
func (t *Tx) PutPool(ctx context.Context, pool *state.Pool) error {
	if err := t.exec(ctx, `INSERT INTO pools (data, name) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = excluded.data`, pool, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.addPoolEvent(ctx, pool, false)
}

// RemovePool drops a record.
func (t *Tx) RemovePool(ctx context.Context, pool *state.Pool) error {
	if _, err := t.tx.ExecContext(ctx, `DELETE FROM pools WHERE name = $1`, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.addPoolEvent(ctx, pool, true)
}

func (t *Tx) addPoolEvent(ctx context.Context, pool *state.Pool, removed bool) error {
	if err := t.checkCluster(ctx, pool.GetSpec().GetName()); err != nil {
		return err
	}
	return t.addEvent(ctx, KindPool, pool, removed)
}
