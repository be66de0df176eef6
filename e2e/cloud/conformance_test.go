//go:build e2e && linux

package cloud_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/droplets"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/local"
	sandboxed "github.com/drover/drover/internal/provider/sandbox"
	"github.com/drover/drover/internal/provider/ssh"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

// The other clouds run this half of the suite in their own packages. This one starts Python some hundreds of times.
func TestTheExecExampleConforms(t *testing.T) { cloudtest.Run(t, droplets.Start) }

func program() string { return os.Getenv("DROVER_E2E_PROGRAM") }

// A ledger stands for a home.
type ledger struct{}

func (ledger) Installation(context.Context) (string, error)       { return "1a2b3c4d5e", nil }
func (ledger) Pinned(context.Context, string) (string, error)     { return "", nil }
func (ledger) Seed(context.Context, string, bool) ([]byte, error) { return []byte("seed"), nil }

func sshProvider(t *testing.T) *ssh.Provider {
	hosts := ssh.New(ssh.Options{
		Installation: ledger{}.Installation, HostKeys: ledger{}, Executable: program(), Home: t.TempDir(), Getenv: func(string) string { return "" },
	})
	t.Cleanup(func() { hosts.Close() })
	return hosts
}

func matching(patterns ...string) func() []string {
	return func() (paths []string) {
		for _, pattern := range patterns {
			found, _ := filepath.Glob(pattern) // The patterns are well formed.
			paths = append(paths, found...)
		}
		return paths
	}
}

// inCloud returns a provider whose grounds exist.
func inCloud(t *testing.T, start cloudtest.Start) (cloudtest.Source, *lab.Metal) {
	metal := lab.New(t).Metal()
	subject := start(t, metal, new(cloudtest.Trap))
	provider := cloud.New(subject.New(), cloud.Options{Hosts: sshProvider(t), Ledger: ledger{}})
	grounds := model.Grounds{
		ClusterID: cloudtest.ClusterID, Name: "cloud", Cluster: "coord", Provider: subject.Config, Subnet: "10.42.0.0/16", Zones: subject.Zones[:1],
		Rules: []model.Rule{{Purpose: "ssh", Protocol: "tcp", Port: 22, Sources: []string{"0.0.0.0/0"}}},
	}
	harness.Eventually(t, func() error { return provider.EnsureGrounds(t.Context(), grounds) })
	return cloudtest.Source{
		Provider: provider,
		Machine: model.Machine{
			Provider: subject.Config, Node: model.Node{Provider: "cloud", Zone: subject.Zones[0]},
			Shape: model.Shape{Cluster: "coord", Disks: map[string]model.Disk{"data": {GiB: 10}}},
		},
		Left: func() []string {
			return slices.AppendSeq(slices.Collect(maps.Keys(metal.Machines())), maps.Keys(metal.Disks()))
		},
	}, metal
}

func TestEveryProviderConforms(t *testing.T) {
	t.Run("local", func(t *testing.T) {
		dir := t.TempDir()
		cloudtest.RunProvider(t, cloudtest.Source{
			Provider: local.New(local.Options{Dir: dir, Executable: program()}),
			Machine:  model.Machine{Provider: api.Provider{Kind: api.LocalProvider}}, Left: matching(dir + "/coord-*"),
		})
	})
	t.Run("sandbox", func(t *testing.T) {
		testenv.Need(t, sandbox.Privileged(), "sandbox machines need root")
		dir := filepath.Join(t.TempDir(), "sandbox")
		cloudtest.RunProvider(t, cloudtest.Source{
			Provider: sandboxed.New(sandboxed.Options{Dir: dir, Executable: program()}),
			Machine:  model.Machine{Provider: api.Provider{Kind: api.SandboxProvider}}, Left: matching(dir+"/*/coord-*", dir+"/*/*/coord-*"),
		})
	})
	t.Run("ssh", func(t *testing.T) {
		hosts := lab.New(t)
		host := hosts.Host(lab.Options{})
		cloudtest.RunProvider(t, cloudtest.Source{
			Provider: sshProvider(t), Machine: model.Machine{Provider: hosts.OpenProvider(host)}, Left: matching(host.Sandbox.Disk() + "/drover*"),
		})
	})
	for _, emulator := range emulators() {
		t.Run(emulator.name, func(t *testing.T) {
			source, _ := inCloud(t, emulator.start)
			cloudtest.RunProvider(t, source)
		})
	}
}
