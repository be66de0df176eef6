//go:build e2e

package app_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/ledger"
)

func TestZooKeeperExample(t *testing.T) {
	example, err := filepath.Abs("../../examples/zookeeper.yaml")
	harness.Must(t, err)
	c := &harness.Cluster{Home: harness.New(t), Name: "zk"}
	c.Fetch(api.Spec{Kind: "app", Package: &api.PackageRef{Name: "zookeeper"}, Version: "3.8.7", Source: &api.Source{Kind: api.SourceRegistry}})
	c.Run("apply", "-f", example, "--yes")
	// Only the user super may read what has this ACL.
	c.Run("run", c.Name, "cli", "command=create /greeting hello ip:192.0.2.1:r\nget /greeting").Says("Created /greeting", "hello")
	client := &ledger.ZooKeeper{}
	client.Follow(c.Env())
	defer client.Close()
	harness.Eventually(t, func() error { return client.Put("key") })

	text := strings.Replace(string(c.Read(example)), "    pools:", "    metrics: {port: 7070}\n    pools:", 1)
	c.Run("apply", "-f", c.Write("metrics.yaml", []byte(text)), "--yes")
	endpoints := c.Status().Endpoints["metrics"]
	harness.Equal(c.Home, "metrics endpoints", len(endpoints), 3)
	for _, endpoint := range endpoints {
		page, err := get(http.DefaultClient, endpoint+"/metrics")
		harness.Must(t, err)
		if !strings.Contains(page, "\nzookeeper_quorumsize 3") || !strings.Contains(page, "\nzookeeper_nodecount{state=") {
			t.Errorf("%s serves:\n%s", endpoint, page)
		}
	}
}

func get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", url, response.Status)
	}
	return string(page), err
}
