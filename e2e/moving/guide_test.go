//go:build e2e

// Package moving_test follows docs/moving-in.md, by running its commands against an etcd and a
// Kafka that Drover did not make.
package moving_test

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A reader types one section's commands into one shell.
type reader struct {
	*harness.Home
	// blocks are those that have yet to be run.
	blocks []string
	shell  io.Writer
	typed  int
}

// follow writes the section's manifest and opens the shell. The replacements apply to all of its text.
func follow(h *harness.Home, heading string, replacements *strings.Replacer, variables ...string) *reader {
	h.T.Helper()
	_, section, _ := strings.Cut(string(h.Read("../../docs/moving-in.md")), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(replacements.Replace(section), "\n## ")
	r := &reader{Home: h}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(section, -1) {
		if block[1] == "yaml" {
			h.Write(strings.Fields(block[2])[1], []byte(block[2]))
		} else {
			r.blocks = append(r.blocks, block[2])
		}
	}
	provide(h, "drover", os.Getenv("DROVER_E2E_PROGRAM"))
	shell := exec.Command("bash", "-eu")
	shell.Env = append(os.Environ(), "PATH="+h.Path("bin")+":"+os.Getenv("PATH"), "DROVER_HOME="+h.Dir, "DROVER_SOURCES=registry", "DROVER_SERVER=", "DROVER_DATABASE=")
	shell.Env = append(shell.Env, variables...)
	var err error
	r.shell, err = shell.StdinPipe()
	harness.Must(h.T, err)
	background(h, "shell.log", shell)
	_, err = io.WriteString(r.shell, "trap 'touch failed' EXIT\n")
	harness.Must(h.T, err)
	return r
}

// next runs so many of the guide's blocks.
func (r *reader) next(count int) {
	r.T.Helper()
	for _, block := range r.blocks[:count] {
		r.typed++
		done := fmt.Sprint("done-", r.typed)
		_, err := fmt.Fprintf(r.shell, "{\n%s} < /dev/null\ntouch %s\n", block, done)
		harness.Must(r.T, err)
		harness.Eventually(r.T, func() error {
			if _, err := os.Stat(r.Path("failed")); err == nil {
				r.T.Fatalf("this failed:\n%s", block)
			}
			if _, err := os.Stat(r.Path(done)); err != nil {
				return fmt.Errorf("this does not end:\n%s", block)
			}
			return nil
		})
	}
	r.blocks = r.blocks[count:]
}

// rest runs the blocks that are left.
func (r *reader) rest() {
	r.T.Helper()
	r.next(len(r.blocks))
}

// provide puts a command on the reader's PATH.
func provide(h *harness.Home, name string, command ...string) {
	h.Write("bin/"+name, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' \"$@\"\n", strings.Join(command, "' '")))
}

// background runs a program until the test ends, with all that it starts.
func background(h *harness.Home, log string, command *exec.Cmd) {
	h.T.Helper()
	file, err := os.Create(h.Path(log))
	harness.Must(h.T, err)
	defer file.Close()
	command.Dir, command.Stdout, command.Stderr, command.SysProcAttr = h.Root, file, file, &syscall.SysProcAttr{Setpgid: true}
	harness.Must(h.T, command.Start())
	h.T.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
		showOnFailure(h, log)
	})
}

func showOnFailure(h *harness.Home, log string) {
	if text, _ := os.ReadFile(h.Path(log)); h.T.Failed() {
		h.T.Logf("%s ends with:\n%s", log, text[max(len(text)-4000, 0):])
	}
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		testenv.Need(t, err == nil, program+" is not installed")
	}
}

// fetch returns the folder of software in the user's cache.
func fetch(t *testing.T, recipe artifact.Package, version string) string {
	t.Helper()
	caches, err := os.UserCacheDir()
	harness.Must(t, err)
	cache := artifact.New(cmp.Or(os.Getenv("DROVER_CACHE"), filepath.Join(caches, "drover")), string(api.SourceRegistry), artifact.Options{})
	entry, err := cache.Fetch(t.Context(), recipe, model.ArtifactRef{Package: recipe.Name, Version: version}, "linux/"+runtime.GOARCH, "", func(string) {})
	harness.Must(t, err)
	return entry.Dir
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
