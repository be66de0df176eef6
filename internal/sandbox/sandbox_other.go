//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
)

var errNotLinux = errors.New("sandbox hosts need Linux")

// Main runs `drover agent sandbox ARGS`, and returns its exit status.
func Main([]string) int {
	fmt.Fprintln(os.Stderr, errNotLinux)
	return 1
}

// Privileged reports whether this process may make hosts.
func Privileged() bool { return false }

// Bridge opens the network namespace of the bridge.
func (Network) Bridge(context.Context) (*os.File, error) { return nil, errNotLinux }

// OpenTerminal returns both sides of a new terminal of the host's.
func (*Host) OpenTerminal(context.Context) (near, far *os.File, err error) {
	return nil, nil, errNotLinux
}

func (Network) openBridge(context.Context) (*os.File, error) { return nil, errNotLinux }
func (Network) removeUplink(subnet) error                    { return nil }
func (*Host) makeFolders() error                             { return errNotLinux }
func (*Host) startKeeper(*os.File) error                     { return errNotLinux }

// CheckIsland says why hosts cannot have addresses in a subnet.
func (Network) CheckIsland(netip.Prefix) error { return errNotLinux }

func (*Host) openIsland(*os.File) error { return errNotLinux }

func (Network) closeIslands([]string) error { return nil }
