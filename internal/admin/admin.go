// Package admin does what needs Drover's key or a database at rest, and so cannot go through a server.
package admin

import (
	"cmp"
	"context"
	"io"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// A Home is the folder with the key, and the URL of its database if that is PostgreSQL.
type Home struct{ Folder, Database string }

func (h Home) options() store.Options { return store.Options{Home: h.Folder, Database: h.Database} }

func (h Home) use(ctx context.Context, work func(*store.Store) error) error {
	db, err := store.Open(ctx, h.options())
	if err != nil {
		return err
	}
	if err = db.CheckNotMoved(ctx); err == nil {
		err = work(db)
	}
	return cmp.Or(err, db.Close())
}

// BackUpWithKey writes a snapshot that holds the key to its own secrets.
func (h Home) BackUpWithKey(ctx context.Context, to io.Writer) error {
	return h.use(ctx, func(db *store.Store) error { return db.Dump(ctx, to, true) })
}

// Restore is store.Restore.
func (h Home) Restore(ctx context.Context, from io.Reader, key []byte, force bool, confirm func(api.Snapshot) error) (api.Snapshot, string, error) {
	return store.Restore(ctx, h.options(), store.Restoration{From: from, Key: key, Force: force, Confirm: confirm})
}

// Rebuild is store.Rebuild.
func (h Home) Rebuild(ctx context.Context, installation string, force bool, confirm func(api.Snapshot) error) (string, error) {
	return store.Rebuild(ctx, h.options(), installation, force, confirm)
}

// Move moves the home's own database into PostgreSQL.
func (h Home) Move(ctx context.Context) (api.Snapshot, error) {
	if h.Database == "" {
		return api.Snapshot{}, api.Errorf(api.CodeInvalid, "there is nowhere to move to").
			WithRemedy("Set DROVER_DATABASE to the postgres:// URL of an empty database.")
	}
	return store.Move(ctx, h.options())
}

// RotateKey is store.Store.RotateKey.
func (h Home) RotateKey(ctx context.Context, key []byte) (rotation api.Rotation, err error) {
	err = h.use(ctx, func(db *store.Store) (err error) {
		rotation, err = db.RotateKey(ctx, key)
		return err
	})
	return rotation, err
}
