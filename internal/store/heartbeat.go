package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

const (
	// LeaseSpan is how long a lease on PostgreSQL outlasts its last heartbeat.
	LeaseSpan = 3 * time.Second
	beatEvery = 500 * time.Millisecond
	// beatPatience is the longest gap between heartbeats that does not count as trouble.
	beatPatience = 2 * time.Second

	// databaseNow is the clock of leases, in Unix milliseconds. No process's own is trusted for it.
	databaseNow = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`
)

// A Term is a stretch of time through which a lease was held without a break. Whatever was claimed
// in one must be claimed again in the next, since others may have taken it in between.
type Term struct {
	ctx context.Context
	end context.CancelFunc

	mu sync.Mutex
	// renewed is when the last heartbeat that arrived was sent, or zero if the term cannot lapse.
	renewed time.Time
	timer   *time.Timer
}

func newTerm() *Term {
	term := &Term{}
	term.ctx, term.end = context.WithCancel(context.Background())
	return term
}

// Context ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

// Held reads the clocks, so it is right even in a process that has only just been woken.
func (t *Term) Held() bool { return t.extend(time.Time{}) }

// extend counts the term from a later heartbeat, unless it has lapsed.
func (t *Term) extend(sent time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The monotonic clock stands still while a computer sleeps, and the other can be set back.
	if !t.renewed.IsZero() && max(time.Since(t.renewed), time.Since(t.renewed.Round(0))) >= LeaseSpan {
		t.end()
	}
	if t.ctx.Err() != nil {
		return false
	}
	if !sent.IsZero() {
		if t.timer != nil {
			t.timer.Stop()
		}
		t.renewed, t.timer = sent, time.AfterFunc(LeaseSpan-time.Since(sent), t.end)
	}
	return true
}

// beat renews a lease until ctx ends.
func (l *Lease) beat(ctx context.Context) {
	for rest := beatEvery; ; {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		if rest = beatEvery; l.renew(ctx) != nil {
			rest = listenRest
		}
	}
}

func (l *Lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	s, sent, found := l.store, time.Now(), versions{}
	err := s.postgres.heart.QueryRowContext(ctx, `INSERT INTO replica VALUES ($1, $2, $3, `+databaseNow+` + $4)
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires RETURNING `+bothVersions,
		l.ID, l.serves.Load(), l.home, LeaseSpan.Milliseconds()).Scan(&found.schema, &found.river)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.outdated = s.refuseNewer(found)
		err = l.outdated
	}
	if err != nil {
		l.steadySince = time.Time{}
		if errors.Is(err, context.DeadlineExceeded) {
			s.postgres.lines.cut()
			err = sql.ErrConnDone
		}
		return s.Explain(err)
	}
	if l.steadySince.IsZero() || time.Since(l.lastBeat) > beatPatience {
		l.steadySince = time.Now()
	}
	l.lastBeat = sent
	if !l.term.extend(sent) {
		l.term = newTerm()
		l.term.extend(sent)
	}
	return nil
}

// Term returns the present one, or the last if the lease has lapsed.
func (l *Lease) Term() *Term {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term
}

// MayJudge reports whether this process has been in touch with the database for so long that any
// other living one would have renewed its lease. Until then an expired lease proves nothing: after
// an outage of the database, all have expired.
func (l *Lease) MayJudge() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file != nil || !l.steadySince.IsZero() && time.Since(l.steadySince) >= LeaseSpan && time.Since(l.lastBeat) <= beatPatience
}

// Outdated fails once a newer Drover has migrated the database. On SQLite, where no heartbeat
// would find that out, it looks, and ends the term if so.
func (l *Lease) Outdated() error {
	var err error
	if l.file != nil {
		_, err = l.store.readVersions(l.store.life, l.store.readers)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if IsNewer(err) {
		l.outdated = err
		l.term.end()
	}
	return l.outdated
}
