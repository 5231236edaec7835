-- One schema serves SQLite and PostgreSQL. Times are Unix milliseconds, and
-- each data column holds a message of proto/nodepoold/state.

-- +goose Up
CREATE TABLE identity (
    id TEXT NOT NULL
);

CREATE TABLE pools (
    name TEXT PRIMARY KEY,
    data BYTEA NOT NULL
);

-- Every write to pools, in order. Replicas and watchers follow it.
CREATE TABLE events (
    revision BIGINT PRIMARY KEY,
    removed  BOOLEAN NOT NULL,
    data     BYTEA NOT NULL
);

CREATE TABLE clusters (
    name      TEXT PRIMARY KEY,
    next_sync BIGINT NOT NULL,
    version   BIGINT NOT NULL,
    data      BYTEA
);

CREATE TABLE operations (
    id         TEXT PRIMARY KEY,
    request_id BYTEA UNIQUE, -- PostgreSQL's TEXT cannot hold every string
    target     TEXT NOT NULL,
    end_time   BIGINT,
    data       BYTEA NOT NULL
);
CREATE INDEX operations_by_end ON operations (end_time, target);

-- Its data is a nodepool.v1.AuditEntry. IDs sort by time.
CREATE TABLE audit (
    id          TEXT PRIMARY KEY,
    create_time BIGINT NOT NULL,
    data        BYTEA NOT NULL
);
CREATE INDEX audit_by_time ON audit (create_time);

-- +goose Down
DROP TABLE audit;
DROP TABLE operations;
DROP TABLE clusters;
DROP TABLE events;
DROP TABLE pools;
DROP TABLE identity;
