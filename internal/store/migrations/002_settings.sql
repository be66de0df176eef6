-- +goose Up
CREATE TABLE revision_settings (
    cluster_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    data       TEXT NOT NULL,
    PRIMARY KEY (cluster_id, number)
);
