//go:build e2e

package harness

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

// A Process is one that a home's commands have started.
type Process struct {
	PID, Parent int
	Args        []string
}

// Processes finds the home's commands, agents, supervisors and members. Each has a variable that
// names a folder in the home. Any goroutine may call it.
func (h *Home) Processes() []Process {
	entries, _ := os.ReadDir("/proc")
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !bytes.Contains(procFile(pid, "environ"), []byte("HOME="+h.Dir)) {
			continue
		}
		stat := procFile(pid, "stat")
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			args := strings.Split(strings.TrimRight(string(procFile(pid, "cmdline")), "\x00"), "\x00")
			found = append(found, Process{PID: pid, Parent: parent, Args: args})
		}
	}
	return found
}

// SampleCommandLines collects those of the home's processes until the result is called.
func (h *Home) SampleCommandLines() (end func() string) {
	ctx, cancel := context.WithCancel(h.T.Context())
	var sampler sync.WaitGroup
	var all strings.Builder
	seen := map[string]bool{}
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for _, process := range h.Processes() {
				if line := strings.Join(process.Args, " "); !seen[line] {
					seen[line] = true
					all.WriteString(line + "\n")
				}
			}
		}
	})
	return func() string {
		cancel()
		sampler.Wait()
		return all.String()
	}
}

// procFile is empty for a process that has ended.
func procFile(pid int, name string) []byte {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return content
}

// Process returns one of the home's processes.
func (h *Home) Process(pid int) Process {
	h.T.Helper()
	all := h.Processes()
	at := slices.IndexFunc(all, func(p Process) bool { return p.PID == pid })
	if at < 0 {
		h.T.Fatalf("the home has no process %d", pid)
	}
	return all[at]
}

// Signal signals one of the home's processes. After SIGSTOP it waits until that has begun to stop.
func (h *Home) Signal(pid int, signal syscall.Signal) {
	h.T.Helper()
	Must(h.T, syscall.Kill(h.Process(pid).PID, signal))
	Eventually(h.T, func() error {
		if status := procFile(pid, "status"); signal == syscall.SIGSTOP && len(status) > 0 && !bytes.Contains(status, []byte("State:\tT")) {
			return fmt.Errorf("process %d has not stopped", pid)
		}
		return nil
	})
}

// Kill ends one of the home's processes with kill -9, and waits until it has gone.
func (h *Home) Kill(pid int) {
	h.T.Helper()
	h.Signal(pid, syscall.SIGKILL)
	Eventually(h.T, func() error {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if len(threads) > 1 || len(procFile(pid, "cmdline")) > 0 {
			return fmt.Errorf("process %d outlives kill -9", pid)
		}
		return nil
	})
}

// KillAll ends all of the home's processes, as a power cut would.
func (h *Home) KillAll() error {
	return poll(exitPatience, func() error {
		left := h.Processes()
		for _, process := range left {
			_ = syscall.Kill(process.PID, syscall.SIGKILL) // It may have ended by itself.
		}
		if len(left) > 0 {
			return fmt.Errorf("processes outlive kill -9: %v", left)
		}
		return nil
	})
}

// Crash kills a node's members with their supervisors, so that only Drover can start them again.
func (h *Home) Crash(node api.NodeStatus) {
	h.T.Helper()
	h.T.Logf("crashing %s", node.Name)
	for _, member := range node.Members {
		h.Kill(h.Process(member.PID).Parent)
		h.Kill(member.PID)
	}
}

// Break kills a node's first member and takes its port, so that it exits at each start until mend is called.
func (h *Home) Break(node api.NodeStatus, port int) (mend func()) {
	h.T.Helper()
	h.T.Logf("breaking %s", node.Name)
	h.KillAnd(node, func() { mend = h.TakePort(node.Address, port) })
	return mend
}

// KillAnd kills a node's first member, and does harm before its supervisor can start it again.
func (h *Home) KillAnd(node api.NodeStatus, harm func()) {
	h.T.Helper()
	member := h.Process(node.Members[0].PID)
	h.Signal(member.Parent, syscall.SIGSTOP)
	h.Kill(member.PID)
	harm()
	h.Signal(member.Parent, syscall.SIGCONT)
}

// TakePort listens on a port of a node's address, and hangs up on every caller, until release is called.
func (h *Home) TakePort(address string, port int) (release func()) {
	h.T.Helper()
	// A killed process gives up its ports a moment after it is seen to have gone.
	var listener net.Listener
	Eventually(h.T, func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(port)))
		return err
	})
	testenv.Serve(h.T, listener, func(net.Conn) {})
	return func() { listener.Close() }
}
