package mesh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

const (
	// Word follows `drover agent` in the commands of this package.
	Word = "mesh"
	// KeepWord runs the keeper, and watchWord what restarts it on a host without systemd.
	KeepWord  = "keep"
	watchWord = "watch"

	// wakeSignal does no harm to a process that is not yet listening, and thaws one that is frozen.
	wakeSignal   = syscall.SIGCONT
	restartDelay = 100 * time.Millisecond
	startLimit   = 30 * time.Second
	longestLog   = 1 << 20
)

// Main runs `drover agent mesh`, and returns its exit status.
func Main(args []string) int {
	err := errors.New("usage: drover agent mesh keep FOLDER | watch FOLDER PROGRAM")
	switch {
	case len(args) == 2 && args[0] == KeepWord:
		err = keep(Folder(args[1]))
	case len(args) == 3 && args[0] == watchWord:
		err = watch(Folder(args[1]), args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "drover agent mesh:", err)
		return 1
	}
	return 0
}

// Watch sees to it that the program's keeper runs until the host goes down or the folder is removed.
func (f Folder) Watch(program string) error {
	if holder(watcherLock) != 0 {
		return nil
	}
	command := ownCommand(program, watchWord, string(f), program)
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }()
	return nil
}

func ownCommand(program string, args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: program, Args: append([]string{"drover", "agent", Word}, args...), Dir: "/", Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// watch starts the program by its path, so a keeper that ends is followed by the newest build.
func watch(f Folder, program string) error {
	held, err := hold(watcherLock)
	if err != nil {
		return err
	}
	defer held.Close()
	for ; ; time.Sleep(restartDelay) {
		if _, err := os.Stat(f.path(meshName)); err != nil {
			return disk.UnlessMissing(err)
		}
		if holder(keeperLock) == 0 {
			f.runLogged(ownCommand(program, KeepWord, string(f)))
		}
	}
}

func (f Folder) runLogged(command *exec.Cmd) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(f.path(logName)); err == nil && info.Size() > longestLog {
		flags |= os.O_TRUNC
	}
	if log, err := os.OpenFile(f.path(logName), flags, 0o600); err == nil {
		defer log.Close()
		command.Stderr = log
	}
	_ = command.Run() // It has logged why it ended.
}

// Running reports whether a keeper does.
func Running() bool { return holder(keeperLock) != 0 }

// Await wakes the keeper, and returns once it has put the mesh with this digest into effect.
func (f Folder) Await(ctx context.Context, digest string) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for woken := 0; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if pid := holder(keeperLock); pid > 0 && pid != woken {
			_, woken = syscall.Kill(pid, wakeSignal), pid
		}
		switch last, live := liveStatus(); {
		case live && last.Digest == digest:
			return nil
		case live && last.Tried == digest && last.Problem != "":
			return api.Errorf(api.CodeFailed, "the mesh cannot be set up: %s", last.Problem)
		}
	}
	return api.Errorf(api.CodeUnavailable, "the process that keeps the mesh has not answered").
		WithRemedy("See %s on the host, or the journal if it runs systemd.", f.path(logName))
}

// Remove ends the keeper, and leaves the host as it was before the mesh. It can be repeated.
func (f Folder) Remove(ctx context.Context) error {
	if !f.Exists() {
		return nil
	}
	// Without this file, a keeper that is just starting only clears up and ends.
	if err := disk.UnlessMissing(os.Remove(f.path(meshName))); err != nil {
		return err
	}
	for _, lock := range []string{watcherLock, keeperLock} {
		for pid := holder(lock); pid > 0; pid = holder(lock) {
			if ctx.Err() != nil {
				return api.Errorf(api.CodeUnavailable, "process %d, which keeps the mesh, has not ended", pid)
			}
			_ = syscall.Kill(pid, syscall.SIGKILL)
			time.Sleep(time.Millisecond)
		}
	}
	if err := tearDown(); err != nil {
		return fmt.Errorf("cannot remove the mesh: %w", err)
	}
	return os.RemoveAll(string(f))
}

// hold takes a POSIX lock, which names its holder to those who ask and ends with it.
func hold(path string) (*os.File, error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("another process holds %s: %w", path, err)
	}
	return file, nil
}

// holder returns the process that has a lock, or zero. That process must not ask, or it loses it.
func holder(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &probe); err != nil || probe.Type == unix.F_UNLCK {
		return 0
	}
	return int(probe.Pid)
}
