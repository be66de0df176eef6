package agent

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is told from any other that has had its PID by its start time and the boot's id.
type process struct {
	PID   int    `json:"pid,omitempty"`
	Ticks uint64 `json:"ticks,omitempty"`
	Boot  string `json:"boot,omitempty"`
}

type processInfo struct {
	process
	parent, group, session int
	dead                   bool
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// sinceBoot is a clock that all processes share, and that nobody sets.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

func inspect(pid int) processInfo {
	// These count from the field after the name, which may itself hold spaces and brackets.
	const state, parent, group, session, threads, started = 0, 1, 2, 3, 17, 19
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return processInfo{dead: true}
	}
	info := processInfo{process: process{PID: pid, Boot: bootID()}}
	info.parent, _ = strconv.Atoi(fields[parent])
	info.session, _ = strconv.Atoi(fields[session])
	info.group, _ = strconv.Atoi(fields[group])
	info.Ticks, _ = strconv.ParseUint(fields[started], 10, 64)
	// A zombie whose other threads are still exiting holds on to its ports and files.
	info.dead = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return info
}

func (p process) alive() bool {
	if p.PID <= 1 {
		return false
	}
	now := inspect(p.PID)
	return !now.dead && now.process == p
}

func (p process) signal(signal syscall.Signal) {
	if p.alive() {
		_ = syscall.Kill(p.PID, signal)
	}
}

// signalGroup signals the group that the process leads, or the process alone if it leads none.
func (p process) signalGroup(signal syscall.Signal) {
	if p.alive() && syscall.Kill(-p.PID, signal) != nil {
		_ = syscall.Kill(p.PID, signal)
	}
}

// pollExit returns when the process has ended.
func (p process) pollExit() {
	for span := time.Millisecond; p.alive(); span = min(2*span, 100*time.Millisecond) {
		time.Sleep(span)
	}
}

// liveProcess returns the process that the status speaks of, if it lives.
func (m member) liveProcess(last status) process {
	switch {
	case last.Process.alive():
		return last.Process
	case last.Phase == phaseIdle || last.Process.PID != 0 || last.Process.Boot != bootID():
		return process{}
	}
	// It was being started, and its supervisor has not recorded it, or died before it could.
	var oldest process
	for _, found := range m.processes() {
		if found.session == found.PID && found.Ticks >= last.Process.Ticks && !isSupervisor(found.PID) && (oldest.PID == 0 || found.Ticks < oldest.Ticks) {
			oldest = found.process
		}
	}
	return oldest
}

func (m member) processes() []processInfo {
	return findProcesses(func(dir string) bool { return dir == m.dir })
}

func (m machine) processes() []processInfo {
	return findProcesses(func(dir string) bool { return filepath.Dir(dir) == m.path(membersDir) })
}

// findProcesses returns the other processes that belong to a member whose folder is wanted. It
// needs no file of the member's. A working folder is no proof: anyone's shell may be in there.
func findProcesses(wanted func(memberDir string) bool) []processInfo {
	return selectProcesses(func(pid int) bool { return belongs(pid, wanted) })
}

// selectProcesses never returns this process or the machine's first.
func selectProcesses(matches func(pid int) bool) []processInfo {
	entries, _ := os.ReadDir("/proc")
	var found []processInfo
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == 1 || pid == os.Getpid() || !matches(pid) {
			continue
		}
		// The second look shows that the PID did not change hands in between.
		if info := inspect(pid); !info.dead && matches(pid) {
			found = append(found, info)
		}
	}
	return found
}

// belongs looks for either sign that a supervisor puts on what it starts, since software may
// wipe one of them: its errors go to the member's log, and its HOME is the member's folder.
func belongs(pid int, wanted func(memberDir string) bool) bool {
	output, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/2", pid))
	if dir, name := filepath.Split(strings.TrimSuffix(output, " (deleted)")); err == nil && name == logName && wanted(filepath.Clean(dir)) {
		return true
	}
	return slices.ContainsFunc(procList(pid, "environ"), func(variable string) bool {
		dir, ok := strings.CutPrefix(variable, "HOME=")
		return ok && wanted(dir)
	})
}

func isSupervisor(pid int) bool {
	words := procList(pid, "cmdline")
	return len(words) > 2 && words[1] == "agent" && words[2] == superviseWord
}

func procList(pid int, name string) []string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return strings.Split(string(content), "\x00")
}
