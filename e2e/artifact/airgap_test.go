//go:build e2e

// Package artifact_test carries real software across an air gap, and runs it where nothing is installed.
package artifact_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func etcdAt(h *harness.Home, version string) string {
	return h.Manifest("shop", map[string]api.Spec{"coord": {Kind: "etcd", Version: version, Pools: map[string]api.Pool{"main": {Count: 1}}}})
}

// cutOff returns a home with an empty cache, no registry's client, and a mirror that must not be asked.
func cutOff(t *testing.T) *harness.Home {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the far side asked for %s", r.URL)
		http.NotFound(w, r)
	}))
	t.Cleanup(mirror.Close)
	h := harness.New(t)
	h.OwnCache()
	h.Setenv("PATH", h.Path("nothing"))
	h.Setenv("DROVER_SOURCES", "")
	for _, name := range []string{"ETCD", "KAFKA", "JAVA"} {
		h.Setenv("DROVER_"+name+"_MIRROR", mirror.URL)
	}
	return h
}

func TestABundleCreatesUpgradesAndRestoresEtcd(t *testing.T) {
	near := harness.New(t)
	near.Patience = harness.FetchPatience
	bundle := near.Path("shop.bundle")
	written := harness.JSON[struct{ SHA256 string }](near, "artifact", "bundle", "-f", etcdAt(near, "3.7.4"), "--from", "coord=3.5.37", "--out", bundle)

	far := cutOff(t)
	whole := far.Read(bundle)
	far.Try("apply", "-f", etcdAt(far, "3.5"), "--yes", "--bundle", far.Write("cut", whole[:len(whole)/2])).Complains(harness.BadInput, "cut short")
	far.Run("apply", "-f", etcdAt(far, "3.5"), "--yes", "--bundle", bundle, "--allow", "outage")
	far.Run("apply", "-f", etcdAt(far, "3.7"), "--yes", "--allow", "outage")
	backup := harness.JSON[api.Backup](far, "backup", "create", "coord")

	harness.Must(t, os.RemoveAll(far.Path("cache")))
	far.Run("artifact", "import", bundle).Says(written.SHA256)
	far.Run("backup", "restore", "coord", backup.ID, "--yes", "--allow", "data-loss,outage")
	if status := far.Clusters()[0]; status.Version != "3.7.4" || status.Health != api.Healthy {
		t.Errorf("the cluster is %s at %s", status.Health, status.Version)
	}
}

func TestABundleNeedsNoHostAndSparesOtherFiles(t *testing.T) {
	h := harness.New(t)
	h.Patience = harness.FetchPatience
	file := h.Write("hosts.yaml", []byte(`apiVersion: drover/v1
name: shop
providers:
  rack: {kind: ssh, key: {file: missing}, hosts: [{address: "127.0.0.1:1"}]}
clusters:
  coord: {kind: etcd, version: 3.6.17, pools: {main: {count: 1, provider: rack}}}
`))
	h.Run("artifact", "fetch", "-f", file).Says("etcdutl")
	h.Try("artifact", "bundle", "-f", file, "--out", file).Complains(harness.BadInput, "is not a bundle")
	h.Try("artifact", "bundle", "-f", file, "--out", "b", "--platform", "arm64").Complains(harness.BadInput, "linux/arm64")
	h.Try("artifact", "bundle", "-f", file, "--out", "b", "--from", "cord=3.5.37").Complains(harness.BadInput, "coord")

	disk := h.Path("small")
	h.SmallDisk(disk, 1)
	h.Try("artifact", "bundle", "-f", file, "--out", filepath.Join(disk, "b")).Complains(harness.Failed, "no space left")
	if left, _ := os.ReadDir(disk); len(left) > 0 {
		t.Errorf("a cut write left %v", left)
	}
}
