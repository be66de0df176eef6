package store

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

const (
	// keptEvents is how many of the newest events a home keeps.
	keptEvents = 200_000
	// eventPoll is how soon another process's events are seen. This one's are seen at once.
	eventPoll = 50 * time.Millisecond
)

// Events answers a query, and honours its Wait. A Limit of zero means all.
func (s *Store) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	deadline := time.Now().Add(query.Wait)
	for {
		committed := s.nextCommit()
		began := time.Now()
		events, err := s.events(ctx, query)
		left := time.Until(deadline)
		if err != nil || len(events) > 0 || left <= 0 {
			return events, err
		}
		select {
		case <-committed:
		case <-time.After(min(left, max(eventPoll, 4*time.Since(began)))):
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
	for _, event := range events {
		if event.Time.IsZero() {
			event.Time = t.store.now()
		}
		id, _, err := first(ctx, t.Reader, scanValue[int64],
			`INSERT INTO event (project, cluster, operation, data) VALUES ($1, $2, $3, $4) RETURNING id`,
			caller.Project(ctx), event.Cluster, event.Operation, toJSON(event))
		if err != nil {
			return err
		}
		t.lastEvent = id
	}
	return nil
}

func (t *Tx) pruneEvents(ctx context.Context) error {
	if t.lastEvent <= t.store.keptEvents {
		return nil
	}
	return t.exec(ctx, `DELETE FROM event WHERE id <= $1`, t.lastEvent-t.store.keptEvents)
}
