package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

const (
	// keptEvents is how many of the newest events a home keeps.
	keptEvents = 200_000
	// eventPoll is how soon another process's events are seen on SQLite. This one's are seen at once.
	eventPoll = 50 * time.Millisecond
	// toldEventPoll is for PostgreSQL, which tells of them unless the listener has lost its connection.
	toldEventPoll = time.Second
)

// Events answers a query, and honours its Wait. A Limit of zero means all.
func (s *Store) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	deadline := time.Now().Add(query.Wait)
	poll := eventPoll
	if s.postgres != nil && query.Wait > 0 {
		poll = toldEventPoll
		s.listen()
	}
	for {
		committed := s.news.events.next()
		began := time.Now()
		events, err := s.events(ctx, query)
		left := time.Until(deadline)
		if err != nil || len(events) > 0 || left <= 0 {
			return events, err
		}
		select {
		case <-committed:
		case <-time.After(min(left, max(poll, 4*time.Since(began)))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r Reader) events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	text := `SELECT id, data FROM event WHERE project = $1 AND id > $2`
	args := []any{caller.Project(ctx), query.After, orAll(query.Limit)}
	if query.Cluster != "" {
		args = append(args, query.Cluster)
		text += ` AND cluster = $` + strconv.Itoa(len(args))
	}
	if len(query.Operations) > 0 {
		args = append(args, toJSON(query.Operations))
		text += ` AND operation` + inList(len(args))
	}
	text += ` ORDER BY id`
	if query.Latest {
		text += ` DESC`
	}
	events, err := list(ctx, r, scanEvent, text+` LIMIT $3`, args...)
	if query.Latest {
		slices.Reverse(events)
	}
	return events, err
}

func scanEvent(rows *sql.Rows) (event api.Event, err error) {
	var id int64
	err = rows.Scan(&id, fromJSON(&event))
	event.ID = id
	return event, err
}

// AddEvents stores events under new IDs, with the present time if they have none.
func (t *Tx) AddEvents(ctx context.Context, events []api.Event) error {
	// Each size is a statement of its own to prepare.
	const perStatement = 8
	for batch := range slices.Chunk(events, perStatement) {
		args, rows := []any{caller.Project(ctx)}, make([]string, len(batch))
		for i, event := range batch {
			if event.Time.IsZero() {
				event.Time = t.store.now()
			}
			args = append(args, event.Cluster, event.Operation, toJSON(event))
			rows[i] = fmt.Sprintf(`($1, $%d, $%d, $%d)`, len(args)-2, len(args)-1, len(args))
		}
		if err := t.exec(ctx, `INSERT INTO event (project, cluster, operation, data) VALUES `+strings.Join(rows, ", "), args...); err != nil {
			return err
		}
	}
	t.addedEvents += int64(len(events))
	return nil
}

// pruneEvents lets a few too many gather, so that most transactions are spared the statement.
func (t *Tx) pruneEvents(ctx context.Context) error {
	s := t.store
	if t.addedEvents == 0 || s.untilPruning.Add(-t.addedEvents) >= 0 {
		return nil
	}
	s.untilPruning.Store(s.keptEvents / 1000)
	return t.exec(ctx, `DELETE FROM event WHERE id <= (SELECT max(id) FROM event) - $1`, s.keptEvents)
}
