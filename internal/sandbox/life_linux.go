package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A life is one boot of a host.
type life struct {
	first *os.Process
	// processes is its PID namespace.
	processes *os.File
	cgroups   []cgroup
	// ended is closed once all its processes have gone, and status then says how the first did.
	ended  chan struct{}
	status syscall.WaitStatus
}

// powerOn needs the power lock.
func (k *keeper) powerOn() error {
	if running := k.running.Load(); running != nil {
		if !running.over() {
			return nil
		}
		if err := k.powerOff(); err != nil {
			return err
		}
	}
	next := &life{ended: make(chan struct{})}
	if err := k.begin(next); err != nil {
		return errors.Join(err, k.end(next))
	}
	k.running.Store(next)
	go k.watch(next)
	return nil
}

// powerOff needs the power lock.
func (k *keeper) powerOff() error {
	if running := k.running.Swap(nil); running != nil {
		return k.end(running)
	}
	return nil
}

// watch follows a host that ends by itself. The kernel turns reboot(2) in a PID namespace into
// the death of its first process: by SIGHUP for a restart, and by SIGINT for a halt.
func (k *keeper) watch(running *life) {
	<-running.ended
	err := k.switching(func() error {
		switch {
		case k.running.Load() != running:
			return nil
		case running.status.Signaled() && running.status.Signal() == syscall.SIGHUP:
			return k.powerOn()
		}
		return k.powerOff()
	})
	if err != nil {
		log.Print(err)
	}
}

func (l *life) over() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// goingDown reports whether systemd has stopped its units, and now waits for all else to end.
func (l *life) goingDown() bool {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", l.first.Pid))
	return strings.HasSuffix(program, "/systemd-shutdown")
}

func (k *keeper) begin(next *life) (err error) {
	if next.cgroups, err = makeCgroups(); err != nil {
		return fmt.Errorf("cannot make the host's cgroups: %w", err)
	}
	pipes, err := NewPipes()
	if err != nil {
		return err
	}
	defer pipes.Close()
	command := ownCommand(wordBoot)
	command.Stdin, command.Stderr = pipes.far.Stdin, pipes.far.Stderr
	command.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	if err := next.start(command); err != nil {
		return fmt.Errorf("cannot make the host's namespaces: %w", err)
	}
	closeAll(pipes.far.Stdin, pipes.far.Stderr)
	if next.processes, err = os.Open(namespacePath(next.first.Pid, "pid")); err == nil {
		err = k.record.plugIn(next.first.Pid)
	}
	if err == nil {
		_, err = pipes.Stdin.Write([]byte{0})
	}
	pipes.Stdin.Close()
	// Its standard error ends when it becomes the host's init, or fails.
	if words, _ := io.ReadAll(pipes.Stderr); len(words) > 0 {
		return errors.Join(errors.New(strings.TrimSpace(string(words))), err)
	}
	if err != nil || !k.record.Spec.Systemd {
		return err
	}
	return next.awaitSystemd()
}

// start makes the first process die with the keeper. That follows the thread that started it,
// which so has to last as long.
func (l *life) start(command *exec.Cmd) error {
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	go func() {
		_ = onOwnThread(func() error {
			err := command.Start()
			l.first = command.Process
			if started <- err; err != nil {
				return nil
			}
			defer close(l.ended)
			if _ = command.Wait(); command.ProcessState != nil {
				l.status = command.ProcessState.Sys().(syscall.WaitStatus)
			}
			return nil
		})
	}()
	return <-started
}

// awaitSystemd returns once systemctl can be used.
func (l *life) awaitSystemd() error {
	ctx, cancel := patiently()
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		if l.over() {
			return false, errors.New("it exited")
		}
		return exists(fmt.Sprintf("/proc/%d/root/run/systemd/private", l.first.Pid)), nil
	})
	if err != nil {
		return fmt.Errorf("systemd did not start: %w", err)
	}
	return nil
}

// end kills what there is of a life, and removes what it had.
func (k *keeper) end(l *life) error {
	// First, so that as with a real loss of power nobody is told that connections have closed.
	unplugged := k.record.unplug()
	if l.first != nil {
		_ = l.first.Kill() // It may have ended already.
		<-l.ended
	}
	l.processes.Close()
	ctx, cancel := patiently()
	defer cancel()
	return errors.Join(unplugged, removeCgroups(ctx, l.cgroups))
}

// makeCgroups first removes those of a keeper that was killed, which waits out its host.
func makeCgroups() ([]cgroup, error) {
	ctx, cancel := patiently()
	defer cancel()
	if err := removeRecordedCgroups(ctx, "."); err != nil {
		return nil, err
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	groups := planCgroups(string(membership), cgroupMount, "drover-"+strings.ToLower(rand.Text()[:12]))
	if err := writeJSON(cgroupsFile, groups); err != nil {
		return nil, err
	}
	for _, group := range groups {
		if err := group.create(); err != nil {
			return groups, err
		}
	}
	return groups, nil
}
