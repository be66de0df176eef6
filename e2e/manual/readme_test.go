//go:build e2e

package manual_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

func TestTheReadme(t *testing.T) {
	c := described(t)
	c.Patience = harness.FetchPatience
	clone, err := filepath.Abs(checkout)
	harness.Must(t, err)
	c.Setenv("clone", clone)
	c.Type(`cd "$clone"`, c.Blocks(checkout+"README.md", "Drover")[0]).Says("env coord", "destroy")
	etcdclient.For(c).Put(t, "greeting", "hello")
	requireWhole(c)

	c.Setenv("GOBIN", c.Path("installed"))
	c.Type(`cd "$clone"; PATH=$GOBIN:$PATH`, c.Blocks(checkout+"README.md", "Next steps")[0]).Says("healthy", "ETCDCTL_ENDPOINTS", "main-5")
	c.RequireEmpty()
}

func TestShortEachWholeManifestIsValid(t *testing.T) {
	h := harness.New(t)
	found := 0
	for name, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?ms)^```yaml\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			if strings.Contains(block[1], "apiVersion: "+api.Version+"\n") && strings.Contains(block[1], "\nclusters:\n") {
				found++
				if result := h.Try("validate", "-f", h.Write(name+".yaml", []byte(block[1]))); result.Status != harness.Done {
					t.Errorf("%s has a manifest that is refused:\n%s", name, result.Stderr)
				}
			}
		}
	}
	if found == 0 {
		t.Error("the pages have no manifest")
	}
}
