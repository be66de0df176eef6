-- Times are Unix milliseconds. A data column is JSON, or ciphertext in the tables of secrets.
-- It comes last in its table, so that the other columns are read without it.

-- +goose Up
CREATE TABLE setting (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE cluster (
    id       TEXT PRIMARY KEY,
    project  TEXT NOT NULL DEFAULT 'default',
    name     TEXT NOT NULL,
    manifest TEXT NOT NULL,
    epoch    BIGINT NOT NULL DEFAULT 0,
    serial   BIGINT NOT NULL,
    data     TEXT NOT NULL,
    UNIQUE (project, name)
);
CREATE INDEX cluster_manifest ON cluster (project, manifest, name);

-- Operations, events and backups outlive their cluster.
CREATE TABLE operation (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    project    TEXT NOT NULL DEFAULT 'default',
    cluster_id TEXT NOT NULL,
    cluster    TEXT NOT NULL,
    phase      TEXT NOT NULL CHECK (phase IN ('active', 'paused', 'ended')),
    owner      TEXT NOT NULL DEFAULT '',  -- the lease of the process that runs it
    job        BIGINT NOT NULL DEFAULT 0, -- the only job that may claim it
    crashes    INTEGER NOT NULL DEFAULT 0,
    data       TEXT NOT NULL
);
CREATE UNIQUE INDEX operation_unfinished ON operation (cluster_id) WHERE phase <> 'ended';
CREATE INDEX operation_cluster ON operation (project, cluster, seq);
CREATE INDEX operation_owner ON operation (owner);

CREATE TABLE event (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    project   TEXT NOT NULL DEFAULT 'default',
    cluster   TEXT NOT NULL,
    operation TEXT NOT NULL,
    data      TEXT NOT NULL
);
CREATE INDEX event_cluster ON event (cluster, id);
CREATE INDEX event_operation ON event (operation, id);

CREATE TABLE backup (
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL DEFAULT 'default',
    cluster TEXT NOT NULL,
    created BIGINT NOT NULL,
    data    TEXT NOT NULL
);
CREATE INDEX backup_cluster ON backup (project, cluster);

CREATE TABLE revision (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    created    BIGINT NOT NULL,
    cause      TEXT NOT NULL,
    converged  BOOLEAN NOT NULL DEFAULT FALSE,
    data       TEXT NOT NULL,
    PRIMARY KEY (cluster_id, number)
);

CREATE TABLE published (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    digest     TEXT NOT NULL,
    data       TEXT NOT NULL,
    PRIMARY KEY (cluster_id, digest)
);

CREATE TABLE pin (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (cluster_id, name)
);

CREATE TABLE cluster_secret (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    name       TEXT NOT NULL,
    data       BLOB NOT NULL,
    PRIMARY KEY (cluster_id, name)
);

CREATE TABLE user_secret (
    ref  TEXT PRIMARY KEY,
    data BLOB NOT NULL
);

-- A holder is the ID of a cluster or of a backup.
CREATE TABLE secret_use (
    holder TEXT NOT NULL,
    ref    TEXT NOT NULL,
    PRIMARY KEY (holder, ref)
);
CREATE INDEX secret_use_ref ON secret_use (ref);
