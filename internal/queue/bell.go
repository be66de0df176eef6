package queue

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/riverqueue/river/riverdriver"
)

// A bellDriver is one of River's drivers with notifications in memory. On SQLite its own go through
// a table that is polled every 50 ms, and on PostgreSQL the store's news does the same job.
type bellDriver struct {
	riverdriver.Driver[*sql.Tx]
	bell *bell
}

func (d bellDriver) GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener { return d.bell }

func (bellDriver) SupportsListener() bool { return true }

// SupportsListenNotify keeps River from writing notifications that nobody reads.
func (bellDriver) SupportsListenNotify() bool { return false }

// A bell is a riverdriver.Listener that announces new jobs in one queue.
type bell struct {
	queue string
	rung  chan struct{}
}

func newBell(queue string) *bell { return &bell{queue: queue, rung: make(chan struct{}, 1)} }

func (b *bell) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	select {
	case <-b.rung:
		return &riverdriver.Notification{Topic: "river_insert", Payload: fmt.Sprintf(`{"queue": %q}`, b.queue)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (*bell) Close(context.Context) error            { return nil }
func (*bell) Connect(context.Context) error          { return nil }
func (*bell) Listen(context.Context, string) error   { return nil }
func (*bell) Unlisten(context.Context, string) error { return nil }
func (*bell) Ping(context.Context) error             { return nil }
func (*bell) Schema() string                         { return "" }
func (*bell) SetAfterConnectExec(string)             {}
