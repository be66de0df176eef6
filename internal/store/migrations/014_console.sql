-- +goose Up
-- The name is a digest of the browser's cookie, and the data is encrypted under that cookie.
CREATE TABLE session (
    name    TEXT PRIMARY KEY,
    expires BIGINT NOT NULL,
    data    BLOB NOT NULL
);
CREATE INDEX session_expires ON session (expires);

-- How each cluster was last counted. A row outlives its cluster until the next count.
CREATE TABLE census (
    cluster_id TEXT PRIMARY KEY,
    project    TEXT NOT NULL,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    package    TEXT NOT NULL,
    version    TEXT NOT NULL,
    shape      TEXT NOT NULL,    -- its health, or stopped
    concern    INTEGER NOT NULL, -- from 1 for the gravest; zero for none
    busy       INTEGER NOT NULL,
    words      TEXT NOT NULL
);
CREATE INDEX census_name ON census (project, name);
CREATE INDEX census_concern ON census (project, concern, name) WHERE concern > 0;

-- The sums of those rows, by the JSON of what they have in common.
CREATE TABLE headcount (
    project TEXT NOT NULL,
    alike   TEXT NOT NULL,
    total   BIGINT NOT NULL,
    PRIMARY KEY (project, alike)
);

-- Clusters that have changed since they were counted. The next overview counts them.
CREATE TABLE uncounted (
    cluster_id TEXT PRIMARY KEY
);
INSERT INTO uncounted SELECT id FROM cluster;
