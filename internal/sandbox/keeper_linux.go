package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

const (
	// firstExtraFile is the descriptor of the first of a child's ExtraFiles.
	firstExtraFile = 3
	// watchEvery is how often a keeper looks whether it is still wanted.
	watchEvery = 2 * time.Second
	// patience bounds each thing that a keeper waits for.
	patience = 2 * time.Minute
)

// startKeeper needs the network's lock. The keeper is handed a socket that listens already, so
// that it can be asked at once and no second one is started.
func (h *Host) startKeeper(bridge *os.File) error {
	socket, err := listen(h.dir)
	if err != nil {
		return err
	}
	defer socket.Close()
	output, err := os.OpenFile(filepath.Join(h.dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	command := ownCommand(wordKeep, h.dir)
	if self, _ := os.Executable(); h.network.Executable != "" && h.network.Executable != self {
		command.Path = h.network.Executable
	}
	command.Dir, command.Stderr, command.ExtraFiles = h.dir, output, []*os.File{socket}
	if err := inNamespace(bridge, unix.CLONE_NEWNET, command.Start); err != nil {
		return fmt.Errorf("cannot start the host's keeper: %w", err)
	}
	go func() { _ = command.Wait() }() // Only reaps it, if this process lives that long.
	return nil
}

func listen(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	if err := disk.UnlessMissing(os.Remove(filepath.Join(dir, socketFile))); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", socketAddress(folder))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	return listener.File()
}

// A keeper serves one host, and works in its folder.
type keeper struct {
	dir    string
	record record
	// power is held while the host is booted or stopped, and while a command is started on it.
	power sync.Mutex
	// running is nil while the host is down.
	running atomic.Pointer[life]
	exit    chan struct{}
}

func keep(dir string) error {
	k := &keeper{dir: dir, exit: make(chan struct{}, 1)}
	if err := readJSON(recordFile, &k.record); err != nil {
		return err
	}
	socket := os.NewFile(firstExtraFile, socketFile)
	listener, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		return err
	}
	closeInheritedOnExec()
	syscall.Umask(0o022)
	go k.accept(listener.(*net.UnixListener))
	for k.wanted() {
		select {
		case <-k.exit:
			return k.shutDown()
		case <-time.After(watchEvery):
		}
	}
	return k.shutDown()
}

// closeInheritedOnExec keeps from the host what the user's shell left open.
func closeInheritedOnExec() {
	_ = unix.CloseRange(firstExtraFile, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC) // Older kernels cannot.
}

// wanted is false once the host's folder is deleted, or the process that it is tied to has ended.
func (k *keeper) wanted() bool {
	if tie := k.record.Spec.TiedTo; tie > 0 && errors.Is(syscall.Kill(tie, 0), syscall.ESRCH) {
		return false
	}
	_, err := os.Stat(socketFile)
	return !errors.Is(err, os.ErrNotExist)
}

func (k *keeper) shutDown() error {
	k.power.Lock() // For good: nothing boots the host again.
	return k.powerOff()
}

func (k *keeper) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			log.Print(err)
			time.Sleep(watchEvery)
			continue
		}
		go func() {
			defer conn.Close()
			answer, err := k.serve(conn)
			if err != nil {
				answer = reply{Error: err.Error(), Down: errors.Is(err, ErrDown)}
			}
			_ = json.NewEncoder(conn).Encode(answer) // The caller may have gone.
		}()
	}
}

func (k *keeper) serve(conn *net.UnixConn) (reply, error) {
	files, err := receiveFiles(conn)
	defer closeAll(files...)
	if err != nil {
		return reply{}, err
	}
	var ask request
	if err := json.NewDecoder(conn).Decode(&ask); err != nil {
		return reply{}, err
	}
	switch ask.Verb {
	case verbStatus:
		answer := reply{Keeper: os.Getpid()}
		if running := k.running.Load(); running != nil {
			answer.Init = running.first.Pid
		}
		return answer, nil
	case verbBoot:
		return reply{}, k.switching(k.powerOn)
	case verbPowerOff:
		return reply{}, k.switching(k.powerOff)
	case verbExit:
		k.exit <- struct{}{}
		select {} // The answer is that the connection ends with the process.
	case verbRun:
		return k.run(conn, ask, files)
	}
	return reply{}, fmt.Errorf("the host's keeper is of an older Drover, and cannot %s", ask.Verb)
}

func (k *keeper) switching(change func() error) error {
	k.power.Lock()
	defer k.power.Unlock()
	return change()
}

func receiveFiles(conn *net.UnixConn) (files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := unix.ParseUnixRights(&message) // Any other kind holds none.
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "stream"))
		}
	}
	return files, err
}

// run is the parent of a command. A host cannot finish dying until all its processes are
// reaped, so that must not be left to a caller, who may be suspended.
func (k *keeper) run(conn *net.UnixConn, ask request, files []*os.File) (reply, error) {
	if len(files) != 3 || len(ask.Args) == 0 {
		return reply{}, errors.New("a command needs a program and three streams")
	}
	command := ownCommand()
	command.Stdin, command.Stdout, command.Stderr = files[0], files[1], files[2]
	command.Env, command.SysProcAttr.Setctty = append(command.Env, ask.Env...), ask.Terminal
	var running *life
	err := k.switching(func() error {
		if running = k.running.Load(); running == nil || running.goingDown() {
			return ErrDown
		}
		command.Args = append(ownArgs(wordEnter, fmt.Sprint(running.first.Pid)), ask.Args...)
		err := inNamespace(running.processes, unix.CLONE_NEWPID, command.Start)
		if errors.Is(err, unix.ENOMEM) {
			return ErrDown // So the kernel says that the namespace's first process has ended.
		}
		return err
	})
	if err != nil {
		return reply{}, err
	}
	closeAll(files...)
	_ = json.NewEncoder(conn).Encode(reply{}) // If the caller has gone, the read below ends.
	go func() {
		awaitHangUp(conn, running)
		_ = command.Process.Kill()
	}()
	// On its way down systemd waits for every process, but only looks when a child of its own ends.
	defer func() { _ = running.first.Signal(syscall.SIGCHLD) }()
	if err := command.Wait(); command.ProcessState == nil {
		return reply{}, err
	}
	status := command.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return reply{Status: 128 + int(status.Signal())}, nil
	}
	return reply{Status: status.ExitStatus()}, nil
}

// awaitHangUp returns when the caller has gone, or when a real host would have ended its logins.
func awaitHangUp(conn *net.UnixConn, running *life) {
	for !running.goingDown() {
		_ = conn.SetReadDeadline(time.Now().Add(250 * time.Millisecond))
		if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

func patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), patience)
}
