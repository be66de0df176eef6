-- +goose Up
-- The keys that were accepted on first use. They outlive clusters.
CREATE TABLE host_key (
    project TEXT NOT NULL DEFAULT 'default',
    host    TEXT NOT NULL,
    data    TEXT NOT NULL,
    PRIMARY KEY (project, host)
);
