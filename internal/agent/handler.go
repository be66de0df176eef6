package agent

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// handlerPatience is how long a process gets to be ready for a signal before it is sent anyway.
const handlerPatience = 10 * time.Second

// awaitHandler waits until the process handles a signal. One that is starting would die of it, and
// HAProxy loses a signal that comes while it is busy with the last.
func (p process) awaitHandler(signal syscall.Signal) {
	for began := time.Now(); time.Since(began) < handlerPatience && p.alive(); time.Sleep(5 * time.Millisecond) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
		ready := signalMask(string(status), "SigCgt:") &^ signalMask(string(status), "SigBlk:")
		if err != nil || ready&(1<<(signal-1)) != 0 {
			return
		}
	}
}

func signalMask(status, field string) uint64 {
	_, rest, _ := strings.Cut(status, field)
	digits, _, _ := strings.Cut(rest, "\n")
	mask, _ := strconv.ParseUint(strings.TrimSpace(digits), 16, 64)
	return mask
}
