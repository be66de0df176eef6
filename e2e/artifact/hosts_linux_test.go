//go:build e2e

package artifact_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestABundleBringsKafkaAndItsJavaToAMinimalHost(t *testing.T) {
	hosts := lab.New(t)
	host := hosts.Host(lab.Options{Minimal: true})
	manifest := []byte("apiVersion: drover/v1\nname: shop\n" + hosts.YAML("rack", host) + `
clusters:
  events:
    kind: kafka
    version: 4.2.2
    pools:
      main: {count: 1, provider: rack, heap: 256Mi, jvmOptions: ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]}
`)
	near := harness.New(t)
	near.Patience = harness.FetchPatience
	near.Run("artifact", "bundle", "-f", near.Write("shop.yaml", manifest), "--out", "shop.bundle")

	far := cutOff(t)
	far.Run("apply", "-f", far.Write("shop.yaml", manifest), "--bundle", near.Path("shop.bundle"), "--yes")
	if programs := host.Run("! command -v java && readlink /proc/[0-9]*/exe; true"); !strings.Contains(programs, "/lib/jvm/bin/java") {
		t.Errorf("the host runs no Java of Drover's:\n%s", programs)
	}
}
