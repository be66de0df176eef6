package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
)

// outagePatience is how long following outlasts a server that answers but cannot serve.
const outagePatience = 5 * time.Minute

// remote reports whether the open connection is to a server.
func (a *app) remote() bool { return a.connection != nil && a.connection.Server != "" }

// watchLine returns the command that follows operations again.
func watchLine(ids []string) string {
	const mostListed = 20
	if len(ids) > mostListed {
		return "drover status"
	}
	return "drover operation watch " + strings.Join(ids, " ")
}

// An outage is a run of failures that may pass. The zero value is none.
type outage struct{ since time.Time }

// outlast pauses after such a failure, and reports whether to try again.
func (o *outage) outlast(ctx context.Context, err error) bool {
	if !api.HasCode(err, api.CodeUnavailable) {
		return false
	}
	if o.since.IsZero() {
		o.since = time.Now()
	}
	select {
	case <-time.After(heartbeat / 2):
	case <-ctx.Done():
	}
	return ctx.Err() == nil && time.Since(o.since) < outagePatience
}

// A logFollower follows a log through a server, and finds its place again when the connection is lost.
type logFollower struct {
	service api.Service
	query   api.LogQuery
	emit    func(string) error
	// last holds the latest lines, by which the place is known.
	last []string
}

const (
	placeLines = 5
	// searchedLines is how far a log can move on during a break without a gap.
	searchedLines = 5000
)

func (a *app) followLog(ctx context.Context, f *logFollower, log io.Reader) error {
	err := eachLine(wholeLines(log), f.show)
	for trouble := (outage{}); trouble.outlast(ctx, err); {
		err = f.resume(ctx, func(gap bool) {
			if trouble = (outage{}); gap {
				a.warn("the connection was lost, and some lines may be missing here")
			}
		})
	}
	return err
}

func (f *logFollower) show(line string) error {
	f.last = append(f.last[max(len(f.last)-placeLines+1, 0):], line)
	return f.emit(line)
}

func (f *logFollower) resume(ctx context.Context, resumed func(gap bool)) error {
	query, place := f.query, f.finder()
	query.Follow, query.Lines = false, searchedLines
	found := false
	if err := f.read(ctx, query, func(line string) error { found = place(line); return nil }); err != nil {
		return err
	}
	resumed(!found && len(f.last) > 0)
	// The log may grow before it is opened again.
	if query.Follow, place = true, f.finder(); found {
		query.Lines *= 2
	}
	return f.read(ctx, query, func(line string) error {
		if found {
			found = !place(line)
			return nil
		}
		return f.show(line)
	})
}

// finder returns a test that is given each line, and holds from the last one that was shown.
func (f *logFollower) finder() func(string) bool {
	wanted, found := slices.Clone(f.last), false
	var window []string
	return func(line string) bool {
		window = append(window[max(len(window)-max(len(wanted), 1)+1, 0):], line)
		found = found || slices.Equal(window, wanted)
		return found
	}
}

func (f *logFollower) read(ctx context.Context, query api.LogQuery, each func(string) error) error {
	log, err := f.service.Logs(ctx, query)
	if err != nil {
		return err
	}
	defer log.Close()
	return eachLine(wholeLines(log), each)
}

// wholeLines holds back a line that a failure cuts short, since it will come again.
func wholeLines(log io.Reader) io.Reader { return &lineReader{from: bufio.NewReaderSize(log, 1<<20)} }

type lineReader struct {
	from *bufio.Reader
	line []byte
	err  error
}

func (r *lineReader) Read(p []byte) (int, error) {
	if len(r.line) == 0 && r.err == nil {
		switch r.line, r.err = r.from.ReadSlice('\n'); {
		case errors.Is(r.err, bufio.ErrBufferFull):
			r.err = nil
		case r.err != nil && !errors.Is(r.err, io.EOF):
			r.line = nil
		}
	}
	if len(r.line) == 0 {
		return 0, r.err
	}
	n := copy(p, r.line)
	r.line = r.line[n:]
	return n, nil
}

// A frameShell runs sessions through a server.
type frameShell interface {
	Shell(ctx context.Context, cluster, node string, input <-chan api.ShellFrame, stdout, stderr io.Writer) (int, error)
}

// shell runs a session on a node, and returns its exit status.
func (a *app) shell(ctx context.Context, cluster, node string, session provider.Session) (int, error) {
	server, ok := a.connection.Service.(frameShell)
	if !ok || !a.remote() {
		return a.connection.Shell(ctx, cluster, node, session)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames := make(chan api.ShellFrame, 1)
	send := func(frame api.ShellFrame) bool {
		select {
		case frames <- frame:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	opening := api.ShellFrame{Command: session.Command}
	if terminal := session.Terminal; terminal != nil {
		opening.Terminal, opening.Columns, opening.Rows = cmp.Or(terminal.Kind, "dumb"), terminal.Size.Columns, max(terminal.Size.Rows, 1)
	}
	send(opening)
	if session.Terminal != nil {
		go sendSizes(ctx, session.Terminal.Resized, send)
	}
	go sendInput(session.Stdin, send)
	return server.Shell(ctx, cluster, node, frames, session.Stdout, session.Stderr)
}

func sendSizes(ctx context.Context, sizes <-chan provider.Size, send func(api.ShellFrame) bool) {
	for ctx.Err() == nil {
		select {
		case size := <-sizes:
			send(api.ShellFrame{Columns: size.Columns, Rows: size.Rows})
		case <-ctx.Done():
		}
	}
}

func sendInput(stdin io.Reader, send func(api.ShellFrame) bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := stdin.Read(buffer)
		if !send(api.ShellFrame{Stdin: slices.Clone(buffer[:n]), EOF: err != nil}) || err != nil {
			return
		}
	}
}
