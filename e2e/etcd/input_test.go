//go:build e2e

package etcd_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// harmless returns a check that, since this call, no member has restarted and no write is lost,
// and that the spec as it is now applies with nothing to do.
func (c *cluster) harmless() (check func()) {
	c.T.Helper()
	traffic, pids, good := c.startTraffic(), c.PIDs(), c.Spec
	return func() {
		c.T.Helper()
		c.Spec = good
		c.requireConverged()
		c.RequireUntouched(pids)
		traffic.Finish()
	}
}

// A version that does not exist is refused at plan time with the valid choices, and begins no operation.
func TestInputUnknownVersion(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	check := c.harmless()
	c.Write("proxy/go.etcd.io/etcd/server/v3/@v/list", []byte("v"+oldest+"\nv"+usual+"\nv"+newest+"\n"))
	c.Setenv("GOPROXY", "file://"+c.Path("proxy"))
	c.Setenv("GOSUMDB", "off")
	for version, words := range map[string]string{"3.6.999": usual, "3.8.0": newest, "3.4.0": "3.5", "latest": "version", "9.9.9": "3.7"} {
		c.Spec.Version = version
		c.Try("plan", "-f", c.File()).Complains(harness.BadInput, "coord.json:", "clusters.coord.version", words)
		c.Try(c.Applying()...).Exits(harness.BadInput)
	}
	harness.Equal(c.Home, "operations", len(c.Operations()), 1)
	check()
}

// Slips in a manifest are all named at once with their places. Scalars reach etcd as typed.
func TestInputManifestSlips(t *testing.T) {
	t.Parallel()
	c := described(t, 1)
	const head = "apiVersion: drover/v1\nname: coord\nclusters:\n  coord:\n    kind: etcd\n    source: registry\n"
	slips := c.Write("slips.yaml", []byte(head+"    version: 3.6.17\n    version: 3.7.4\n    pools: {main: {cuont: 1}}\n"))
	c.Try("apply", "-f", slips, "--yes").Complains(harness.BadInput, "slips.yaml:8:5", "line 7", "slips.yaml:9:20", `did you mean "count"`)
	c.RequireEmpty()

	const tail = "    config: {snapshot-count: 020000, enable-pprof: false}\n    pools: {main: {count: 1}}\n"
	c.Run("apply", "-f", c.Write("plain.yaml", []byte(head+"    version: 3.6.17\n"+tail)), "--yes")
	c.Set(setting, "020000")
	c.Set("enable-pprof", "false")
	c.requireAtRest()
	for _, version := range []string{`3.6`, `"3.6"`, `v3.6.17`} {
		c.Run("plan", "--check", "-f", c.Write("same.yaml", []byte(head+"    version: "+version+"\n"+tail)))
	}
}

// archive packs a program as etcd's makers do.
func archive(t *testing.T, program []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	harness.Must(t, err)
	files := tar.NewWriter(zipper)
	harness.Must(t, files.WriteHeader(&tar.Header{Name: "etcd-linux/etcd", Mode: 0o755, Size: int64(len(program))}))
	_, err = files.Write(program)
	harness.Must(t, errors.Join(err, files.Close(), zipper.Close()))
	return packed.Bytes()
}

// Software from a path or a URL runs. One that is missing, is another version or fails its
// checksum is found out before any member stops.
func TestInputSources(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	program, packed := c.program(usual), archive(t, c.Read(c.program(newest)))
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(c.Write("served/etcd.tar.gz", packed)))))
	t.Cleanup(server.Close)
	c.OwnCache()
	c.Spec.Source = &api.Source{Kind: api.SourcePath, Path: filepath.Dir(program)}
	c.Apply()
	check := c.harmless()

	url, sum, wrong := server.URL+"/etcd.tar.gz", fmt.Sprintf("%x", sha256.Sum256(packed)), strings.Repeat("ab", sha256.Size)
	c.Spec.Version = newest
	for _, bad := range []struct {
		source api.Source
		words  []string
	}{
		{api.Source{Kind: api.SourcePath, Path: c.Path("nowhere")}, []string{c.Path("nowhere"), "no such file"}},
		{api.Source{Kind: api.SourcePath, Path: program}, []string{usual, newest}},
		{api.Source{Kind: api.SourceURL, URL: server.URL + "/gone.tar.gz", SHA256: sum}, []string{"gone.tar.gz", "404"}},
	} {
		c.Spec.Source = &bad.source
		c.Try(c.Applying()...).Complains(harness.BadInput, bad.words...)
	}
	c.Spec.Source = &api.Source{Kind: api.SourceURL, URL: url, SHA256: wrong}
	c.Try(c.Applying()...).Complains(harness.Failed, wrong, sum)
	check()

	traffic := c.startTraffic()
	c.Spec.Version, c.Spec.Source = newest, &api.Source{Kind: api.SourceURL, URL: url, SHA256: sum}
	c.Apply()
	c.requireConverged()

	// What has been fetched needs its server no more.
	server.Close()
	c.Do("replace", "main-1")
	c.requireConverged()
	traffic.Finish()
}

// A port that another program has is found out before the member stops.
func TestInputPortInUse(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	check := c.harmless()
	var releases []func()
	for _, node := range c.Status().Nodes {
		releases = append(releases, c.TakePort(node.Address, metricsPort))
	}
	c.Spec.Metrics = &api.Metrics{Port: metricsPort}
	c.Try(c.Applying()...).Complains(harness.Failed, fmt.Sprint(":", metricsPort), "already in use")
	check()

	for _, release := range releases {
		release()
	}
	c.Spec.Metrics = &api.Metrics{Port: metricsPort}
	c.Apply()
	c.requireConverged()
}

// When the home's disk is full, commands say so and change nothing, and work once there is room.
func TestInputHomeDiskFull(t *testing.T) {
	t.Parallel()
	c := named(harness.New(t), "coord", quickSpec(3))
	c.SmallDisk(c.Dir, 160)
	c.program(usual)
	harness.Must(t, os.Mkdir(c.Path("data"), 0o700))
	c.Spec.Pools["main"] = api.Pool{Count: 3, Volumes: map[string]api.Volume{"data": {Path: c.Path("data")}}}
	c.Apply()
	check := c.harmless()

	free := c.Fill(c.Dir)
	c.Set(setting, "20000")
	c.Try(c.Applying()...).Complains(harness.Failed, c.Dir, "is full")
	c.Try(c.Doing("backup create")...).Complains(harness.Failed, c.Dir, "no space left")
	free()
	harness.Equal(c.Home, "backups", len(c.backups()), 0)
	check()

	c.Set(setting, "20000")
	c.Apply()
	c.requireConverged()
}

// A new member whose disk is too small never gets a vote, and is taken away again.
func TestInputDataDiskFull(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	c.SmallDisk(c.Path("small"), 4)
	check := c.harmless()
	c.Spec.Pools = map[string]api.Pool{"main": {Count: 3}, "small": {Count: 2, Volumes: map[string]api.Volume{"data": {Path: c.Path("small")}}}}
	c.Try(c.Applying()...).Complains(harness.Failed, "no space left on device", "undone", "| failed to create WAL")
	harness.Equal(c.Home, "entries on the volume", c.entries("small"), 0)
	check()
}

// A manifest whose CA key is missing is refused with the file's name. Commands do not need the file.
func TestInputMissingCAKey(t *testing.T) {
	t.Parallel()
	c, authority := described(t, 3), harness.NewAuthority(t, "mine")
	c.useAuthority(authority)
	c.Apply()
	check := c.harmless()
	harness.Must(t, os.Remove(c.Path("ca.key")))
	c.Try(c.Applying()...).Complains(harness.BadInput, "coord.json:", "clusters.coord.tls.ca.key", "ca.key")
	c.Do("rotate-certificates")
	c.useAuthority(authority)
	check()
}

// Without the home's key Drover changes nothing and makes no new key. All is well once it is back.
func TestInputMissingHomeKey(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	check, key := c.harmless(), filepath.Join(c.Dir, "secrets.key")
	harness.Must(t, os.Rename(key, c.Path("key")))
	c.Set(setting, "20000")
	other := named(c.Home, "other", quickSpec(1))
	for _, args := range [][]string{c.Applying(), c.Doing("restart"), c.Doing("replace", "main-1"), {"env", c.Name}, other.Applying()} {
		c.Try(args...).Complains(harness.Failed, key, "is missing")
	}
	if _, err := os.Stat(key); err == nil {
		t.Fatal("a new key was made")
	}
	harness.Must(t, os.Rename(c.Path("key"), key))
	harness.Equal(c.Home, "clusters", len(c.Clusters()), 1)
	check()
}

// A damaged or missing database is never taken for an empty one. The cluster serves on, and the
// way out that the error gives works.
func TestInputDamagedDatabase(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	check := c.harmless()
	database, lastGood := filepath.Join(c.Dir, "drover.db"), filepath.Join(c.Dir, "last-good.db")
	removeDatabase := func() {
		files, err := filepath.Glob(database + "*")
		harness.Must(t, err)
		for _, file := range files {
			harness.Must(t, os.Remove(file))
		}
	}
	requireRefusal := func(words string) {
		t.Helper()
		for _, args := range [][]string{c.Applying(), c.Doing("destroy"), {"status"}} {
			c.Try(args...).Complains(harness.Failed, database, words, lastGood)
		}
	}

	whole := c.Read(lastGood)
	const page = 4096
	for _, damaged := range [][]byte{nil, bytes.Repeat([]byte("junk"), page), whole[:len(whole)/2], append(whole[:page:page], make([]byte, len(whole)-page)...)} {
		removeDatabase()
		harness.Must(t, os.WriteFile(database, damaged, 0o600))
		requireRefusal("is damaged")
		harness.Equal(c.Home, "the damaged file is as it was", bytes.Equal(c.Read(database), damaged), true)
	}
	removeDatabase()
	requireRefusal("is missing")

	harness.Must(t, os.WriteFile(database, c.Read(lastGood), 0o600))
	check()
	c.Do("restart")
}
