-- +goose Up
-- What is counted and metered of each cluster, kept in step with its record.
CREATE TABLE standing (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    state      TEXT NOT NULL,
    scraped    BOOLEAN NOT NULL,
    nodes      INTEGER NOT NULL,
    stopped    BOOLEAN NOT NULL,
    since      BIGINT NOT NULL -- when nodes or stopped last changed
);

-- The spans before that. They outlive their cluster.
CREATE TABLE usage_span (
    project    TEXT NOT NULL,
    cluster_id TEXT NOT NULL,
    cluster    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    nodes      INTEGER NOT NULL,
    stopped    BOOLEAN NOT NULL,
    began      BIGINT NOT NULL,
    ended      BIGINT NOT NULL
);
CREATE INDEX usage_span_ended ON usage_span (ended);

CREATE TABLE operation_tally (
    project TEXT NOT NULL,
    type    TEXT NOT NULL,
    result  TEXT NOT NULL,
    code    TEXT NOT NULL,
    total   BIGINT NOT NULL,
    took    BIGINT NOT NULL,
    PRIMARY KEY (project, type, result, code)
);
