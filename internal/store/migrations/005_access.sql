-- +goose Up
CREATE TABLE project (
    name TEXT PRIMARY KEY,
    data TEXT NOT NULL
);
INSERT INTO project VALUES ('default', '{"name":"default"}');

-- The hash is the SHA-256 of the secret, which is stored nowhere. An empty project means all.
CREATE TABLE token (
    id      TEXT PRIMARY KEY,
    hash    TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    created BIGINT NOT NULL,
    data    TEXT NOT NULL
);

-- Entries outlive their project.
CREATE TABLE audit (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    created BIGINT NOT NULL,
    project TEXT NOT NULL,
    who     TEXT NOT NULL,
    data    TEXT NOT NULL
);
CREATE INDEX audit_project ON audit (project, id);
CREATE INDEX audit_created ON audit (created);
