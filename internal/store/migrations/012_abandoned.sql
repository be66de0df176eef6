-- +goose Up
-- Clusters that were forgotten on purpose while they had something in a cloud, which is no orphan.
CREATE TABLE abandoned (
    cluster_id TEXT PRIMARY KEY,
    project    TEXT NOT NULL,
    name       TEXT NOT NULL
);
