-- +goose Up
-- What was last observed of a cluster. A row is written only when that changes.
CREATE TABLE health (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    health     TEXT NOT NULL,
    drifted    BOOLEAN NOT NULL,
    expires    BIGINT NOT NULL, -- the first certificate; zero if unknown
    data       TEXT NOT NULL
);

-- The same by node, for counting.
CREATE TABLE node_health (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    node       TEXT NOT NULL,
    project    TEXT NOT NULL,
    provider   TEXT NOT NULL,
    zone       TEXT NOT NULL,
    balancer   BOOLEAN NOT NULL,
    state      TEXT NOT NULL,
    PRIMARY KEY (cluster_id, node)
);

CREATE TABLE hold (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    data       TEXT NOT NULL
);

CREATE TABLE upkeep (
    cluster_id TEXT PRIMARY KEY REFERENCES cluster ON DELETE CASCADE,
    state      TEXT NOT NULL,
    data       TEXT NOT NULL
);

-- The last day's repairs and upkeep, for the limits on their rate. They outlive their cluster.
CREATE TABLE intervention (
    seq        INTEGER PRIMARY KEY,
    cluster_id TEXT NOT NULL,
    node       TEXT NOT NULL,
    verb       TEXT NOT NULL,
    task       TEXT NOT NULL, -- empty for a repair
    began      BIGINT NOT NULL
);
CREATE INDEX intervention_cluster ON intervention (cluster_id, began);
CREATE INDEX intervention_began ON intervention (began);
