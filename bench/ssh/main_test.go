//go:build e2e && linux

// Package ssh_test measures Drover on SSH hosts: beside Ansible, and as the hosts grow in number.
package ssh_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

const oldVersion, newVersion = "3.6.17", "3.7.4"

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// newHome has none of the user's SSH settings or keys.
func newHome(tb testing.TB) *harness.Home {
	home := harness.New(tb)
	for _, version := range []string{oldVersion, newVersion} {
		etcdProgram(home, version) // A first fetch builds it, which needs the user's own home.
	}
	home.HideSSH()
	return home
}

func etcdOn(provider, version string) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: version, Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{"main": {Count: 3, Provider: provider}},
	}
}

// etcdProgram returns the very program that Drover runs.
func etcdProgram(home *harness.Home, version string) string {
	fetched := home.Fetch(api.Spec{Kind: "etcd", Version: version})
	at := slices.IndexFunc(fetched, func(artifact api.Artifact) bool { return artifact.Package == "etcd" })
	return filepath.Join(fetched[at].Path, "etcd")
}
