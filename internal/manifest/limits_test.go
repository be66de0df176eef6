package manifest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

const noClustersYet = header + "clusters: {}\n"

func fleet(from, to int) string {
	var text strings.Builder
	text.WriteString(header + "clusters:\n")
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "  c%d:\n    kind: etcd\n    version: 3.6.17\n    pools:\n      main: {count: 3}\n", i)
	}
	return text.String()
}

// chain defines anchors, each from the one before, for which the template has an @.
func chain(first, template string, length int) string {
	var text strings.Builder
	text.WriteString(noClustersYet + "x-0: &a0 " + first + "\n")
	for i := 1; i <= length; i++ {
		fmt.Fprintf(&text, "x-%d: &a%[1]d %s\n", i, strings.ReplaceAll(template, "@", fmt.Sprintf("*a%d", i-1)))
	}
	return text.String()
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func inJSON(value string) string {
	return `{"apiVersion": "drover/v1", "name": "shop", "clusters": {}, "x-a": ` + value + "}"
}

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestAtTheLimits(t *testing.T) {
	wantEqual(t, len(mustLoad(t, fleet(0, api.MaxClusters)).Manifests[0].Clusters), api.MaxClusters)
	mustLoad(t, withCluster("pools: {a: {count: 4999}, b: {count: 1}}"))
	mustLoad(t, noClustersYet+"x-a: "+nested(maxDepth-1))
	mustLoad(t, inJSON(nested(maxDepth-1)))
	mustLoad(t, chain("a", "[@]", maxDepth-1))
	mustLoad(t, chain("a", "[@,@,@,@,@,@,@,@,@,@]", 6))
	mustLoad(t, inJSON("0")+strings.Repeat(" ", maxBytes-len(inJSON("0"))))
}

func TestPastTheLimits(t *testing.T) {
	const deep, many = "nested more than 64 levels", "more than 2 million values"
	for name, test := range map[string]struct{ text, want string }{
		"bytes":                 {strings.Repeat(" ", maxBytes+1), "larger than 16 MiB"},
		"depth":                 {noClustersYet + "x-a: " + nested(maxDepth), deep},
		"depth in JSON":         {inJSON(nested(maxDepth)), deep},
		"great depth":           {nested(1_000_000), deep},
		"great depth in JSON":   {inJSON(nested(1_000_000)), deep},
		"great depth in blocks": {strings.Repeat("- ", 1_000_000), deep},
		"depth by aliases":      {chain("a", "[@]", maxDepth), deep},
		"values":                {"[" + strings.Repeat("a,", maxValues+1) + "]", many},
		"values in JSON":        {inJSON("[" + strings.Repeat("1,", maxValues) + "1]"), many},
		"values in blocks":      {strings.Repeat("- a\n", maxValues+1), many},
		"values by aliases":     {chain("a", "[@,@,@,@,@,@,@,@,@,@]", 30), many},
		"values by merges":      {chain("{a: b}", "{<<: [@,@,@,@,@,@,@,@,@,@]}", 30), many},
		"text by aliases":       {chain(strings.Repeat("a", 1<<16), "[@,@,@,@,@,@,@,@,@,@]", 4), "more than 64 MiB of text"},
		"clusters":              {fleet(0, 5000) + "---\n" + fleet(5000, api.MaxClusters+1), "10001 clusters are more than the 10000"},
		"nodes":                 {withCluster("pools: {a: {count: 9223372036854775807}, b: {count: 1}}"), "more than the 5000"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(test.text)
			if faults, _ := errors.AsType[Faults](err); len(faults) != 1 || !strings.Contains(faults[0].Message, test.want) {
				t.Errorf("got %.300v, want only %q", err, test.want)
			}
		})
	}
	_, err := Load("-", endless{}, testOptions())
	wantFaults(t, err, " the input is larger than 16 MiB")

	inFolder(t, map[string]string{"a.yaml": strings.Repeat(" ", maxBytes/2), "b.yaml": strings.Repeat(" ", maxBytes/2+1)})
	_, err = Load(".", nil, testOptions())
	wantFaults(t, err, "b.yaml: the input is larger than 16 MiB")
}

func TestFaultsAreBounded(t *testing.T) {
	_, err := load(noClustersYet + strings.Repeat("x-a: 1\n", 2*maxFaults))
	faults, _ := errors.AsType[Faults](err)
	wantEqual(t, faults[maxFaults:], Faults{{Message: "there are too many problems to list them all"}})

	_, err = load(withCluster("protect: " + strings.Repeat("y", 1<<16) + "\n? " + strings.Repeat("k.", 1<<16) + "\n: 1"))
	if err == nil || len(err.Error()) > 1000 {
		t.Errorf("got %.1000v, want a short error", err)
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, clusters := range []int{1, 1000, api.MaxClusters} {
		text := fleet(0, clusters)
		b.Run(fmt.Sprint(clusters), func(b *testing.B) {
			for b.Loop() {
				if _, err := load(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
