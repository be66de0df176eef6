-- +goose Up
-- On PostgreSQL a row is a lease, until it expires by the database's clock. On SQLite leases are
-- locked files, and only servers have a row.
CREATE TABLE replica (
    id      TEXT PRIMARY KEY,
    serves  BOOLEAN NOT NULL, -- it takes any project's operations
    home    TEXT NOT NULL,
    expires BIGINT NOT NULL
);

-- On PostgreSQL, the home that holds a cluster's local or sandbox machines.
CREATE TABLE cluster_home (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    home       TEXT NOT NULL
);

ALTER TABLE operation ADD COLUMN claims INTEGER NOT NULL DEFAULT 0;
ALTER TABLE operation ADD COLUMN stage INTEGER NOT NULL DEFAULT 0; -- how far its owner has taken it

DROP INDEX operation_owner;
CREATE INDEX operation_owner ON operation (owner, seq) WHERE phase = 'active';
