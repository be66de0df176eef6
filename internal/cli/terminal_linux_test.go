package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/testenv"
)

// A terminal is a pseudo-terminal that remembers what it was sent.
type terminal struct {
	keyboard, device *os.File
	closed           chan struct{}

	mutex sync.Mutex
	shown strings.Builder
}

func newTerminal(t *testing.T, columns uint16) *terminal {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Need(t, err == nil, "there are no pseudo-terminals")
	fd := int(keyboard.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	device, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	term := &terminal{keyboard: keyboard, device: device, closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(term, keyboard)
	}()
	t.Cleanup(func() {
		_, _ = keyboard.WriteString("\n") // It ends a read that Ctrl-C left behind.
		device.Close()
		<-term.closed
		keyboard.Close()
	})
	return term
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (term *terminal) Write(data []byte) (int, error) {
	term.mutex.Lock()
	defer term.mutex.Unlock()
	return term.shown.Write(data)
}

func (term *terminal) raw() string {
	term.mutex.Lock()
	defer term.mutex.Unlock()
	return term.shown.String()
}

func (term *terminal) await(t *testing.T, text string) {
	t.Helper()
	if !eventually(func() bool { return strings.Contains(ansi.Strip(term.raw()), text) }) {
		t.Fatalf("%q never appeared in:\n%s", text, term.raw())
	}
}

// options put the commands at the terminal, with a manifest on standard input.
func (term *terminal) options(folder string, env map[string]string, clusters ...string) Options {
	options := testOptions(folder)
	options.Stdin, options.Stdout, options.Stderr = strings.NewReader(manifestText("shop", clusters...)), term.device, term.device
	options.OpenTerminal = func() (io.ReadCloser, error) { return io.NopCloser(term.device), nil }
	options.LookupEnv = func(name string) (string, bool) { return env[name], true }
	return options
}

func TestAnswersAtATerminal(t *testing.T) {
	for _, c := range []struct {
		line, cluster, typed string
		status               int
	}{
		{"apply -f -", "coord", "y\n", exitDone},
		{"apply -f -", "coord", "\n", exitConsent},
		{"apply -f -", "coord", "no\n", exitConsent},
		{"apply -f -", "coord", "\x04", exitConsent},
		{"apply -f -", "risky", "yes\nyes\n", exitConsent},
		{"apply -f - --yes", "risky", "data-loss\nno\n", exitConsent},
		{"apply -f - --yes", "risky", "data-loss\noutage\n", exitDone},
		{"apply -f - --allow outage", "risky", "data-loss\n", exitDone},
		{"destroy coord", "", "Yes\n", exitDone},
	} {
		t.Run(c.line+" "+c.cluster+" "+c.typed, func(t *testing.T) {
			term, folder := newTerminal(t, 80), t.TempDir()
			options := term.options(folder, nil, c.cluster)
			if c.cluster == "" {
				options.Stdin = term.device
			}
			_, err := term.keyboard.WriteString(c.typed)
			check(t, err)
			if status := Run(t.Context(), strings.Fields(c.line), options); status != c.status {
				t.Errorf("exit status %d, want %d:\n%s", status, c.status, term.raw())
			}
			_, err = os.Stat(filepath.Join(folder, "calls.log"))
			if submitted := err == nil; submitted != (c.status == exitDone) {
				t.Errorf("submitted: %v", submitted)
			}
		})
	}
}

func TestCtrlCAtATerminal(t *testing.T) {
	rich := map[string]string{"TERM": "xterm"}
	for name, c := range map[string]struct {
		line, before, after string
		env                 map[string]string
		escapes             bool
	}{
		"at the question":  {"apply -f -", "[y/N]", "Nothing was changed", rich, true},
		"in live progress": {"apply -f - --yes", "stuck: waiting at step 1 of 3", "drover operation retry op-stuck", rich, true},
		"with NO_COLOR":    {"apply -f - --yes", "main-2 is down", "To resume", map[string]string{"TERM": "xterm", "NO_COLOR": "1"}, false},
		"on a dumb one":    {"apply -f - --yes", "main-2 is down", "To resume", map[string]string{"TERM": "dumb"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			term := newTerminal(t, 80)
			options := term.options(t.TempDir(), c.env, "stuck")
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			status := make(chan int, 1)
			go func() { status <- Run(ctx, strings.Fields(c.line), options) }()
			term.await(t, c.before)
			interrupt()
			if got := <-status; got != exitInterrupted {
				t.Errorf("exit status %d", got)
			}
			term.await(t, c.after)
			if strings.Contains(term.raw(), "\x1b") != c.escapes {
				t.Errorf("want escape sequences: %v, in %q", c.escapes, term.raw())
			}
		})
	}
}

func TestRedrawTakesBackExactlyWhatItDrew(t *testing.T) {
	term := newTerminal(t, 10)
	display := screen.New(term.device, func(name string) string { return map[string]string{"TERM": "xterm"}[name] })
	display.Redraw([]screen.Text{"a lasting line stays whole"}, []screen.Text{"世界世界世界世界", "short"})
	display.Redraw(nil, []screen.Text{"123456789"})
	check(t, unix.IoctlSetWinsize(int(term.keyboard.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 4}))
	display.Redraw(nil, []screen.Text{"end"})
	term.await(t, "end")
	for _, want := range []string{"a lasting line stays whole\r\n", "世界世界…", ansi.CursorUp(2) + "123456789", ansi.CursorUp(3) + ansi.EraseScreenBelow} {
		if !strings.Contains(term.raw(), want) {
			t.Errorf("no %q in %q", want, term.raw())
		}
	}
}

func TestTheBoardFitsAndCountsWhatItLeavesOut(t *testing.T) {
	p := newApp(testOptions(t.TempDir())).newProgress(true)
	defer p.live.Close()
	for _, clusters := range []int{1, 3, 20, 500} {
		operations := make([]api.Operation, clusters)
		for i := range operations {
			operations[i] = endOf("stuck")
			operations[i].Running = make([]api.Progress, 30)
		}
		lines := p.board(operations, "*", 40, 20)
		if len(lines) != 20 || clusters != 20 && !strings.Contains(string(lines[19]), " more ") {
			t.Errorf("%d clusters: %d lines, ending in %q", clusters, len(lines), lines[len(lines)-1])
		}
	}
}

func TestHostKeysAreAskedAboutAtATerminal(t *testing.T) {
	const rack = "providers: {rack: {kind: ssh, bastion: jump, hosts: [{address: 192.0.2.11}]}}\n"
	for typed, status := range map[string]int{"y\ny\n": exitDone, "y\n\n": exitConsent} {
		term, folder := newTerminal(t, 80), t.TempDir()
		options := term.options(folder, nil)
		options.Stdin = strings.NewReader(manifestText("shop", "coord") + rack)
		_, err := term.keyboard.WriteString(typed)
		check(t, err)
		got := Run(t.Context(), []string{"apply", "-f", "-", "--yes"}, options)
		term.await(t, "192.0.2.11  ssh-ed25519  SHA256:of-192.0.2.11")
		calls, _ := os.ReadFile(filepath.Join(folder, "calls.log"))
		if got != status || strings.Contains(string(calls), "SHA256:of-jump") != (status == exitDone) {
			t.Errorf("typing %q gave status %d and the calls:\n%s", typed, got, calls)
		}
	}
}

func TestAShellGetsTheRawTerminalAndItsSizes(t *testing.T) {
	term := newTerminal(t, 80)
	options := term.options(t.TempDir(), map[string]string{"TERM": "vt100"})
	options.Stdin = term.device
	status := make(chan int)
	go func() { status <- Run(t.Context(), []string{"ssh", "apps", "work-1"}, options) }()
	term.await(t, "vt100 at {80 24}")
	fd := int(term.device.Fd())
	check(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 120}))
	check(t, unix.Kill(os.Getpid(), unix.SIGWINCH))
	term.await(t, "then at {120 50}")
	_, err := term.keyboard.WriteString("\x03")
	check(t, err)
	if got := <-status; got != 3 {
		t.Errorf("the session got the key %d for Ctrl-C", got)
	}
	if mode, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil || mode.Lflag&unix.ECHO == 0 {
		t.Errorf("the terminal was left raw: %v", err)
	}
}
