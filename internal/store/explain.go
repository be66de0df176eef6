package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// explain gives a failure of the home's files or database its cause and its way out.
func (h home) explain(err error) error {
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	switch {
	case !isPath && !isLink:
		return h.explainSQL(err)
	case disk.Full(err):
		return h.full()
	default:
		return h.unusable(err)
	}
}

// explainSQL leaves alone any error that is not SQLite's.
func (h home) explainSQL(err error) error {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return h.damaged(err.Error())
	case sqlite3.SQLITE_FULL:
		return h.full()
	case sqlite3.SQLITE_BUSY:
		return h.busy()
	case sqlite3.SQLITE_IOERR:
		if h.nearlyFull() {
			return h.full()
		}
		return api.Errorf(api.CodeFailed, "the disk failed to read or write %s: %v", h.path(databaseFile), err).
			WithRemedy("Running clusters are not affected. Check the disk, its quota and the system's log, then run the command again.")
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM:
		if h.nearlyFull() {
			return h.full()
		}
		return h.unusable(err)
	default:
		return err
	}
}

// nearlyFull helps where SQLite reports a lack of space as some other failure.
func (h home) nearlyFull() bool {
	const little = 64 << 10
	var disk syscall.Statfs_t
	return syscall.Statfs(string(h), &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < little
}

func (h home) full() error {
	return api.Errorf(api.CodeUnavailable, "the disk that holds %s is full", h).
		WithRemedy("Nothing that was stored is lost. Free some space there, then run the command again.")
}

func (h home) busy() error {
	return api.Errorf(api.CodeUnavailable, "another process is keeping the database in %s locked", h).
		WithRemedy("If a drover command was suspended with Ctrl-Z, resume it or end it. Then run this one again.")
}

func (h home) unusable(cause error) error {
	return api.Errorf(api.CodeFailed, "cannot use %s for Drover's state: %v", h, cause).
		WithRemedy("It must be a folder that this user can write, as must the files in it. Mend that, or set DROVER_HOME to another.")
}

func (h home) damaged(how string) error {
	return api.Errorf(api.CodeFailed, "the database %s is damaged: %s", h.path(databaseFile), how).WithRemedy("%s", h.recovery())
}

func (h home) lost(trace string) error {
	if h.has(identityFile) && !h.has(copyFile) {
		return api.Errorf(api.CodeFailed, "the home %s has been used with PostgreSQL, and has no database of its own", h).
			WithRemedy("Set DROVER_DATABASE as it was set then, or DROVER_SERVER. To start afresh instead, set DROVER_HOME to a new folder.")
	}
	return api.Errorf(api.CodeFailed, "the database %s is missing, but %s shows that there was one", h.path(databaseFile), h.path(trace)).
		WithRemedy("%s", h.recovery())
}

func (h home) recovery() string {
	source, otherwise := "your own copy of it", "With a backup, use drover admin restore; with only the key, drover admin rebuild. "
	if info, err := os.Stat(h.path(copyFile)); err == nil {
		source, otherwise = fmt.Sprintf("%s (from %s)", h.path(copyFile), info.ModTime().Format(time.DateTime)), ""
	}
	return fmt.Sprintf("Clusters keep running, their data is safe, and Drover will not overwrite the database. "+
		"End other drover commands, move any %s* to another folder, and copy %s to %s. "+
		"%sTo start afresh instead, set DROVER_HOME to a new folder.", h.path(databaseFile), source, h.path(databaseFile), otherwise)
}

func (s *Store) damaged(how string) error {
	if s.postgres == nil {
		return s.home.damaged(how)
	}
	return api.Errorf(api.CodeFailed, "the database %s is damaged: %s", s.postgres, how).
		WithRemedy("Clusters keep running, and their data is safe. Restore a backup of the database with drover admin restore.")
}

func (h home) badKey(how string) error {
	return api.Errorf(api.CodeFailed, "the key file %s %s, so the secrets in the database cannot be read", h.path(keyFile), how).
		WithRemedy("Clusters keep running and nothing was changed. Put this home's own key file back; on PostgreSQL, every replica needs a copy of the same one. " +
			"Drover makes no new key while it holds secrets.")
}

func noCluster(name string) error {
	return api.Errorf(api.CodeNotFound, "there is no cluster named %q", name).WithRemedy("drover status lists the clusters.")
}

func clusterGone() error {
	return api.Errorf(api.CodeNotFound, "the cluster has been removed")
}
