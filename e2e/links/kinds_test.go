//go:build e2e

package links_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// visitor is a package whose action runs a script with nothing but what its link gives it.
const visitor = `apiVersion: drover/v1
name: visitor
version: 1.0.0
software: {versions: [1.0.0]}
links: {it: {}}
roles:
  idler: {count: {default: 1}, run: exec sleep 100000, probes: {ready: "true"}}
actions:
  visit:
    params: {script: "true"}
    run: . live/links/it/env; eval "$DROVER_PARAM_SCRIPT"
`

const (
	askKubernetes = `field() { sed -n "s/.*\"$1\": \"\(.*\)\".*/\1/p" "$KUBECONFIG"; }
for f in certificate-authority client-certificate client-key; do field $f-data | base64 -d >$f; done
curl -sSf --noproxy '*' --cacert certificate-authority --cert client-certificate --key client-key "$(field server)/api/v1/namespaces`
	askValkey = `bash -c 'exec 3<>"/dev/tcp/${VALKEY_PRIMARY/://}"; printf "AUTH %s\r\n%s\r\nQUIT\r\n" "$VALKEY_PASSWORD" "$0" >&3; cat <&3' `
)

// A producer is a small cluster of one kind, with scripts that write the word kept and read it back.
type producer struct {
	spec, tool, write, read string
}

func producers() map[string]producer {
	return map[string]producer{
		"kafka": {
			spec: `{kind: kafka, version: 4.2.2, update: {settle: 0s},
      pools: {main: {count: 1, heap: 256Mi, jvmOptions: ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]}},
      kafka: {topics: {orders: {partitions: 1, replicas: 1}, others: {partitions: 1, replicas: 1}},
        users: {visitor: {grants: [{topic: orders, access: read}, {topic: orders, access: write}]}}}}`,
			tool:  "kcat",
			write: `echo kept | kcat -P -t orders; if echo no | kcat -P -t others; then exit 1; fi`,
			read:  `kcat -C -t orders -e -q`,
		},
		"kubernetes": {
			spec:  `{kind: kubernetes, version: 1.33.4, update: {settle: 0s}, pools: {control: {count: 1, roles: [control-plane]}}}`,
			tool:  "curl",
			write: askKubernetes + `" -H 'Content-Type: application/json' -d '{"metadata": {"name": "kept"}}'`,
			read:  askKubernetes + `/kept"`,
		},
		"valkey": {
			spec:  `{kind: app, package: valkey, version: 9.1.0, update: {settle: 0s}, pools: {main: {count: 1}}}`,
			tool:  "bash",
			write: askValkey + `'SET word kept'`,
			read:  askValkey + `'GET word'`,
		},
	}
}

func TestEachKindIsLinkedKeptRecoveredAndPurged(t *testing.T) {
	for kind, p := range producers() {
		t.Run(kind, func(t *testing.T) {
			_, err := exec.LookPath(p.tool)
			testenv.Need(t, err == nil, "it needs "+p.tool)
			h := harness.New(t)
			h.Patience = harness.FetchPatience
			h.Write("visitor/package.yaml", []byte(visitor))
			file := h.Write("both.yaml", []byte(`apiVersion: drover/v1
name: both
clusters:
  visitor: {kind: app, package: ./visitor, version: 1.0.0, update: {settle: 0s}, links: {it: it}}
  it: `+p.spec+"\n"))
			h.Run("apply", "-f", file, "--yes")
			h.Run("run", "visitor", "visit", "script="+p.write)

			h.Run("destroy", "-f", file, "--keep", "1d", "--yes")
			harness.Equal(h, "processes", len(h.Processes()), 0)
			h.Try("apply", "-f", file, "--yes").Complains(2, "recover it")
			h.Run("recover", "it", "--yes")
			h.Run("recover", "visitor", "--yes")
			h.Run("run", "visitor", "visit", "script="+p.read).Says("kept")
			h.Run("plan", "-f", file, "--check")

			password := harness.JSON[map[string]string](h, "env", "it")["VALKEY_PASSWORD"]
			if shown := h.Run("events").Stdout + h.Run("run", "visitor", "visit", "script=cat live/links/it/env").Stdout; password != "" && strings.Contains(shown, password) {
				t.Error("the producer's password was shown")
			}
			h.Run("destroy", "-f", file, "--keep", "1d", "--yes")
			harness.Equal(h, "its state", harness.JSON[api.Status](h, "status", "it").State, api.Deleted)
			h.Run("purge", "visitor", "--yes")
			h.Run("purge", "it", "--yes")
			h.RequireEmpty()
		})
	}
}
