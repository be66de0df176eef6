-- +goose Up
-- The calendar of the empty project binds every project.
CREATE TABLE calendar (
    project TEXT PRIMARY KEY,
    data    TEXT NOT NULL
);

-- Its order never changes, and its progress changes with each of its targets.
CREATE TABLE rollout (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    project  TEXT NOT NULL,
    name     TEXT NOT NULL,
    active   INTEGER NOT NULL,          -- 1 while it can go on without a person
    attended BIGINT NOT NULL DEFAULT 0, -- until when a process has promised to run it
    progress TEXT NOT NULL
);
CREATE INDEX rollout_name ON rollout (project, name, seq);
CREATE INDEX rollout_active ON rollout (active);

CREATE TABLE rollout_order (
    rollout TEXT PRIMARY KEY,
    data    TEXT NOT NULL
);

CREATE TABLE rollout_target (
    rollout    TEXT NOT NULL,
    place      BIGINT NOT NULL,
    cluster_id TEXT NOT NULL,
    cluster    TEXT NOT NULL,
    state      TEXT NOT NULL,
    wave       BIGINT NOT NULL,
    tier       INTEGER NOT NULL, -- 0 for a retry, which goes first
    due        BIGINT NOT NULL,
    operation  TEXT NOT NULL,
    cause      TEXT NOT NULL,
    data       TEXT NOT NULL,
    PRIMARY KEY (rollout, place)
);
CREATE INDEX rollout_target_turn ON rollout_target (rollout, state, wave, tier, due, place);
CREATE INDEX rollout_target_cluster ON rollout_target (cluster, rollout);

CREATE TABLE receiver (
    id      TEXT PRIMARY KEY,
    rollout TEXT NOT NULL,
    due     BIGINT NOT NULL, -- 0 while it has nothing pending
    data    TEXT NOT NULL
);
CREATE INDEX receiver_rollout ON receiver (rollout);
CREATE INDEX receiver_due ON receiver (due);

CREATE TABLE delivery (
    receiver TEXT NOT NULL,
    number   BIGINT NOT NULL,
    data     TEXT NOT NULL,
    PRIMARY KEY (receiver, number)
);
