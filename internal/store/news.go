package store

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	newsChannel = "drover"
	// listenRest follows a failure to listen.
	listenRest = 250 * time.Millisecond
)

// effects are what others want to know of a commit.
type effects struct {
	// addedEvents counts them.
	addedEvents int64
	// workChanged is set if an operation was given, taken, ended or retargeted from outside its owner.
	workChanged bool
	copyDue     bool
}

func (e *effects) add(other effects) {
	e.addedEvents += other.addedEvents
	e.workChanged = e.workChanged || other.workChanged
	e.copyDue = e.copyDue || other.copyDue
}

// A bell wakes all who wait for it. The zero value is ready.
type bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// next returns a channel that the next ring closes.
func (b *bell) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// news wakes this process's waiters. It is only ever a short cut: they also poll.
type news struct {
	events, work bell
	listening    sync.Once
	listener     sync.WaitGroup
}

// NextWork returns a channel that closes when another process may have changed who runs what, or
// a target. Only PostgreSQL tells of that.
func (s *Store) NextWork() <-chan struct{} {
	s.listen()
	return s.news.work.next()
}

func (s *Store) announce(done effects) {
	if done.addedEvents > 0 {
		s.news.events.ring()
	}
	if done.copyDue && s.postgres == nil {
		s.copier.request(s.refreshCopy)
	}
}

// notify tells other processes of the group's effects, once it commits.
func (s *Store) notify(g *group) error {
	if s.postgres == nil || g.effects.addedEvents == 0 && !g.effects.workChanged {
		return nil
	}
	message := s.nextID
	if g.effects.addedEvents > 0 {
		message += " events"
	}
	if g.effects.workChanged {
		message += " work"
	}
	_, err := g.sql.Exec(`SELECT pg_notify('`+newsChannel+`', $1)`, message)
	return err
}

// listen starts, the first time, to hear what other processes notify.
func (s *Store) listen() {
	if s.postgres == nil {
		return
	}
	s.news.listening.Do(func() {
		s.news.listener.Go(func() {
			for s.life.Err() == nil {
				s.hear(s.life)
				select {
				case <-time.After(listenRest):
				case <-s.life.Done():
				}
			}
		})
	})
}

// hear returns when its connection fails.
func (s *Store) hear(ctx context.Context) {
	conn, err := pgx.ConnectConfig(ctx, s.postgres.limited(0))
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `LISTEN `+newsChannel)
	// Anything may have happened while nobody listened.
	for message := " events work"; err == nil; {
		if sender, kinds, _ := strings.Cut(message, " "); sender != s.nextID {
			if strings.Contains(kinds, "events") {
				s.news.events.ring()
			}
			if strings.Contains(kinds, "work") {
				s.news.work.ring()
			}
		}
		notification, failure := conn.WaitForNotification(ctx)
		if err = failure; err == nil {
			message = notification.Payload
		}
	}
}
