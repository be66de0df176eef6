package agent

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A backend keeps a supervisor running for each member that needs one.
type backend interface {
	// install arranges for the member to have a supervisor after a boot too, if that can be done.
	install(member, model.Run) error
	// wake makes sure that a supervisor will read the desired state once the caller has released
	// the machine's lock. Calling it before that state is written leaves no instant at which an
	// order is on disk and nobody is there to carry it out.
	wake(member) error
	// uninstall keeps supervisors from being started again. It ends none.
	uninstall() error
	// keepMesh sees to it that the mesh has a keeper, after a crash and if it can after a boot.
	keepMesh(machine) error
	// dropMesh takes that back.
	dropMesh() error
}

const (
	superviseWord = "supervise"
	// wakeSignal does no harm to a process that is not yet listening, and thaws one that is frozen.
	wakeSignal = syscall.SIGCONT
	// readyWord is what a supervisor says on its standard output once it holds its lock.
	readyWord    = "ready\n"
	readyTimeout = 30 * time.Second
)

// detached runs each supervisor in a session of its own.
type detached struct{ hostMode bool }

func (detached) install(member, model.Run) error { return nil }

func (detached) uninstall() error { return nil }

func (d detached) wake(m member) error { return m.wakeSupervisor(d.spawn) }

// supervised reports whether the member has a supervisor. It waits for nothing.
func (m member) supervised() bool {
	_, held := m.supervisorPID()
	return held
}

func (m member) wakeSupervisor(spawn func(member) error) error {
	pid, held := m.supervisorPID()
	switch {
	case !held:
		return spawn(m)
	case pid <= 0:
		return api.Errorf(api.CodeFailed, "the supervisor of %s runs in another container or on another computer", m.dir).
			WithRemedy("Run Drover there.")
	}
	if err := syscall.Kill(pid, wakeSignal); err != nil {
		return api.Errorf(api.CodeUnavailable, "cannot reach the supervisor of %s, process %d: %v", m.dir, pid, err)
	}
	return nil
}

func (d detached) spawn(m member) error {
	answer, sink, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answer.Close()
	command := &exec.Cmd{
		Path: runningProgram,
		Args: []string{os.Args[0], "agent", superviseWord, m.dir},
		Dir:  "/",
		// The runtime keeps memory for each processor that it may use.
		Env:         m.environment(map[string]string{"GOMAXPROCS": "2"}),
		Stdout:      sink,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if d.hostMode {
		command.Args = append(command.Args, hostFlag)
	}
	if log, err := m.openLog(); err == nil {
		defer log.Close()
		command.Stderr = log
	}
	err = command.Start()
	sink.Close()
	if err != nil {
		return fmt.Errorf("cannot start a supervisor for %s: %w", m.dir, err)
	}
	go func() { _ = command.Wait() }()
	_ = answer.SetReadDeadline(time.Now().Add(readyTimeout))
	if _, err := io.ReadFull(answer, make([]byte, len(readyWord))); err != nil {
		_ = command.Process.Kill()
		return api.Errorf(api.CodeUnavailable, "the supervisor of %s did not start; see %s", m.dir, m.path(logName))
	}
	return nil
}

// A supervisor holds a POSIX lock on supervisorLock. Unlike flock, that can be asked about
// without being taken, names its holder, and is not passed to children. It is lost when its
// holder closes any descriptor of the file, so a supervisor never calls supervisorPID.

func (m member) supervisorPID() (pid int, held bool) {
	file, err := os.Open(m.path(supervisorLock))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &probe); err != nil || probe.Type == unix.F_UNLCK {
		return 0, false
	}
	return int(probe.Pid), true
}

func (m member) lockSupervisor() (*os.File, error) {
	file, err := os.OpenFile(m.path(supervisorLock), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("another supervisor has %s: %w", m.dir, err)
	}
	return file, nil
}
