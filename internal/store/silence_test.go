package store

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

// A proxy stands before the tests' PostgreSQL. Its connections can be made to swallow all that they carry.
type proxy struct {
	// era is raised to silence the connections made so far.
	era       atomic.Int64
	swallowed chan struct{}
}

// behindProxy opens a store that reaches its database only through the proxy.
func behindProxy(t *testing.T, limit time.Duration) (*Store, *proxy) {
	t.Parallel()
	const socket = ".s.PGSQL.5432"
	address := ok(url.Parse(testenv.Postgres(t)))
	query, dir := address.Query(), ok(os.MkdirTemp("/tmp", "drover-proxy-")) // A socket's path is short.
	server := filepath.Join(query.Get("host"), socket)
	listener := ok(net.Listen("unix", filepath.Join(dir, socket)))
	t.Cleanup(func() { must(t, errors.Join(listener.Close(), os.RemoveAll(dir))) })
	p := &proxy{swallowed: make(chan struct{}, 1)}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, era := ok(net.Dial("unix", server)), p.era.Load()
			go func() { _, _ = io.Copy(passage{p, era, near}, far) }()
			go func() {
				_, _ = io.Copy(passage{p, era, far}, near)
				near.Close()
				far.Close()
			}()
		}
	}()
	query.Set("host", dir)
	address.RawQuery = query.Encode()
	must(t, open(t, homeOn(t, address.String())).Prepare(t.Context()))
	s := ok(Open(t.Context(), Options{Home: t.TempDir(), Database: address.String(), answerLimit: limit}))
	t.Cleanup(func() { must(t, s.Close()) })
	return s, p
}

type passage struct {
	*proxy
	made int64
	to   net.Conn
}

func (p passage) Write(data []byte) (int, error) {
	if p.made == p.era.Load() {
		return p.to.Write(data)
	}
	select {
	case p.swallowed <- struct{}{}:
	default:
	}
	return len(data), nil
}

func TestWriterWhoseConnectionFallsSilentGoesOnWithAnother(t *testing.T) {
	s, p := behindProxy(t, 5*time.Second)
	runs := 0
	must(t, s.Update(t.Context(), func(tx *Tx) error {
		if runs++; runs == 1 {
			p.era.Add(1)
		}
		return tx.Save(t.Context(), newRecord("coord"), nil)
	}))
	equal(t, runs > 1, true)
	ok(s.Record(t.Context(), "coord"))
}

func TestOnlyAnUnansweredQuestionCutsTheOtherConnections(t *testing.T) {
	for question, cut := range map[string]bool{"": false, "?": true} {
		var all lines
		dial := all.through(func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}, time.Millisecond)
		silent, other := ok(dial(t.Context(), "", "")), ok(dial(t.Context(), "", ""))
		if question != "" {
			ok(silent.Write([]byte(question)))
		}
		_, err := silent.Read(make([]byte, 1))
		equal(t, errors.Is(err, io.ErrClosedPipe), true)
		must(t, silent.Close()) // This waits for a cut to end.
		_, err = other.Write([]byte("?"))
		equal(t, err != nil, cut)
		must(t, other.Close())
	}
}

func TestWaitForASilentDatabaseCanBeGivenUp(t *testing.T) {
	s, p := behindProxy(t, time.Hour)
	save(t, s, newRecord("coord"))
	p.era.Add(1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-p.swallowed
		cancel()
	}()
	equal(t, errors.Is(s.Update(ctx, func(*Tx) error { return nil }), context.Canceled), true)
	save(t, s, newRecord("later"))
}
