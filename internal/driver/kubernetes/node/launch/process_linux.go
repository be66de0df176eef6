package launch

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A process is known by its PID.
type process int

// processes returns those whose command lines match.
func processes(match func(words []string) bool) []process {
	entries, _ := os.ReadDir("/proc") // Without /proc nothing can have run.
	var found []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && process(pid).alive() && match(process(pid).words()) {
			found = append(found, process(pid))
		}
	}
	return found
}

// read returns nothing for a process that has gone.
func (p process) read(file string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p, file))
	return string(data)
}

func (p process) words() []string { return strings.Split(p.read("cmdline"), "\x00") }

// alive is false for a zombie, which has no command line.
func (p process) alive() bool { return p.read("cmdline") != "" }

func (p process) status(field string) string {
	_, rest, _ := strings.Cut(p.read("status"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func (p process) parent() process {
	pid, _ := strconv.Atoi(p.status("PPid"))
	return process(pid)
}

// heeds reports whether the process handles a signal. A container's first process gets no other,
// and one that waits for signals shows as blocking all but those.
func (p process) heeds(signal syscall.Signal) bool {
	caught, _ := strconv.ParseUint(p.status("SigCgt"), 16, 64)
	blocked, _ := strconv.ParseUint(p.status("SigBlk"), 16, 64)
	return caught&(1<<(signal-1)) != 0 || blocked != 0
}

func signalAll(all []process, signal syscall.Signal) {
	for _, p := range all {
		if p > 1 {
			_ = syscall.Kill(int(p), signal) // It may have ended, and callers look again.
		}
	}
}

func allGone(all []process) func() bool {
	return func() bool { return !slices.ContainsFunc(all, process.alive) }
}
