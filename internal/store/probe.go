package store

import (
	"context"
	"database/sql"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// probeEvery bounds the writes that /readyz causes, which anyone may call.
	probeEvery = time.Second
	// recoveryBytes is more than a change writes. A disk with room for one page
	// would otherwise count as recovered while every change still fails.
	recoveryBytes = 256 << 10
)

// writeProbe finds out whether SQLite can write, by writing. Reads go on working
// on a disk that is full or read-only, so they prove nothing.
type writeProbe struct {
	writer *sql.DB
	// failing is set by any write that fails, and cleared only by a probe.
	failing atomic.Bool
	// outdated says that a transaction has contradicted the last probe, whose
	// cached result must therefore not be used.
	outdated atomic.Bool

	turn   *semaphore.Weighted
	probed time.Time
	result error
}

func newWriteProbe(ctx context.Context, writer *sql.DB) (*writeProbe, error) {
	// It holds no data and only SQLite has it, so it is not in the schema's migrations.
	_, err := writer.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS write_probe (id INTEGER PRIMARY KEY, filler BLOB)`)
	return &writeProbe{writer: writer, turn: semaphore.NewWeighted(1)}, err
}

// note records the result of a transaction.
func (p *writeProbe) note(err error) {
	switch code := sqliteCode(err); {
	case slices.Contains(sqliteOutages, code):
		if !p.failing.Swap(true) {
			p.outdated.Store(true)
		}
		if code == sqlite3.SQLITE_READONLY {
			// A connection that was opened while the file was read-only stays so.
			p.writer.SetMaxIdleConns(0)
			p.writer.SetMaxIdleConns(1)
		}
	case err == nil && p.failing.Load():
		p.outdated.Store(true)
	}
}

func (p *writeProbe) check(ctx context.Context) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.turn.Release(1)
	if !p.outdated.Swap(false) && time.Since(p.probed) < probeEvery {
		return p.result
	}
	// SQLite skips a write that changes no byte, hence the random ones.
	size := 16
	if p.failing.Load() {
		size = recoveryBytes
	}
	_, err := p.writer.ExecContext(ctx, `REPLACE INTO write_probe VALUES (1, randomblob($1))`, size)
	if ctx.Err() != nil {
		p.outdated.Store(true)
		return ctx.Err()
	}
	p.failing.Store(err != nil)
	p.note(err)
	p.probed, p.result = time.Now(), noteOutage(err)
	return p.result
}
