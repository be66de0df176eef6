// Package store keeps clusters, operations, events and secrets in a database: the home's own
// SQLite, or PostgreSQL.
//
// Names are those of the project that the context carries.
//
// Many processes may use one database at once. The SQL is common to both kinds, but for what
// postgres.go translates; it counts on writers taking turns.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Options configure a store. Only Home is required.
type Options struct {
	Home string
	// Database, if set, is the URL of a PostgreSQL database. The home then holds only the key and files.
	Database string
	Now      func() time.Time
	// Settings renders, by node, those to keep with the revision of a cluster's target.
	Settings func(*model.Cluster) map[string]string

	// answerLimit, if set, takes the constant's place.
	answerLimit time.Duration
}

// A Store is one home's database. It is safe for concurrent use. Failures of the home and the
// database are *api.Error.
type Store struct {
	Reader
	home            home
	now             func() time.Time
	settings        func(*model.Cluster) map[string]string
	readers, writer *sql.DB
	// postgres is nil on SQLite.
	postgres *postgres
	// life ends with Close.
	life context.Context
	stop context.CancelFunc
	// serves is set while this process is a server.
	serves atomic.Bool
	// housed is set once the home is known to exist beside PostgreSQL.
	housed atomic.Bool
	// ready is set once the database is known to exist with the present schema.
	ready atomic.Bool
	// nextKey is the key that this process would create, so that refs can be had before it exists.
	nextKey func() []byte
	// nextID is the installation ID that this process would give a new home.
	nextID     string
	keptEvents int64
	// untilPruning counts down the events that may be added before old ones are removed.
	untilPruning atomic.Int64
	copier       copier
	news         news

	// turn is full while a group is open, and handOver passes that to the next update in line.
	turn     chan struct{}
	handOver chan *group
	depot    depot
}

// Open writes nothing to a home that has no database: reads find it empty, and the first write
// (or Prepare) creates it. It refuses a damaged, lost or newer database.
func Open(ctx context.Context, options Options) (*Store, error) {
	if options.Home == "" {
		return nil, api.Errorf(api.CodeInvalid, "no folder was given for Drover's state").WithRemedy("Set DROVER_HOME.")
	}
	dir, err := filepath.Abs(options.Home)
	if err != nil {
		return nil, home(options.Home).explain(err)
	}
	s := &Store{
		home:       home(dir),
		now:        options.Now,
		settings:   options.Settings,
		nextKey:    sync.OnceValue(randomKey),
		nextID:     NewID(),
		keptEvents: keptEvents,
		turn:       make(chan struct{}, 1),
		handOver:   make(chan *group),
	}
	if s.now == nil {
		s.now = time.Now
	}
	s.Reader = Reader{store: s}
	s.copier.closing = make(chan struct{})
	if options.Database != "" {
		err = s.openPostgres(options.Database, cmp.Or(options.answerLimit, answerLimit))
	} else {
		s.readers, s.writer = openPools(s.home.path(databaseFile))
	}
	if err != nil {
		return nil, err
	}
	s.life, s.stop = context.WithCancel(context.Background())
	if _, err := s.attach(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close comes after the queue's. It finishes the last good copy if one is due.
func (s *Store) Close() error {
	s.stop()
	s.copier.close()
	s.news.listening.Do(func() {})
	s.news.listener.Wait()
	if s.postgres != nil {
		// Saying goodbye fails if the server is gone, which loses nothing.
		_ = errors.Join(s.postgres.heart.Close(), s.readers.Close(), s.writer.Close())
		return nil
	}
	// The last connection folds the log into the database, which only a writer can do.
	return s.home.explain(errors.Join(s.readers.Close(), s.writer.Close()))
}

// Prepare creates the home, its database and its key if they are new. Call it before SecretRef
// when the result is to be stored. It does not fail for a lost key: see CheckKey.
func (s *Store) Prepare(ctx context.Context) error {
	if err := s.ensure(ctx); err != nil {
		return err
	}
	if s.home.has(keyFile) {
		return nil
	}
	return s.Update(ctx, func(tx *Tx) error {
		if used, err := tx.keyInUse(ctx); err != nil || used != "" {
			return err
		}
		_, err := tx.writingKey(ctx)
		return err
	})
}

// Installation returns the home's random ID. It writes nothing: for a home that does not exist
// yet, it is the ID that this process would give it.
func (s *Store) Installation(ctx context.Context) (string, error) {
	if exists, err := s.attach(ctx); err != nil || !exists {
		return s.nextID, err
	}
	id, found, err := first(ctx, s.Reader, scanValue[string], `SELECT value FROM setting WHERE name = 'installation'`)
	if err == nil && !found {
		err = s.damaged("it has no installation ID")
	}
	return id, err
}

// NewID returns a short random ID, in lower-case letters and digits, for a cluster, operation or backup.
func NewID() string {
	const length = 10 // 50 bits
	return strings.ToLower(rand.Text()[:length])
}

// DB returns the writing connections, for the queue's own tables.
func (s *Store) DB() *sql.DB { return s.writer }

// ReadDB is DB for queries that need not wait for a writer.
func (s *Store) ReadDB() *sql.DB { return s.readers }

// Explain turns an error from DB into one that names the cause and the way out.
func (s *Store) Explain(err error) error {
	if s.postgres != nil {
		return s.postgres.explain(err)
	}
	return s.home.explainSQL(err)
}

// attach reports whether the database exists, and brings its schema up to date if it does.
func (s *Store) attach(ctx context.Context) (bool, error) {
	if s.ready.Load() {
		return true, nil
	}
	if s.postgres != nil {
		return s.attachPostgres(ctx, false)
	}
	if exists, err := s.home.hasDatabase(); err != nil || !exists {
		return false, err
	}
	if err := s.upgrade(ctx); err != nil {
		return false, s.home.explain(err)
	}
	s.ready.Store(true)
	return true, nil
}

func (s *Store) ensure(ctx context.Context) error {
	if s.postgres != nil {
		return s.ensurePostgres(ctx)
	}
	if exists, err := s.attach(ctx); err != nil || exists {
		return err
	}
	if err := s.home.create(ctx, s.nextID); err != nil {
		return s.home.explain(err)
	}
	_, err := s.attach(ctx)
	return err
}
