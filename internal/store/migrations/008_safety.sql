-- +goose Up
-- The clusters of a restored database that a takeover had to leave alone.
CREATE TABLE frozen (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    reason     TEXT NOT NULL
);

-- A row for each cluster whose spec asks for scheduled backups.
CREATE TABLE backup_schedule (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    every      BIGINT NOT NULL,
    due        BIGINT NOT NULL,
    taker      TEXT NOT NULL DEFAULT '',  -- the attempt that may record the backup that is due
    wake       BIGINT NOT NULL,           -- when another attempt may begin
    failures   INTEGER NOT NULL DEFAULT 0,
    failure    TEXT NOT NULL DEFAULT ''
);
CREATE INDEX backup_schedule_due ON backup_schedule (due);

-- Files in folders and buckets that are being uploaded or removed.
CREATE TABLE backup_litter (
    id      TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    wake    BIGINT NOT NULL,
    doomed  BOOLEAN NOT NULL DEFAULT FALSE,
    data    TEXT NOT NULL
);
