package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// The processes that this package starts, by the word after `agent sandbox`.
const (
	wordKeep  = "keep"
	wordBoot  = "boot"
	wordInit  = "init"
	wordEnter = "enter"
)

// ownProgram works after the program's file was deleted or replaced.
const ownProgram = "/proc/self/exe"

// cannotRun is the status that a shell gives for a missing program.
const cannotRun = 127

// Main runs `drover agent sandbox ARGS`, and returns its exit status.
func Main(args []string) int {
	err := errors.New("drover agent sandbox is for Drover's own use")
	switch {
	case len(args) == 2 && args[0] == wordKeep:
		err = keep(args[1])
	case len(args) == 1 && args[0] == wordBoot && os.Getpid() == 1:
		err = boot()
	case len(args) > 0 && args[0] == wordInit && os.Getpid() == 1:
		err = reap(args[1:])
	case len(args) > 2 && args[0] == wordEnter:
		err = enter(args[1], args[2:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return cannotRun
	}
	return 0
}

// ownCommand is this program as one of its processes, which gets nothing of the user's environment.
func ownCommand(words ...string) *exec.Cmd {
	return &exec.Cmd{
		Path:        ownProgram,
		Args:        ownArgs(words...),
		Env:         environment(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

func ownArgs(words ...string) []string {
	return append([]string{"drover", "agent", "sandbox"}, words...)
}

func environment() []string {
	return []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "USER=root", "LOGNAME=root"}
}
