-- Replicas of the release before go on writing during an upgrade, so neither new
-- column has to be given.

-- +goose Up
-- The kind says which message an event's data is.
ALTER TABLE events ADD COLUMN kind TEXT NOT NULL DEFAULT 'pool';

-- Every sync and every replica asks which clusters have changed.
CREATE INDEX clusters_by_version ON clusters (version);

CREATE INDEX operations_by_target ON operations (target, id);

-- An older entry's target is NULL until Tx.IndexAudit has copied it from its data.
ALTER TABLE audit ADD COLUMN target TEXT;
CREATE INDEX audit_by_target ON audit (target, id);
-- PostgreSQL cannot read the NULLs of that index in the order of their IDs.
CREATE INDEX audit_without_target ON audit (id) WHERE target IS NULL;

-- +goose Down
DROP INDEX audit_without_target;
DROP INDEX audit_by_target;
ALTER TABLE audit DROP COLUMN target;
DROP INDEX operations_by_target;
DROP INDEX clusters_by_version;
DELETE FROM events WHERE kind <> 'pool';
ALTER TABLE events DROP COLUMN kind;
