// Package store keeps clusters, operations, events and secrets in a home's database.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

var errUnwritten = errors.New("store: not written yet")

// Options configure a store. Only Home is required.
type Options struct {
	Home string
	Now  func() time.Time
}

// A Store is one home's database. It is safe for concurrent use. Its errors are *api.Error.
type Store struct{ Reader }

// Open writes nothing to a home that has no database: reads find it empty, and the first write
// (or Prepare) creates it. It refuses a damaged, lost or newer database.
func Open(ctx context.Context, options Options) (*Store, error) { return nil, errUnwritten }

// Close comes after the queue's.
func (s *Store) Close() error { return nil }

// Prepare creates the home, its database and its key if they are new. Call it before SecretRef
// when the result is to be stored.
func (s *Store) Prepare(ctx context.Context) error { return errUnwritten }

// Installation returns the home's random ID. It creates the home, so reading commands avoid it.
func (s *Store) Installation(ctx context.Context) (string, error) { return "", errUnwritten }

// NewID returns a short random ID, in lower-case letters and digits, for a cluster, operation or backup.
func NewID() string { return "" }

// Update runs change in one transaction. It must do no slow I/O and call no writing method of Store.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error { return errUnwritten }

// A Reader never waits for a writer. Each operation that it returns has Interrupted set truly.
type Reader struct{}

// Record fails with api.CodeNotFound if there is no such cluster.
func (r Reader) Record(ctx context.Context, name string) (model.Record, error) {
	return model.Record{}, errUnwritten
}

// Records returns, by name, those of the named clusters that exist.
func (r Reader) Records(ctx context.Context, names []string) (map[string]model.Record, error) {
	return nil, errUnwritten
}

// AllRecords lists every cluster by name.
func (r Reader) AllRecords(ctx context.Context) ([]model.Record, error) { return nil, errUnwritten }

// Owned lists a manifest's clusters by name.
func (r Reader) Owned(ctx context.Context, manifest string) ([]model.Record, error) {
	return nil, errUnwritten
}

// Operation fails with api.CodeNotFound if there is none.
func (r Reader) Operation(ctx context.Context, id string) (model.Operation, error) {
	return model.Operation{}, errUnwritten
}

// Operations lists those of a cluster name, or of all if it is empty, newest first. A limit of zero means all.
func (r Reader) Operations(ctx context.Context, cluster string, limit int) ([]model.Operation, error) {
	return nil, errUnwritten
}

// Revisions lists a cluster's, newest first, without their Changes.
func (r Reader) Revisions(ctx context.Context, clusterID string) ([]api.Revision, error) {
	return nil, errUnwritten
}

// Published lists each set of nodes that clients were given.
func (r Reader) Published(ctx context.Context, clusterID string) ([][]string, error) {
	return nil, errUnwritten
}

// Pins returns a cluster's pins by key.
func (r Reader) Pins(ctx context.Context, clusterID string) (map[string]string, error) {
	return nil, errUnwritten
}

// A Backup is an api.Backup with what a restore into a new cluster needs.
type Backup struct {
	api.Backup
	Manifest  string                  `json:"manifest,omitempty"`
	Providers map[string]api.Provider `json:"providers,omitempty"`
	// Spec is nil for a file imported under a name that no cluster had.
	Spec *api.Spec `json:"spec,omitempty"`
}

// Backup fails with api.CodeNotFound if there is none.
func (r Reader) Backup(ctx context.Context, id string) (Backup, error) { return Backup{}, errUnwritten }

// Backups lists those of a cluster name, or of all if it is empty, newest first.
func (r Reader) Backups(ctx context.Context, cluster string) ([]Backup, error) {
	return nil, errUnwritten
}

// AddBackup records a backup whose file is complete.
func (s *Store) AddBackup(ctx context.Context, backup Backup) error { return errUnwritten }

// DeleteBackup forgets a backup. The caller removes its file.
func (s *Store) DeleteBackup(ctx context.Context, id string) error { return errUnwritten }

// Events answers a query, and honours its Wait.
func (s *Store) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	return nil, errUnwritten
}

// Publish notes a set of nodes. It gives up soon if another process is writing; the caller may ignore its error.
func (s *Store) Publish(ctx context.Context, clusterID string, nodes []string) error {
	return errUnwritten
}

// Pin stores value unless the key has one, and returns the one that holds.
func (s *Store) Pin(ctx context.Context, clusterID, key, value string) (string, error) {
	return "", errUnwritten
}

// CheckKey fails if the database has secrets and the key file is missing or is not theirs.
func (s *Store) CheckKey(ctx context.Context) error { return errUnwritten }

// SecretRef returns the name under which PutSecret stores a value. It writes nothing.
func (s *Store) SecretRef(ctx context.Context, value []byte) (string, error) { return "", errUnwritten }

// Secret returns a user's secret by its ref.
func (s *Store) Secret(ctx context.Context, ref string) ([]byte, error) { return nil, errUnwritten }

// ClusterSecret returns a stored cluster's own secret. If there is none it stores what create
// returns, and all callers get the same value. With a nil create it fails with api.CodeNotFound.
func (s *Store) ClusterSecret(ctx context.Context, clusterID, name string, create func() ([]byte, error)) ([]byte, error) {
	return nil, errUnwritten
}

// A Tx is a transaction. Its reads see its writes.
type Tx struct{ Reader }

// Save stores a record, whose Cluster.ID must be set, from outside its operation's owner. If that
// ends or pauses the operation, the owner is fenced.
func (t *Tx) Save(ctx context.Context, record model.Record, events []api.Event) error {
	return errUnwritten
}

// AddEvents stores events, setting their IDs, and their times if those are zero.
func (t *Tx) AddEvents(ctx context.Context, events []api.Event) error { return errUnwritten }

// Forget drops a cluster at once, and cancels its unfinished operation.
func (t *Tx) Forget(ctx context.Context, clusterID string) error { return errUnwritten }

// PutSecret stores a user's secret and returns its ref. It is kept only if a record saved in the
// same transaction, or before, refers to it.
func (t *Tx) PutSecret(ctx context.Context, value []byte) (string, error) { return "", errUnwritten }

// Pin is Store.Pin for a cluster that has been saved.
func (t *Tx) Pin(ctx context.Context, clusterID, key, value string) (string, error) {
	return "", errUnwritten
}

// A Journal is a loop.Journal for one claimed operation.
type Journal struct{}

// Load implements loop.Journal.
func (j *Journal) Load(ctx context.Context) (model.Record, error) {
	return model.Record{}, errUnwritten
}

// Save implements loop.Journal.
func (j *Journal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	return errUnwritten
}

// Check cheaply fails as a Save with the serial would.
func (j *Journal) Check(ctx context.Context, serial int64) error { return errUnwritten }
