package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"golang.org/x/sync/semaphore"
)

// sqliteReaders is enough to keep two cores busy.
const sqliteReaders = 4

// OpenSQLite opens or makes the database in a folder, for this process alone.
func OpenSQLite(ctx context.Context, dir string) (_ *Store, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another nodepoold is using the data directory %s; replicas need PostgreSQL", dir)
	}
	// An accepted change must survive a power cut, hence synchronous=FULL. Reads come
	// from the inventory, so each connection's page cache is an eighth of the default.
	file := url.URL{Scheme: "file", Opaque: url.PathEscape(filepath.Join(dir, "nodepoold.db")),
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-256)"}
	writer, writerErr := openWithStatementCache(file.String() + "&_txlock=immediate")
	reader, readerErr := openWithStatementCache(file.String() + "&_pragma=query_only(1)")
	if err := errors.Join(writerErr, readerErr); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(sqliteReaders)
	reader.SetMaxIdleConns(sqliteReaders)
	s := &Store{Reader: Reader{reader}, writer: writer, writing: semaphore.NewWeighted(1), driver: riversqlite.New(writer), closers: []func() error{reader.Close, writer.Close, lock.Unlock}}
	if err = s.migrate(ctx, goose.DialectSQLite3); err == nil {
		// We hold the lock, so a running job is one whose process died.
		err = s.requeueOrphans(ctx)
	}
	if err == nil {
		s.probe, err = newWriteProbe(ctx, writer)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database in %s: %w", dir, err), s.Close())
	}
	return s, nil
}
