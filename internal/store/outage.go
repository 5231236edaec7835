package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/nodepoold/nodepoold/internal/problem"
)

// outage is an error from a database that is unreachable or cannot write.
// Callers are told to try again, and the cause appears only in the log.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// Problem implements problem.Source.
func (outage) Problem() *problem.Error {
	return problem.New(problem.StoreUnavailable, "nodepoold cannot reach its database, or cannot write to it; call again, with the same requestId if this was a change")
}

// postgresOutages start the codes of a shutdown, of a full disk or another want
// of resources, of an I/O error, and of a server that is read-only.
var postgresOutages = []string{"57P", "53", "58030", "25006"}

// sqliteOutages come from the disk, or from another program that holds the file.
var sqliteOutages = []int{
	sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM,
	sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL,
}

// noteOutage marks an error that says only that the database cannot serve now.
func noteOutage(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	server, fromPostgres := errors.AsType[*pgconn.PgError](err)
	if (fromPostgres && slices.ContainsFunc(postgresOutages, func(code string) bool { return strings.HasPrefix(server.Code, code) })) ||
		slices.Contains(sqliteOutages, sqliteCode(err)) ||
		errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(*net.OpError)) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed) {
		return outage{err}
	}
	return err
}

// sqliteCode returns an error's primary result code, or 0 if it is not SQLite's.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
