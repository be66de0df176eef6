package agent

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/model"
)

// Traits are all unset for a machine that is only a folder on a computer.
func (a agent) Traits(context.Context) (model.Traits, error) {
	if !a.hostMode {
		return model.Traits{}, nil
	}
	return model.Traits{
		Root: true, Systemd: systemdRuns(), CgroupV2: exists("/sys/fs/cgroup/cgroup.controllers"), Confined: confined(),
		ResolvConf: firstWithResolvers("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"),
	}, nil
}

// systemdRuns is the test that sd_booted(3) makes.
func systemdRuns() bool { return exists("/run/systemd/system") }

func confined() bool {
	const sysResource = 24
	return unix.Access("/proc/sys/kernel/hostname", unix.W_OK) != nil || !capable(sysResource)
}

// capable reports whether this process has the capability with that number.
func capable(number uint) bool {
	status, _ := os.ReadFile("/proc/self/status")
	for line := range strings.Lines(string(status)) {
		if digits, found := strings.CutPrefix(line, "CapEff:"); found {
			set, _ := strconv.ParseUint(strings.TrimSpace(digits), 16, 64)
			return set&(1<<number) != 0
		}
	}
	return false
}

// firstWithResolvers returns the first file that names resolvers and none on loopback, which a
// container could not reach.
func firstWithResolvers(paths ...string) string {
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		var resolvers []netip.Addr
		for line := range strings.Lines(string(content)) {
			if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
				if address, err := netip.ParseAddr(fields[1]); err == nil {
					resolvers = append(resolvers, address)
				}
			}
		}
		if len(resolvers) > 0 && !slices.ContainsFunc(resolvers, netip.Addr.IsLoopback) {
			return path
		}
	}
	return ""
}
