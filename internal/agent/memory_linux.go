package agent

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseProgram unmaps the pages of code and constants that have been used so far. Start-up
// touches most of the binary, and the little that a supervisor needs comes back when it is used.
func releaseProgram() {
	maps, _ := os.ReadFile("/proc/self/smaps")
	var from, to uintptr
	var access, inode string
	for line := range strings.Lines(string(maps)) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && strings.Contains(fields[0], "-"):
			access, inode = fields[1], fields[4]
			if _, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to); err != nil {
				return
			}
		// A page that differs from its file, as one does after relocation, would be lost.
		case len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] != "0":
			inode = "0"
		case len(fields) == 3 && fields[0] == "Swap:" && fields[1] == "0" && inode != "0" && !strings.Contains(access, "w"):
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
		}
	}
}
