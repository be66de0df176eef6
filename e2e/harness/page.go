//go:build e2e

package harness

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/internal/testenv"
)

// Blocks returns the sh blocks between a heading of a page and the next heading.
func (h *Home) Blocks(page, heading string) []string {
	h.T.Helper()
	var blocks []string
	var under string
	for _, part := range regexp.MustCompile("(?ms)^#+ ([^\n]+)$|^```(\\w*)[^\n]*\n(.*?)^```").FindAllStringSubmatch(string(h.Read(page)), -1) {
		if part[1] != "" {
			under = part[1]
		} else if under == heading && part[2] == "sh" {
			blocks = append(blocks, part[3])
		}
	}
	if len(blocks) == 0 {
		h.T.Fatalf("%s has no commands under %q", page, heading)
	}
	return blocks
}

// Type runs lines of bash in Root, at a terminal, as a person who answers yes to each question and
// accepts no risk. All must succeed. The result's Stdout is what the terminal showed.
func (h *Home) Type(lines ...string) Result {
	h.T.Helper()
	for _, program := range []string{"bash", "script"} {
		_, err := exec.LookPath(program)
		testenv.Need(h.T, err == nil, program+" is not installed")
	}
	text := strings.Join(lines, "\n")
	h.Write("typed.sh", []byte(text))
	Must(h.T, os.MkdirAll(h.Path("path"), 0o755))
	if err := os.Symlink(os.Getenv(programVariable), h.Path("path", "drover")); !os.IsExist(err) {
		Must(h.T, err)
	}

	ctx, cancel := context.WithTimeout(h.T.Context(), h.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "script", "--quiet", "--return", "--command", "bash -euo pipefail typed.sh", os.DevNull)
	shell.Dir = h.Root
	shell.Env = slices.Concat(h.variables, []string{"PATH=" + h.Path("path") + ":" + os.Getenv("PATH"), "TERM=dumb", "SHELL=/bin/sh"})
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: h.user}
	keyboard, err := shell.StdinPipe()
	Must(h.T, err)
	person := &person{keyboard: keyboard}
	shell.Stdout, shell.Stderr = person, person
	began := time.Now()
	Must(h.T, shell.Start())
	_ = shell.Wait() // The result holds the status.
	result := Result{
		home: h, Line: text, Status: shell.ProcessState.ExitCode(), Took: time.Since(began),
		Stdout: strings.ReplaceAll(string(person.seen), "\r", ""),
	}
	h.T.Logf("%s $ %s\n(status %d, %.1fs)\n%s", began.Format(Clock), text, result.Status, result.Took.Seconds(), result.Stdout)
	return result.Exits(Done)
}

// A person reads a terminal, and types y at each prompt. A risk asks for its own name, and so is refused.
type person struct {
	keyboard io.Writer
	seen     []byte
	answered int
}

func (p *person) Write(shown []byte) (int, error) {
	p.seen = append(p.seen, shown...)
	for asked := bytes.Count(p.seen, []byte("[y/N] ")) + bytes.Count(p.seen, []byte("To accept that and go on")); p.answered < asked; p.answered++ {
		if _, err := io.WriteString(p.keyboard, "y\n"); err != nil {
			return 0, err
		}
	}
	return len(shown), nil
}
