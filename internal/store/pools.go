package store

import (
	"context"
	"database/sql"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Pool returns the record of a pool, by its full name.
func (r Reader) Pool(ctx context.Context, name string) (*state.Pool, error) {
	return first(query(ctx, r, message[state.Pool], `SELECT data FROM pools WHERE name = $1`, name))
}

// Pools returns every record.
func (r Reader) Pools(ctx context.Context) ([]*state.Pool, error) { return r.PoolsExcept(ctx, nil) }

// PoolsExcept returns every record but those of these names, which it does not decode.
func (r Reader) PoolsExcept(ctx context.Context, names map[string]bool) ([]*state.Pool, error) {
	pools, err := query(ctx, r, func(rows *sql.Rows) (*state.Pool, error) {
		var name string
		var data sql.RawBytes
		if err := rows.Scan(&name, &data); err != nil || names[name] {
			return nil, err
		}
		pool := &state.Pool{}
		return pool, proto.Unmarshal(data, pool)
	}, `SELECT name, data FROM pools`)
	return slices.DeleteFunc(pools, func(pool *state.Pool) bool { return pool == nil }), err
}

// PoolsOf returns the records of clusters/{cluster}, whose name holds no wildcard.
func (r Reader) PoolsOf(ctx context.Context, cluster string) ([]*state.Pool, error) {
	return query(ctx, r, message[state.Pool], `SELECT data FROM pools WHERE name LIKE $1`, cluster+"/%")
}

// PoolsOwnedBy returns the records of an owner's pools.
func (r Reader) PoolsOwnedBy(ctx context.Context, owner string) ([]*state.Pool, error) {
	return query(ctx, r, message[state.Pool], `SELECT data FROM pools WHERE owner = $1`, owner)
}

// PutPool stores a record.
func (t *Tx) PutPool(ctx context.Context, pool *state.Pool) error {
	err := t.exec(ctx, `INSERT INTO pools (data, name, owner) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET data = excluded.data, owner = excluded.owner`,
		pool, pool.GetSpec().GetName(), pool.GetSpec().GetOwner())
	if err != nil {
		return err
	}
	if err := t.addPoolEvent(ctx, pool, false); err != nil || t.observer == nil {
		return err
	}
	return t.observer.PoolPut(ctx, t, pool)
}

// RemovePool drops a record, and all else that is kept under its name.
func (t *Tx) RemovePool(ctx context.Context, pool *state.Pool) error {
	err := t.execAll(ctx, pool.GetSpec().GetName(), `DELETE FROM pools WHERE name = $1`, `DELETE FROM revisions WHERE pool = $1`, dropNotices)
	if err != nil {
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
