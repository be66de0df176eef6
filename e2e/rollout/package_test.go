//go:build e2e

package rollout_test

import (
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestAPackageAndASecretAreRolledOutAndBack(t *testing.T) {
	const first, second = "first-7d1e4b", "second-90c2af"
	h := harness.New(t)
	h.StartServer()
	folder := h.Path("witness")
	harness.Must(t, os.CopyFS(folder, os.DirFS("../app/testdata/witness")))
	spec := api.Spec{
		Kind: api.AppKind, Package: new(api.ParsePackageRef(folder)), Version: "1.0.0", Update: api.Update{Settle: "0s"},
		Config: map[string]string{"diary": h.Path("diary")}, Pools: map[string]api.Pool{"main": {Count: 3}},
		SecretConfig: map[string]*api.Secret{"token": {File: h.Write("first", []byte(first))}},
	}
	manifest := h.Manifest("apps", map[string]api.Spec{"one": spec, "two": spec})
	h.Run("apply", "-f", manifest, "--yes")
	runsWith := func(colour, token string) {
		t.Helper()
		for _, cluster := range []string{"one", "two"} {
			h.Run("run", cluster, "colour").Says(colour)
			harness.Equal(h, "the token of "+cluster, harness.JSON[map[string]string](h, "env", cluster)["TOKEN"], token)
		}
	}

	newer := h.Path("newer")
	harness.Must(t, os.CopyFS(newer, os.DirFS(folder)))
	definition := strings.NewReplacer("version: 1.0.0", "version: 1.1.0", "default: red", "default: green")
	h.Write("newer/package.yaml", []byte(definition.Replace(string(h.Read(folder+"/package.yaml")))))
	secret := h.Write("second", []byte(second))
	up := starting(h, "up", "change: {package: witness@1.1.0, secrets: {token: {file: "+secret+"}}}\nwaves: [{size: 1}, {size: 1, approval: true}]")
	h.Try(up...).Complains(harness.BadInput, "witness")
	h.Run("package", "publish", newer)
	said := h.Run(append(up, "--dry-run", "-o", "json")...).Stdout
	h.Try(up...).Exits(harness.Consent)
	harness.Must(t, os.Remove(secret))
	h.Run("rollout", "approve", "up")
	h.Run("apply", "-f", manifest, "--yes")
	runsWith("green", second)

	h.Run("rollout", "rollback", "up")
	runsWith("red", first)
	for _, command := range []string{"rollout show up", "rollout show up-rollback", "events", "history one", "operation list"} {
		said += h.Run(append(strings.Fields(command), "-o", "json")...).Stdout
	}
	harness.Equal(h, "whether a secret was shown", strings.Contains(said, first) || strings.Contains(said, second), false)
}
