//go:build e2e

package access_test

import (
	"archive/zip"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

func unzip(t *testing.T, path string) map[string]string {
	archive, err := zip.OpenReader(path)
	harness.Must(t, err)
	defer archive.Close()
	files := map[string]string{}
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		harness.Must(t, err)
		files[file.Name] = string(data)
	}
	return files
}

func TestASupportBundleHoldsWhatCanBeReadOfABrokenCluster(t *testing.T) {
	h := harness.New(t)
	c := etcd(h)
	c.Resize("main", 3)
	c.Apply()
	h.Crash(c.Node("main-2"))
	gone := c.Node("main-3")
	h.Crash(gone)
	harness.Must(t, os.RemoveAll(gone.Folder))

	h.Run("support", c.Name).Says("Wrote coord-support.zip", "it lacks logs/main-3/etcd.log")
	files := unzip(t, h.Path("coord-support.zip"))
	for name, text := range map[string]string{
		"version.json": "platform", "status.json": `"unavailable"`, "why.json": "main-3", "history.json": "3.6.17",
		"operations.json": `"succeeded"`, "events.json": "main-1", "missing.txt": "logs/main-3/etcd.log: ",
		"logs/main-1/etcd.log": "ready to serve", "logs/main-2/etcd.log": "ready to serve",
	} {
		harness.Equal(h, name+" shows "+text, strings.Contains(files[name], text), true)
	}
	info, err := os.Stat(h.Path("coord-support.zip"))
	harness.Must(t, err)
	harness.Equal(h, "its mode", info.Mode(), 0o600)

	h.Try("support", c.Name, "--out", "no/such/folder.zip").Complains(harness.Failed, "cannot write no/such/folder.zip", "--out")
	h.Try("support", "cord").Complains(harness.BadInput, "coord")
}
