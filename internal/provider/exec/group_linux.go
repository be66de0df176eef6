package exec

import "syscall"

// ownGroup also ends the program when Drover is killed, so that it cannot race the next Drover's.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
