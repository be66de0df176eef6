//go:build e2e

package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The exit statuses of drover.
const (
	Done        = 0
	Failed      = 1
	BadInput    = 2
	Consent     = 3
	Waiting     = 4
	Differs     = 5
	Interrupted = 130
	// Killed stands for an end by a signal.
	Killed = -1
)

// A Command is a drover that runs in the background, with no terminal.
type Command struct {
	home           *Home
	process        *exec.Cmd
	began          time.Time
	stdout, stderr output
	// changed is poked at new output, and ended is closed after the last.
	changed, ended chan struct{}
	took           time.Duration
	logged, serves bool
}

// An output collects what a command prints.
type output struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan<- struct{}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.changed <- struct{}{}:
	default:
	}
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Start runs drover in the background.
func (h *Home) Start(args ...string) *Command {
	h.T.Helper()
	return h.start(nil, args)
}

// Feed is Run with a standard input.
func (h *Home) Feed(input string, args ...string) Result {
	h.T.Helper()
	return h.start(strings.NewReader(input), args).Wait().Exits(Done)
}

func (h *Home) start(input io.Reader, args []string) *Command {
	h.T.Helper()
	c := &Command{
		home: h, process: exec.Command(os.Getenv(programVariable), args...), began: time.Now(),
		changed: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	c.stdout.changed, c.stderr.changed = c.changed, c.changed
	c.process.Dir, c.process.Env = h.Root, h.variables
	c.process.Stdin, c.process.Stdout, c.process.Stderr = input, &c.stdout, &c.stderr
	c.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: h.user}
	Must(h.T, c.process.Start())
	h.commands = append(h.commands, c)
	go func() {
		_ = c.process.Wait() // The result holds the status.
		c.took = time.Since(c.began)
		close(c.ended)
	}()
	return c
}

// Try runs drover to its end.
func (h *Home) Try(args ...string) Result {
	h.T.Helper()
	return h.Start(args...).Wait()
}

// Run runs drover, which must succeed.
func (h *Home) Run(args ...string) Result {
	h.T.Helper()
	return h.Try(args...).Exits(Done)
}

// quietly is Try for a question, which is only logged if it fails.
func (h *Home) quietly(args ...string) Result {
	h.T.Helper()
	c := h.Start(args...)
	c.await(func() bool { return false })
	c.logged = c.process.ProcessState.Success()
	return c.Wait()
}

// JSON runs drover with -o json, which must succeed, and returns its answer.
func JSON[Answer any](h *Home, args ...string) Answer {
	h.T.Helper()
	var answer Answer
	Must(h.T, h.quietly(append(args, "-o", "json")...).Exits(Done).decode(&answer))
	return answer
}

// Transcript returns all that the home's commands have printed.
func (h *Home) Transcript() string {
	var all strings.Builder
	for _, c := range h.commands {
		all.WriteString(c.printed())
	}
	return all.String()
}

func (c *Command) printed() string { return c.stdout.String() + c.stderr.String() }

// await reports whether met became true before the command ended.
func (c *Command) await(met func() bool) bool {
	c.home.T.Helper()
	deadline := time.After(c.home.Patience)
	for !met() {
		select {
		case <-c.changed:
		case <-c.ended:
			return met()
		case <-deadline:
			c.Kill()
			c.home.T.Fatalf("drover %s hangs", strings.Join(c.process.Args[1:], " "))
		}
	}
	return true
}

// Await waits until the progress matches a regular expression, and returns the match and its groups.
func (c *Command) Await(pattern string) []string {
	c.home.T.Helper()
	return c.awaitIn(&c.stderr, pattern)
}

// AwaitOutput is Await for the command's results.
func (c *Command) AwaitOutput(pattern string) []string {
	c.home.T.Helper()
	return c.awaitIn(&c.stdout, pattern)
}

func (c *Command) awaitIn(stream *output, pattern string) []string {
	c.home.T.Helper()
	wanted := regexp.MustCompile(pattern)
	if !c.await(func() bool { return wanted.MatchString(stream.String()) }) {
		c.Wait()
		c.home.T.Fatalf("it ended without printing %q", pattern)
	}
	return wanted.FindStringSubmatch(stream.String())
}

// AwaitProgress waits for so many lines that a step began or ended. It returns false if the command ends first.
func (c *Command) AwaitProgress(lines int) bool {
	c.home.T.Helper()
	step := regexp.MustCompile(`step \d+ of \d+:`)
	return c.await(func() bool { return len(step.FindAllStringIndex(c.stderr.String(), lines)) >= lines })
}

// Interrupt presses Ctrl-C, which signals the command's whole process group.
func (c *Command) Interrupt() Result {
	c.home.T.Helper()
	Must(c.home.T, syscall.Kill(-c.process.Process.Pid, syscall.SIGINT))
	return c.Wait()
}

// Kill is kill -9. A command that has ended already keeps its own status.
func (c *Command) Kill() Result {
	c.home.T.Helper()
	_ = c.process.Process.Kill()
	return c.Wait()
}

// Wait returns when the command has ended, and logs it.
func (c *Command) Wait() Result {
	c.home.T.Helper()
	c.await(func() bool { return false })
	result := Result{
		home: c.home, Line: "drover " + strings.Join(c.process.Args[1:], " "), Took: c.took,
		Status: c.process.ProcessState.ExitCode(), Stdout: c.stdout.String(), Stderr: c.stderr.String(),
	}
	if !c.logged {
		c.logged = true
		shown := c.printed()
		if json.Valid([]byte(result.Stdout)) {
			shown = result.Stderr
		}
		if c.serves {
			const lastWords = 8 << 10
			shown = shown[max(len(shown)-lastWords, 0):]
		}
		c.home.T.Logf("%s $ %s (status %d, %.1fs)\n%s", c.began.Format(Clock), result.Line, result.Status, c.took.Seconds(), shown)
	}
	return result
}

// Clock is the layout of the times in a test's log.
const Clock = "15:04:05.000"

// A Result is how a command ended.
type Result struct {
	home           *Home
	Line           string
	Status         int
	Took           time.Duration
	Stdout, Stderr string
}

// Exits fails unless the command ended with the status.
func (r Result) Exits(status int) Result {
	r.home.T.Helper()
	if r.Status != status {
		r.home.T.Fatalf("%s: status %d, want %d", r.Line, r.Status, status)
	}
	return r
}

// Says fails unless the command printed each of the texts.
func (r Result) Says(texts ...string) Result {
	r.home.T.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.home.T.Errorf("%s: it does not say %q", r.Line, text)
		}
	}
	return r
}

// Complains fails unless the command ended with the status, and gave each of the texts as part
// of its error. The plan, which repeats the input, does not count.
func (r Result) Complains(status int, texts ...string) Result {
	r.home.T.Helper()
	Result{home: r.home, Line: r.Line, Status: r.Status, Stderr: r.Stderr}.Exits(status).Says(texts...)
	return r
}

// Decode reads the command's JSON answer.
func (r Result) Decode(answer any) {
	r.home.T.Helper()
	Must(r.home.T, r.decode(answer))
}

func (r Result) decode(answer any) error {
	if err := json.Unmarshal([]byte(r.Stdout), answer); err != nil {
		return fmt.Errorf("%s: its output is not one JSON value: %w\n%s", r.Line, err, r.Stdout)
	}
	return nil
}
