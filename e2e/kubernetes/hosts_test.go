//go:build e2e

package kubernetes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sandbox"
)

func (p *plane) hostNetwork() sandbox.Network {
	return sandbox.Network{Dir: filepath.Join(p.Dir, "sandbox")}
}

// sandboxHosts returns them by their ids.
func (p *plane) sandboxHosts() map[string]*sandbox.Host {
	p.T.Helper()
	ids, err := p.hostNetwork().List()
	harness.Must(p.T, err)
	hosts := map[string]*sandbox.Host{}
	for _, id := range ids {
		hosts[id], err = p.hostNetwork().Host(id)
		harness.Must(p.T, err)
	}
	return hosts
}

// requireNoSpareHost fails if a host is no node's.
func (p *plane) requireNoSpareHost() {
	p.T.Helper()
	harness.Equal(p.Home, "hosts", len(p.sandboxHosts()), len(p.Status().Nodes))
}

// loseHost ends a node's host and its disk behind Drover's back.
func (p *plane) loseHost(node string) {
	p.T.Helper()
	address := p.Node(node).Address
	for id, host := range p.sandboxHosts() {
		if host.Address().String() == address {
			harness.Must(p.T, p.hostNetwork().Destroy(p.T.Context(), id))
			return
		}
	}
	p.T.Fatalf("%s has no host", node)
}

// leavesNothing fails unless destroy removes every process, mount, link and cgroup of the hosts.
func (p *plane) leavesNothing(destroy func()) {
	p.T.Helper()
	traces := []string{p.hostNetwork().Dir}
	for _, host := range p.sandboxHosts() {
		traces = append(traces, p.tracesOf(host)...)
	}
	destroy()
	p.RequireEmpty()
	for _, trace := range traces {
		harness.Eventually(p.T, func() error {
			if _, err := os.Stat(trace); err == nil {
				return fmt.Errorf("%s is left", trace)
			}
			return nil
		})
	}
	harness.Equal(p.Home, "a mount is left", strings.Contains(string(p.Read("/proc/self/mountinfo")), p.Root), false)
}

// tracesOf returns the kernel's paths for a host. Its other processes cannot outlive its first,
// nor its pods' cgroups its own, nor its own links and mounts its processes.
func (p *plane) tracesOf(host *sandbox.Host) []string {
	p.T.Helper()
	processes, err := host.Processes(p.T.Context())
	harness.Must(p.T, err)
	var cgroups []string
	for line := range strings.Lines(string(p.Read(fmt.Sprintf("/proc/%d/cgroup", processes.Init)))) {
		if _, path, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), "/init.scope"), ":/"); strings.Contains(path, "drover-") {
			v1, _ := filepath.Glob("/sys/fs/cgroup/*/" + path)
			v2, _ := filepath.Glob("/sys/fs/cgroup/" + path)
			cgroups = append(append(cgroups, v1...), v2...)
		}
	}
	harness.Equal(p.Home, "the host has cgroups", len(cgroups) > 0, true)
	link := fmt.Sprintf("/sys/class/net/drover%x", host.Address().AsSlice()[:3])
	_, err = os.Stat(link)
	harness.Must(p.T, err)
	return append(cgroups, link, fmt.Sprint("/proc/", processes.Keeper), fmt.Sprint("/proc/", processes.Init))
}
