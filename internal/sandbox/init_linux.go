package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// containerName tells systemd that the kernel and the hardware are not its own.
const containerName = "drover"

// boot is a host's first process. It begins in the host's folder, builds the host, and becomes its init.
func boot() error {
	runtime.LockOSThread() // Cgroups, their namespace and capabilities are this thread's.
	var (
		host   record
		groups []cgroup
	)
	if err := errors.Join(readJSON(recordFile, &host), readJSON(cgroupsFile, &groups)); err != nil {
		return err
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return err
	}
	host.Spec.Hide = append(host.Spec.Hide, filepath.Dir(filepath.Dir(dir)))
	if err := rootCgroups(groups); err != nil {
		return fmt.Errorf("cannot enter the host's cgroups: %w", err)
	}
	if err := unix.Sethostname([]byte(host.Spec.Name)); err != nil {
		return fmt.Errorf("cannot name the host %q: %w", host.Spec.Name, err)
	}
	if err := buildRoot(host.Spec, groups); err != nil {
		return err
	}
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return errors.New("the host was given no network")
	}
	return becomeInit(host.Spec)
}

// rootCgroups makes the host's cgroups the top of all that it sees.
func rootCgroups(groups []cgroup) error {
	if err := joinCgroups(groups, ""); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return err
	}
	return joinCgroups(groups, leafName)
}

func joinCgroups(groups []cgroup, child string) error {
	for _, group := range groups {
		if err := group.join(child); err != nil {
			return err
		}
	}
	return nil
}

func becomeInit(spec Spec) error {
	program, args := ownProgram, append(ownArgs(wordInit), spec.Startup...)
	if spec.Systemd {
		if program = FindSystemd("/"); program == "" {
			return errors.New("systemd is not installed")
		}
		args = []string{program, "--system", "--unit=multi-user.target"}
	}
	// A thread that was not the first has to ask again to die with the keeper.
	if err := errors.Join(dropCapabilities(), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)); err != nil {
		return err
	}
	keeper, errKeeper := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, firstExtraFile)
	null, errNull := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err := errors.Join(errKeeper, errNull, unix.Dup3(null, 0, 0), unix.Dup3(null, 1, 0), unix.Dup3(null, 2, 0)); err != nil {
		return err
	}
	err := syscall.Exec(program, args, append(environment(), "container="+containerName))
	return errors.Join(fmt.Errorf("cannot run %s: %w", program, err), unix.Dup3(keeper, 2, 0))
}

// reap is the init of a host without systemd.
func reap(startup []string) error {
	// Signals that are caught, unlike those that are ignored, are as usual again in its children.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals)
	if len(startup) > 0 {
		command := exec.Command(startup[0], startup[1:]...)
		command.Env, command.SysProcAttr = environment(), &syscall.SysProcAttr{Setsid: true}
		if err := command.Start(); err != nil {
			return err
		}
	}
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			<-signals
		}
	}
}

// enter begins in a host's PID namespace and folder. It joins the rest of the host, and becomes the command.
func enter(first string, args []string) error {
	runtime.LockOSThread()
	pid, err := strconv.Atoi(first)
	if err != nil {
		return err
	}
	var groups []cgroup
	if err := readJSON(cgroupsFile, &groups); err != nil {
		return err
	}
	if err := joinCgroups(groups, leafName); err != nil {
		return err
	}
	// Only a thread that shares its root with no other may change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range []string{"cgroup", "ipc", "uts", "net", "mnt"} {
		namespace, err := unix.Open(namespacePath(pid, kind), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Setns(namespace, 0)
		}
		if err != nil {
			return fmt.Errorf("cannot enter the host's %s namespace: %w", kind, err)
		}
	}
	if err := dropCapabilities(); err != nil {
		return err
	}
	_ = os.Chdir("/root") // Without a home it runs in /.
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, args, os.Environ()))
}
