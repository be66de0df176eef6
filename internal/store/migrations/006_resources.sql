-- +goose Up
-- What lists need of a cluster, so that they read no record but those that they show.
CREATE TABLE summary (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    project    TEXT NOT NULL,
    manifest   TEXT NOT NULL,
    state      TEXT NOT NULL,
    facets     TEXT NOT NULL,
    paused     BOOLEAN NOT NULL DEFAULT FALSE,
    failed     BIGINT NOT NULL DEFAULT 0, -- when; zero if there is no failure
    failure    TEXT
);
CREATE INDEX summary_manifest ON summary (project, manifest, failed);

-- A facet is the digest of one thing by which clusters are found, such as a label with its value.
CREATE TABLE facet (
    project    TEXT NOT NULL,
    digest     TEXT NOT NULL,
    name       TEXT NOT NULL,
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    PRIMARY KEY (project, digest, name)
);
CREATE INDEX facet_cluster ON facet (cluster_id);

-- Clusters from before summaries. The first list makes theirs.
CREATE TABLE unsummarized (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE
);
INSERT INTO unsummarized SELECT id FROM cluster;

CREATE INDEX operation_page ON operation (project, seq);

-- The answers to changes that came with an idempotency key.
CREATE TABLE receipt (
    project TEXT NOT NULL,
    name    TEXT NOT NULL, -- a digest of the caller and the key
    request TEXT NOT NULL, -- a keyed digest
    expires BIGINT NOT NULL,
    data    TEXT NOT NULL,
    PRIMARY KEY (project, name)
);
CREATE INDEX receipt_expires ON receipt (expires);
