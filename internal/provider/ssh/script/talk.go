package script

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/link"
	"github.com/drover/drover/internal/provider/ssh/route"
)

const (
	// wordsKept bounds what is kept of a host's stray output.
	wordsKept = 2048
	// exitGrace is how long to wait for the last words of a shell whose output has ended.
	exitGrace = 2 * time.Second
)

// ErrSudo marks the error of a login that worked, and could not become root.
var ErrSudo = errors.New("sudo failed")

// A Failure is a job's own report that it could not go on. The shell has ended.
type Failure struct {
	// Kind is the argument of fail in host.sh, and Words what the failing command printed.
	Kind, Words string
}

func (f *Failure) Error() string { return f.Kind + ": " + f.Words }

// Options say how to begin a Talk.
type Options struct {
	// Claim is the path of the host's claim.
	Claim string
	// Unprivileged keeps the shell the login user's.
	Unprivileged bool
}

// A Talk is one shell on a host. After a job that became the agent, it is the stream to that.
type Talk struct {
	hop     route.Hop
	session *link.Session
	input   io.Writer
	output  *bufio.Reader
	hangUp  func()
	// opening is sent with the first job, and so costs no round trip.
	opening, functions string
	greeted, entered   bool
	noise, stderr      tail
	// ended closes once exit is set.
	ended chan struct{}
	exit  error
}

// Begin starts a shell on the last hop.
func Begin(ctx context.Context, pool *link.Pool, hops []route.Hop, options Options) (*Talk, error) {
	session, err := pool.Open(ctx, hops)
	if err != nil {
		return nil, err
	}
	t := &Talk{hop: hops[len(hops)-1], session: session, ended: make(chan struct{}), opening: line(greet + elevate)}
	if options.Unprivileged {
		t.opening = line(greet)
	}
	t.functions = preamble + "say entered\nclaim=" + quote(options.Claim) + "\n" + withoutComments(hostFunctions)
	// Through a pipe, reading ends as soon as the talk is closed, whatever the host does.
	output, sink := io.Pipe()
	t.output, t.hangUp = bufio.NewReader(output), func() { output.Close() }
	session.Stderr = &t.stderr
	t.input, _ = session.StdinPipe() // These fail only on a session that has started.
	stdout, _ := session.StdoutPipe()
	started := make(chan error, 1)
	go func() {
		defer close(t.ended)
		t.exit = session.Start(command)
		if started <- t.exit; t.exit == nil {
			_, _ = io.Copy(sink, stdout)
			sink.Close()
			t.exit = session.Wait()
		}
	}()
	select {
	case err = <-started:
		if err == nil {
			return t, nil
		}
		err = api.Errorf(api.CodeUnavailable, "%s did not start a shell for %s", t.hop, t.hop.User)
	case <-ctx.Done():
		err = link.Silent(ctx, t.hop)
	}
	t.Close()
	return nil, err
}

// Ask runs a job, which may read the body, and returns what it said.
func (t *Talk) Ask(ctx context.Context, job Job, body io.Reader) (Answer, error) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if t.Send(job) != nil || body == nil {
			return // The answer will say why.
		}
		if _, err := io.CopyBuffer(t.input, body, make([]byte, 256<<10)); err != nil && !errors.Is(err, io.EOF) {
			t.Close()
		}
	}()
	answer, err := t.Answer(ctx)
	if err == nil {
		<-sent
	}
	return answer, err
}

// Send begins a job.
func (t *Talk) Send(job Job) error {
	text := t.opening + line(t.functions+job.code+"say done")
	t.opening, t.functions = "", ""
	_, err := io.WriteString(t.input, text)
	return err
}

// Answer reads to the end of a job. If it fails, the talk is closed.
func (t *Talk) Answer(ctx context.Context) (Answer, error) {
	defer context.AfterFunc(ctx, func() { t.Close() })()
	answer := Answer{}
	for !answer.Has("done") {
		text, err := t.output.ReadString('\n')
		if err != nil {
			defer t.Close()
			return nil, t.explainEnd(ctx, answer)
		}
		if words := strings.Split(strings.TrimSuffix(text, "\n"), "\t"); len(words) > 1 && words[0] == mark {
			answer[words[1]] = append(answer[words[1]], words[2:])
		} else {
			_, _ = t.noise.Write([]byte(text))
		}
		t.greeted, t.entered = t.greeted || answer.Has("connection"), t.entered || answer.Has("entered")
	}
	return answer, nil
}

func (t *Talk) explainEnd(ctx context.Context, answer Answer) error {
	if ctx.Err() != nil {
		return link.Silent(ctx, t.hop)
	}
	words, exited := t.LastWords()
	switch {
	case answer.Has("failed"):
		return &Failure{Kind: answer.Last("failed"), Words: words}
	case !exited:
		return api.Errorf(api.CodeUnavailable, "the connection to %s broke", t.hop)
	case !t.greeted:
		return api.Errorf(api.CodeFailed, "%s lets %s log in, and runs no command: %s", t.hop, t.hop.User, plain(t.noise.String()+"\n"+words)).
			WithRemedy("Log in as a user who has a shell and no forced command.")
	case !t.entered:
		return sudoError{api.Errorf(api.CodeFailed, "%s cannot use sudo on %s: %s", t.hop.User, t.hop, words).
			WithRemedy("Log in as root, or install sudo and give it the rule: %s ALL=(root) NOPASSWD: ALL", t.hop.User)}
	}
	return api.Errorf(api.CodeUnavailable, "the shell on %s ended early: %s", t.hop, words)
}

type sudoError struct{ error }

func (s sudoError) Unwrap() []error { return []error{s.error, ErrSudo} }

// LastWords returns the standard error of a shell or an agent that has ended, and whether it
// exited, as against being cut off.
func (t *Talk) LastWords() (words string, exited bool) {
	select {
	case <-t.ended:
		failed, is := errors.AsType[*ssh.ExitError](t.exit)
		exited = t.exit == nil || is && failed.Signal() == ""
	case <-time.After(exitGrace):
	}
	words = t.stderr.String()
	if _, after, found := strings.Cut(words, mark+"\n"); found {
		words = after
	}
	return plain(words), exited
}

func (t *Talk) Read(buffer []byte) (int, error) { return t.output.Read(buffer) }

func (t *Talk) Write(buffer []byte) (int, error) { return t.input.Write(buffer) }

// Close hangs up, and never waits for the host.
func (t *Talk) Close() error {
	t.hangUp()
	return t.session.Close()
}

// plain makes a host's words fit on one line of a terminal.
func plain(words string) string {
	return strings.Join(strings.FieldsFunc(words, func(char rune) bool { return !unicode.IsGraphic(char) || char == ' ' }), " ")
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(more []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, more...)
	t.kept = t.kept[max(0, len(t.kept)-wordsKept):]
	return len(more), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}
