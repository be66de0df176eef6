-- +goose Up
-- A row that is not declared stays while the consumer's members may still use the link.
CREATE TABLE link (
    consumer_id TEXT NOT NULL REFERENCES cluster ON DELETE CASCADE,
    project     TEXT NOT NULL,
    producer    TEXT NOT NULL,
    declared    BOOLEAN NOT NULL,
    PRIMARY KEY (consumer_id, producer)
);
CREATE INDEX link_producer ON link (project, producer);

-- The archive of a package, by the digest of its files.
CREATE TABLE package_content (
    digest TEXT PRIMARY KEY,
    data   BLOB NOT NULL
);

-- A holder is the ID of a cluster or of a backup, or an entry of the catalogue.
CREATE TABLE package_use (
    holder  TEXT NOT NULL,
    digest  TEXT NOT NULL,
    project TEXT NOT NULL,
    PRIMARY KEY (holder, digest)
);
CREATE INDEX package_use_digest ON package_use (digest, project);

-- A removed entry stays, so that its version never means other content.
CREATE TABLE catalogue (
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    version TEXT NOT NULL,
    digest  TEXT NOT NULL,
    removed BOOLEAN NOT NULL DEFAULT FALSE,
    data    TEXT NOT NULL,
    PRIMARY KEY (project, name, version)
);
