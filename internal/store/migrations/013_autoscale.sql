-- +goose Up
-- The autoscaler's memory of each cluster that has a pool with bounds.
CREATE TABLE scaling (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    data       TEXT NOT NULL
);

CREATE TABLE scaling_tally (
    project TEXT NOT NULL,
    action  TEXT NOT NULL,
    result  TEXT NOT NULL,
    total   BIGINT NOT NULL,
    PRIMARY KEY (project, action, result)
);
