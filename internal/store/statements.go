package store

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"modernc.org/sqlite"
)

// keptStatements is more than the store and the job queue use between them.
const keptStatements = 64

// openWithStatementCache opens SQLite with connections that keep their compiled
// statements, as pgx does for PostgreSQL. Most of ours take longer to compile than
// to run. A sql.Stmt would not do: it cannot be prepared while a transaction holds
// the only connection.
func openWithStatementCache(dsn string) (*sql.DB, error) {
	connector, err := sqlite.NewConnector(dsn)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(cachingConnector{connector}), nil
}

type cachingConnector struct{ driver.Connector }

func (c cachingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &cachingConn{sqliteConn: conn.(sqliteConn), idle: map[string]sqliteStmt{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type sqliteStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// cachingConn needs no lock, since database/sql makes one call on it at a time.
type cachingConn struct {
	sqliteConn
	// idle holds the statements that no open rows are using, by their text.
	idle map[string]sqliteStmt
}

func (c *cachingConn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	stmt, err := c.take(ctx, text)
	if err != nil {
		return nil, err
	}
	defer c.keep(text, stmt)
	return stmt.ExecContext(ctx, args)
}

func (c *cachingConn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	stmt, err := c.take(ctx, text)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, args)
	if err != nil {
		c.keep(text, stmt)
		return nil, err
	}
	return cachedRows{rows, func() { c.keep(text, stmt) }}, nil
}

func (c *cachingConn) Close() error {
	c.dropIdle()
	return c.sqliteConn.Close()
}

func (c *cachingConn) take(ctx context.Context, text string) (sqliteStmt, error) {
	if stmt := c.idle[text]; stmt != nil {
		delete(c.idle, text)
		return stmt, nil
	}
	stmt, err := c.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	return stmt.(sqliteStmt), nil
}

func (c *cachingConn) keep(text string, stmt sqliteStmt) {
	if len(c.idle) == keptStatements || c.idle[text] != nil {
		c.dropIdle()
	}
	c.idle[text] = stmt
}

func (c *cachingConn) dropIdle() {
	for _, stmt := range c.idle {
		_ = stmt.Close() // it can only repeat the error of its last run
	}
	clear(c.idle)
}

type cachedRows struct {
	driver.Rows
	release func()
}

func (r cachedRows) Close() error {
	defer r.release()
	return r.Rows.Close()
}
