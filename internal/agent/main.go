// Package agent runs on a machine: it fences changes, keeps bundles and supervises members.
package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/mesh"
)

const usage = `Drover runs this command itself, on each machine.

  drover agent serve FOLDER ID           answers Drover on standard input and output
  drover agent serve FOLDER ID --host    does so as root, on a host of its own
  drover agent supervise FOLDER          keeps the member in FOLDER running
  drover agent mesh keep FOLDER          keeps the machine's tunnel to the others
  drover agent reboot FOLDER --host      carries out the reboot that the machine was asked for`

const hostFlag = "--host"

// Main runs `drover agent` with the arguments that follow that word, and returns the exit status.
func Main(args []string) int {
	if len(args) > 0 && args[0] == "agent" {
		args = args[1:]
	}
	hostMode := len(args) > 0 && args[len(args)-1] == hostFlag
	if hostMode {
		args = args[:len(args)-1]
	}
	var err error
	switch {
	case hostMode && os.Geteuid() != 0:
		err = errors.New(hostFlag + " needs root: log in as root, or as a user who may use sudo")
	case len(args) == 3 && args[0] == "serve" && validName(args[2]):
		prepareProcess()
		err = serve(args[1], args[2], hostMode)
	case len(args) > 0 && args[0] == mesh.Word:
		prepareProcess()
		return mesh.Main(args[1:])
	case len(args) == 2 && args[0] == superviseWord:
		prepareProcess()
		err = supervise(member{args[1]}, hostMode)
	case len(args) == 2 && args[0] == rebootWord && hostMode:
		prepareProcess()
		err = machine{dir: args[1]}.goDown()
	default:
		fmt.Fprintln(os.Stderr, usage)
		return 2
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "drover agent:", err)
		return 1
	}
	return 0
}

// prepareProcess cuts the ties to whoever started Drover, so that none is passed on to a member.
func prepareProcess() {
	// These are caught and not ignored, because children would inherit ignoring them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	syscall.Umask(0o022)
	// Started as /proc/self/exe, it would be listed as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("drover"), 0)
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func serve(folder, id string, hostMode bool) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	machine := machine{dir: resolve(folder), id: id, hostMode: hostMode, backend: detached{hostMode}}
	if hostMode {
		// A login's PATH may lack the folders of system programs.
		if err := os.Setenv("PATH", strings.TrimSuffix(standardPath+":"+os.Getenv("PATH"), ":")); err != nil {
			return err
		}
		if systemdRuns() {
			machine.backend = systemd{dir: unitDir, machine: id}
		}
	}
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
	return host.Serve(stdio, func(claim host.Claim) host.Agent { return agent{machine, claim} })
}

// resolve follows the links in as much of an absolute path as exists, so that a machine has one
// name however its home is reached.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	if !errors.Is(err, os.ErrNotExist) {
		return path
	}
	parent := resolve(filepath.Dir(path))
	if target, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return resolve(target)
	}
	return filepath.Join(parent, filepath.Base(path))
}
