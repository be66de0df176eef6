//go:build !linux

package agent

import (
	"errors"
	"os"
	"syscall"
)

// Members run only on Linux. These let the rest of Drover build elsewhere.

func ticksNow() uint64 { return 0 }

func allowLowPorts(*syscall.SysProcAttr) {}

func dieWithParent(*syscall.SysProcAttr) {}

func detach(string) error { return errors.ErrUnsupported }

func asUser(account, func() error) error { return errors.ErrUnsupported }

func copyLabel(_, _ *os.File) {}

func restartKernel() error { return errors.ErrUnsupported }
