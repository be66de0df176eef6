package queue

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// repeatAfter is how long River is kept from saying the same again, as it would each second of an outage.
const repeatAfter = time.Minute

// A riverLog passes on River's warnings and errors, and keeps its routine out of the log.
type riverLog struct {
	slog.Handler
	// said holds, by message, the time when it was last passed on.
	said *sync.Map
}

func riverLogger(to *slog.Logger) *slog.Logger { return slog.New(riverLog{to.Handler(), &sync.Map{}}) }

func (l riverLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && l.Handler.Enabled(ctx, level)
}

func (l riverLog) Handle(ctx context.Context, record slog.Record) error {
	// Others sweep the queue's row while its lease has lapsed. Jobs are fetched without it.
	if strings.HasSuffix(record.Message, "Error fetching queue settings") {
		return nil
	}
	if last, known := l.said.Load(record.Message); known && record.Time.Sub(last.(time.Time)) < repeatAfter {
		return nil
	}
	l.said.Store(record.Message, record.Time)
	return l.Handler.Handle(ctx, record)
}

func (l riverLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return riverLog{l.Handler.WithAttrs(attrs), l.said}
}

func (l riverLog) WithGroup(name string) slog.Handler {
	return riverLog{l.Handler.WithGroup(name), l.said}
}
