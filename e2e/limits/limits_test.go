//go:build e2e

// Package limits_test gives the real program input at and past each stated limit, under a cap on
// its memory and its processor time.
package limits_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// The caps are 1.5 GiB and a minute. Processor time does not pass while the machine is busy with other work.
const capped = `ulimit -d 1572864; ulimit -t 60; exec "$0" "$@"`

const head = "apiVersion: drover/v1\nname: shop\n"

func fleet(clusters, nodes int) string {
	var text strings.Builder
	text.WriteString(head + "clusters:\n")
	for i := range clusters {
		fmt.Fprintf(&text, "  c%d: {kind: kafka, version: 4.2.2, pools: {a: {count: 1}, b: {count: %d, roles: [broker]}}}\n", i, nodes-1)
	}
	return text.String()
}

// aliases expands to ten to the power of levels values.
func aliases(levels int) string {
	text := "x-0: &a0 a\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) { clear(buffer); return len(buffer), nil }

func archive(t *testing.T, files int, size int64) string {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	entries := tar.NewWriter(zipped)
	for i := range files {
		harness.Must(t, entries.WriteHeader(&tar.Header{Name: fmt.Sprint("f", i), Size: size, Mode: 0o644}))
		_, err := io.CopyN(entries, zeros{}, size)
		harness.Must(t, err)
	}
	harness.Must(t, entries.Close())
	harness.Must(t, zipped.Close())
	return packed.String()
}

func TestEachLimitHoldsUnderACap(t *testing.T) {
	const none = head + "clusters: {}\n"
	const koperator = "apiVersion: kafka.banzaicloud.io/v1beta1\nkind: KafkaCluster\nmetadata: {name: a}\nspec: {brokers: [{id: 0}]}\n"
	const validate, rollout, imports, show = "validate -f input", "rollout start --dry-run -f input", "import input", "package show ./input.tgz"
	deep, many := strings.Repeat("[", 8<<20), "x-a: ["+strings.Repeat("a,", 1_990_000)+"a]\n"
	for name, test := range map[string]struct{ command, input, refusal string }{
		"16 MiB":                     {validate, none + strings.Repeat("#\n", 8<<20-len(none)), ""},
		"more than 16 MiB":           {validate, none + strings.Repeat("#\n", 8<<20), "larger than 16 MiB"},
		"a file without end":         {"validate -f /dev/zero", "", "larger than 16 MiB"},
		"64 levels":                  {validate, none + "x-a: " + strings.Repeat("[", 63) + strings.Repeat("]", 63), ""},
		"millions of levels":         {validate, deep, "more than 64 levels"},
		"almost 2 million values":    {validate, none + many, ""},
		"a million values by alias":  {validate, none + aliases(6), ""},
		"countless values by alias":  {validate, none + aliases(40), "more than 2 million values"},
		"10,000 clusters":            {validate, fleet(api.MaxClusters, 3), ""},
		"10,001 clusters":            {validate, fleet(api.MaxClusters+1, 3), "more than the 10000"},
		"5,000 nodes":                {"plan -f input", fleet(1, api.MaxNodes), ""},
		"5,001 nodes":                {validate, fleet(1, api.MaxNodes+1), "more than the 5000"},
		"a secret without end":       {"plan -f input", head + "clusters: {a: {kind: etcd, version: 3.6.17, tls: {trust: [{file: /dev/zero}]}}}", "1 MiB"},
		"a rollout's levels":         {rollout, deep, "more than 64 levels"},
		"a rollout's aliases":        {rollout, "apiVersion: drover/v1\nrollout: a\n" + aliases(40), "more than 2 million values"},
		"an import's levels":         {imports, deep, "more than 64 levels"},
		"an import's aliases":        {imports, koperator + aliases(40), "more than 2 million values"},
		"an import's values":         {imports, koperator + many, ""},
		"an import's brokers":        {imports, strings.Replace(koperator, "{id: 0}", strings.Repeat("{id: 0},", 400_000), 1), "5000"},
		"a package of 2 GiB":         {show, archive(t, 1, 2<<30), "16 MiB"},
		"a package of 200,000 files": {show, archive(t, 200_000, 0), "2000"},
	} {
		t.Run(name, func(t *testing.T) {
			h := harness.New(t)
			h.Write("input", []byte(test.input))
			harness.Must(t, os.Link(h.Path("input"), h.Path("input.tgz")))
			command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", capped, os.Getenv("DROVER_E2E_PROGRAM")}, strings.Fields(test.command)...)...)
			command.Dir, command.Env = h.Root, append(os.Environ(), "DROVER_HOME="+h.Dir, "DROVER_SOURCES=registry")
			output, _ := command.CombinedOutput()
			want := harness.BadInput
			if test.refusal == "" {
				want = harness.Done
			}
			if state := command.ProcessState; state.ExitCode() != want || !strings.Contains(strings.ReplaceAll(string(output), ",", ""), test.refusal) {
				t.Errorf("want status %d and %q, got %s:\n%.600s", want, test.refusal, state, output)
			}
			t.Logf("%s of processor time", command.ProcessState.UserTime()+command.ProcessState.SystemTime())
		})
	}
}
