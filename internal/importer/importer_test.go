package importer_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kubernetes"
	"github.com/drover/drover/internal/importer"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the transcripts")

var samples = []string{"shop.kafka", "shop.claudie"}

func options() manifest.Options {
	drivers := map[string]driver.Driver{"kafka": haproxy.Front(kafka.New()), "kubernetes": kubernetes.New()}
	return manifest.Options{
		Kinds:         map[string]model.Rules{"kafka": drivers["kafka"], "kubernetes": drivers["kubernetes"]},
		ProviderKinds: []string{"local", "sandbox", "ssh", "hetzner", "ec2", "exec"},
		Oldest:        func(kind string) string { return drivers[kind].Packages()[0].Known[0] },
	}
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// convert also holds every result to the promise that it passes validate.
func convert(t testing.TB, input string) (string, []importer.Note, error) {
	t.Helper()
	made, notes, err := importer.Import([]string{"-"}, strings.NewReader(input), "", options())
	if err != nil {
		if _, placed := errors.AsType[manifest.Faults](err); !placed {
			t.Fatalf("an error without a place: %v", err)
		}
		return "", nil, err
	}
	text, err := manifest.Marshal(made)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := manifest.Load("-", bytes.NewReader(text), options()); err != nil {
		t.Fatalf("the result does not validate: %v\n%s", err, text)
	}
	return string(text), notes, nil
}

func mustConvert(t testing.TB, input string) (string, []importer.Note) {
	t.Helper()
	text, notes, err := convert(t, input)
	if err != nil {
		t.Fatal(err)
	}
	return text, notes
}

func TestTranscripts(t *testing.T) {
	for _, name := range samples {
		got, notes := mustConvert(t, sample(t, name))
		got += "----\n"
		for _, note := range notes {
			got += note.String() + "\n"
		}
		if strings.Contains(got, "hunter2") {
			t.Errorf("%s: a secret came through:\n%s", name, got)
		}
		path := filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(path); got != string(want) {
			t.Errorf("%s differs from what it gives now; see it with -update and git diff", path)
		}
	}
}

// A value that is not reported must matter: with another in its place the result differs.
func TestEveryValueCarriesOverOrIsReported(t *testing.T) {
	for _, name := range samples {
		input := sample(t, name)
		want, notes := mustConvert(t, input)
		lines, tried := strings.SplitAfter(input, "\n"), 0
		for path, leaf := range leaves(t, input) {
			wrapper := strings.HasPrefix(lines[path.documentLine], "kind: List") && !strings.Contains(path.name, ".")
			if wrapper || leaf.Style == yaml.LiteralStyle || slices.ContainsFunc(notes, func(note importer.Note) bool { return covers(note, path.name, path.documentLine, leaf.Line) }) {
				continue
			}
			other := "7" + leaf.Value
			if flipped := map[string]string{"true": "false", "false": "true"}[leaf.Value]; flipped != "" {
				other = flipped
			}
			edited, line := slices.Clone(lines), lines[leaf.Line-1]
			edited[leaf.Line-1] = line[:leaf.Column-1] + strings.Replace(line[leaf.Column-1:], leaf.Value, other, 1)
			got, after, err := convert(t, strings.Join(edited, ""))
			if tried++; err == nil && got == want && slices.Equal(messages(after), messages(notes)) {
				t.Errorf("%s:%d: %s is not reported, and has no effect", name, leaf.Line, path.name)
			}
		}
		if tried < 30 {
			t.Errorf("%s: only %d values were tried", name, tried)
		}
	}
}

func messages(notes []importer.Note) (all []string) {
	for _, note := range notes {
		all = append(all, note.Message)
	}
	return all
}

type leafPath struct {
	name         string
	documentLine int
}

func covers(note importer.Note, path string, from, to int) bool {
	within := note.Path == "" || strings.HasPrefix(path+".", note.Path+".") || strings.HasPrefix(note.Path, path+".")
	return within && note.Outcome != importer.Warning && from <= note.Line && note.Line <= to
}

func leaves(t *testing.T, input string) map[leafPath]*yaml.Node {
	found := map[leafPath]*yaml.Node{}
	var walk func(node *yaml.Node, path string, line int)
	walk = func(node *yaml.Node, path string, line int) {
		if node.Kind == yaml.ScalarNode {
			found[leafPath{path[1:], line}] = node
		}
		for i, child := range node.Content {
			if node.Kind == yaml.SequenceNode {
				walk(child, fmt.Sprint(path, ".", i), line)
			} else if i%2 == 1 {
				walk(child, path+"."+node.Content[i-1].Value, line)
			}
		}
	}
	loader, err := yaml.NewLoader(strings.NewReader(input))
	if err != nil {
		t.Fatal(err)
	}
	for {
		var document yaml.Node
		if loader.Load(&document) != nil {
			return found
		}
		walk(document.Content[0], "", document.Content[0].Line)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, name := range samples {
		input := sample(t, name)
		want, _ := mustConvert(t, input)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(input)
		if err != nil {
			t.Fatal(err)
		}
		for form, variant := range map[string]string{
			"CRLF": strings.ReplaceAll(input, "\n", "\r\n"), "a byte-order mark": "\ufeff" + input, "UTF-16": wide, "empty documents": "---\n" + input + "---\n",
		} {
			if got, _ := mustConvert(t, variant); got != want {
				t.Errorf("%s with %s gives:\n%s", name, form, got)
			}
		}
	}
}

func kafkaCluster(metadata, spec string) string {
	return "apiVersion: kafka.banzaicloud.io/v1beta1\nkind: KafkaCluster\nmetadata: {" + metadata + "}\nspec: {" + spec + "}\n---\n"
}

func kafkaTopic(metadata, spec string) string {
	return "apiVersion: kafka.banzaicloud.io/v1alpha1\nkind: KafkaTopic\nmetadata: {" + metadata + "}\nspec: {name: t, partitions: 1, " + spec + "}\n---\n"
}

func TestVersionComesFromTheImage(t *testing.T) {
	for image, want := range map[string]string{
		"kafka:2.13-3.4.1": "4.1.2", "host.example:5000/kafka:2.13-4.2.2": "4.2.2", "kafka:4.3.2-jdk21@sha256:00": "4.3.2",
		"kafka:latest": "4.1.2", "host.example:5000/kafka": "4.1.2", "kafka:2.13-4.0.0": "4.1.2",
	} {
		got, notes := mustConvert(t, kafkaCluster("name: a", "brokers: [{id: 0}], clusterImage: '"+image+"'"))
		reported := slices.ContainsFunc(notes, func(note importer.Note) bool {
			return note.Path == "spec.clusterImage" && strings.Contains(note.Message, want)
		})
		if !strings.Contains(got, "version: "+want) || !reported {
			t.Errorf("%s: want %s, and a note of it; got %v and\n%s", image, want, notes, got)
		}
	}
}

func TestTopicsFindTheirClusters(t *testing.T) {
	load := func(input string) map[string]api.Spec {
		made, _, err := importer.Import([]string{"-"}, strings.NewReader(input), "", options())
		if err != nil {
			t.Fatal(err)
		}
		return made.Clusters
	}
	topic := kafkaTopic("namespace: west", "replicationFactor: 1, clusterRef: {name: k}")
	if alone := load(topic)["k"]; alone.Kafka.Topics["t"].Replicas != 1 || len(alone.Pools) != 0 {
		t.Errorf("a topic alone should get a cluster of the default layout: %+v", alone)
	}
	twins := load(topic + kafkaCluster("name: k, namespace: east", "brokers: [{id: 0}]") + kafkaCluster("name: k, namespace: west", "brokers: [{id: 0}]"))
	if len(twins["k-east"].Kafka.Topics) != 0 || len(twins["k-west"].Kafka.Topics) != 1 {
		t.Errorf("the topic should be in k-west alone: %+v", twins)
	}
}

func TestBadInputIsRefusedAtItsPlace(t *testing.T) {
	one, claudie := kafkaCluster("name: a", "brokers: [{id: 0}]"), sample(t, "shop.claudie")
	for input, want := range map[string]string{
		"":                                      `<stdin>:1:1: holds nothing to import; import reads Claudie's`,
		"apiVersion: apps/v1\nkind: Deployment": `:1:1: the kind Deployment \(apps/v1\) cannot be imported`,
		"apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaTopic": `the kind KafkaTopic \(kafka.strimzi.io/v1beta2\) cannot`,
		"apiVersion: drover/v1\nname: shop":                      `Drover's already`,
		"[1, 2]":                                                 `a document without a kind`,
		"kind: [":                                                `not valid YAML`,
		one + one:                                                `:8:12: metadata.name: the cluster a is also at <stdin>:3`,
		kafkaCluster("", "brokers: [{id: 0}]"):                   `metadata.name: is required`,
		kafkaCluster("name: a", "brokers: 3"):                    `:4:8: spec.brokers: must be a list`,
		kafkaCluster("name: a", "brokers: [{brokerConfigGroup: big}]"):        `has no group "big"`,
		one + kafkaTopic("", "replicationFactor: 3, clusterRef: {name: a}"):   `:9:32: spec.replicationFactor: as clusters.a.kafka.topics.t.replicas: `,
		one + kafkaTopic("", "replicationFactor: two, clusterRef: {name: a}"): `"two" is not a whole number`,
		strings.Replace(claudie, "[later]}", "[smal]}", 1):                    `there is no node pool "smal"; did you mean "small"`,
		strings.Replace(claudie, "targetedK8s: live", "targetedK8s: lve", 1):  `there is no cluster "lve"; did you mean "live"`,
		strings.Replace(claudie, "name: idle", "name: flex", 1):               `"flex" is also the name at <stdin>:`,
	} {
		if _, _, err := convert(t, input); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, name := range samples {
		testenv.Seed(f, sample(f, name))
	}
	testenv.Seed(f, kafkaCluster("name: a", "brokers: [{id: 0, brokerConfig: {processRoles: [controller, broker]}}]"))
	f.Fuzz(func(t *testing.T, input string) {
		first, _, err := convert(t, input)
		if again, _, _ := convert(t, input); err == nil && again != first {
			t.Errorf("two runs differ:\n%s\n%s", first, again)
		}
	})
}
