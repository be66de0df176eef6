package store

import (
	"context"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// silenceLimit is how long a connection's packets, or a heartbeat, may go unanswered.
	silenceLimit = 10 * time.Second
	// answerLimit is how long any other statement may.
	answerLimit = time.Minute
)

func dialer(timeout time.Duration) pgconn.DialFunc {
	return (&net.Dialer{
		Timeout:         timeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: silenceLimit / 2, Interval: time.Second, Count: 5},
		Control:         limitSilence,
	}).DialContext
}

// limitSilence covers what keep-alives do not: data that was sent and is never acknowledged.
func limitSilence(network, _ string, conn syscall.RawConn) error {
	const userTimeout = 0x12 // Linux's TCP_USER_TIMEOUT
	if runtime.GOOS != "linux" || !strings.HasPrefix(network, "tcp") {
		return nil
	}
	return conn.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, userTimeout, int(silenceLimit.Milliseconds()))
	})
}

// lines are a process's connections to PostgreSQL. They cover the silence that TCP cannot see: a
// frozen server, or a proxy that acknowledges what it no longer passes on. One such connection
// could hold the writers' turn for ever, in a replica whose lease stays alive.
type lines struct {
	mu   sync.Mutex
	open map[*line]bool
}

// through keeps the connections that dial makes. With a limit, one that waits longer for an answer cuts them all.
func (l *lines) through(dial pgconn.DialFunc, limit time.Duration) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		kept := &line{Conn: conn, all: l, limit: limit}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.open == nil {
			l.open = map[*line]bool{}
		}
		l.open[kept] = true
		return kept, nil
	}
}

// cut closes all of them, since they share a path and each would take as long to be found out.
func (l *lines) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for kept := range l.open {
		kept.Conn.Close()
	}
	clear(l.open)
}

type line struct {
	net.Conn
	all   *lines
	limit time.Duration
	// asked is when the oldest write that nothing has answered began, or nil.
	asked atomic.Pointer[time.Time]
}

func (l *line) Write(data []byte) (int, error) {
	l.asked.CompareAndSwap(nil, new(time.Now()))
	return l.Conn.Write(data)
}

// Read uses a timer, since the deadlines are pgx's.
func (l *line) Read(data []byte) (int, error) {
	if l.limit > 0 {
		defer time.AfterFunc(l.limit, l.giveUp).Stop()
	}
	defer l.asked.Store(nil)
	return l.Conn.Read(data)
}

// giveUp ends a read that has lasted too long. After a slow write pgx leaves one open on an idle
// connection, whose silence says nothing of the others.
func (l *line) giveUp() {
	if asked := l.asked.Load(); asked != nil && time.Since(*asked) > l.limit/2 {
		l.all.cut()
	}
	l.Close()
}

func (l *line) Close() error {
	l.all.mu.Lock()
	delete(l.all.open, l)
	l.all.mu.Unlock()
	return l.Conn.Close()
}
