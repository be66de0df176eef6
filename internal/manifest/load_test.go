package manifest

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const header = "apiVersion: drover/v1\nname: shop\n"

// fakeRules fills in a default, refuses the setting data.dir and empty pools, and warns of pairs.
type fakeRules struct{ model.Rules }

func (fakeRules) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	var problems []api.Problem
	if _, ok := spec.Config["data.dir"]; ok {
		problems = append(problems, api.Problem{Path: "config.data.dir", Message: "is managed"})
	}
	for name, pool := range inOrder(spec.Pools) {
		if pool.Count == 0 {
			problems = append(problems, api.Problem{Path: "pools." + name + ".count", Message: "needs a member"})
		}
		if pool.Count == 2 {
			problems = append(problems, api.Problem{Path: "pools." + name + ".zones", Message: "is even", Warning: true})
		}
	}
	spec.Update.Settle = "2s"
	return spec, problems
}

func testOptions() Options {
	return Options{Kinds: map[string]model.Rules{"etcd": fakeRules{}}, ProviderKinds: []string{"local"}}
}

func load(text string) (*Loaded, error) { return Load("-", strings.NewReader(text), testOptions()) }

func mustLoad(t *testing.T, text string) *Loaded {
	t.Helper()
	loaded, err := load(text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return loaded
}

// withCluster returns a manifest whose one cluster has these fields, from line 7 and column 5.
func withCluster(fields string) string {
	return header + "clusters:\n  coord:\n    kind: etcd\n    version: 3.6.17\n    " + strings.ReplaceAll(fields, "\n", "\n    ") + "\n"
}

// wantFaults compares each line of an error with the start that it should have.
func wantFaults(t *testing.T, err error, want ...string) {
	t.Helper()
	faults, ok := errors.AsType[Faults](err)
	if !ok || !api.HasCode(err, api.CodeInvalid) {
		t.Fatalf("got the error %v, want faults", err)
	}
	starts := func(fault Fault, start string) bool {
		return strings.HasPrefix(strings.TrimPrefix(fault.String(), stdinName+":"), start)
	}
	if !slices.EqualFunc(faults, want, starts) {
		t.Errorf("got:\n%.2000v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// inFolder makes a folder with these files the working one.
func inFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func spellings(t *testing.T) map[string]string {
	const plain = header + `clusters:
  coord:
    kind: etcd
    version: 3.30 # a comment
    protect: true
    labels: {mood: "é😀/"}
    config: {mode: 0755, ratio: 1.50}
    pools:
      main:
        count: 3
`
	const json = `{"apiVersion": "drover\/v1", "name": "shop", "clusters": {"coord": {
	"kind": "etcd", "version": 3.30, "protect": true, "labels": {"mood": "\u00e9\ud83d\ude00/"}, "tls": null,
	"config": {"mode": "0755", "ratio": 1.50}, "pools": {"main": {"count": 3.0}}}}}`
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	return map[string]string{
		"plain":            plain,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":              "\ufeff" + plain,
		"UTF-16LE":         utf16(unicode.LittleEndian, crlf),
		"UTF-16BE":         utf16(unicode.BigEndian, plain),
		"no last newline":  strings.TrimSpace(plain),
		"trailing blanks":  strings.ReplaceAll(plain, "\n", " \t\n"),
		"empty documents":  "---\n# nothing\n---\n" + plain + "...\n---\n",
		"directive":        "%YAML 1.2\n---\n" + plain,
		"quoted":           strings.NewReplacer("3.30", `"3.30"`, "count: 3", "count: '3'", "true", `"true"`).Replace(plain),
		"v and yes":        strings.NewReplacer("3.30", "v3.30", "true", "Yes").Replace(plain),
		"tagged":           strings.Replace(plain, "3.30", "!!str 3.30", 1),
		"nulls":            plain + "        zones:\n        env: {}\n    tls:\n    update: ~\nproviders:\n",
		"JSON":             json,
		"JSON in UTF-16":   utf16(unicode.LittleEndian, json),
		"two JSON objects": json + `{"apiVersion": "drover/v1", "name": "shop", "clusters": {}}`,
		"anchors": header + `x-base: &base {kind: etcd, version: 3.5.1, protect: true}
x-other: &other {protect: false, labels: {mood: é😀/}}
x-size: &size 3
clusters:
  coord:
    version: 3.30
    <<: [*base, *other]
    config: {<<: {mode: 0755, ratio: 2}, ratio: 1.50}
    pools: {main: {count: *size}}
`,
	}
}

func TestEverySpellingMeansTheSame(t *testing.T) {
	want := []api.Manifest{{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{"coord": {
		Kind: "etcd", Version: "3.30", Protect: true,
		Labels: map[string]string{"mood": "é😀/"},
		Config: map[string]string{"mode": "0755", "ratio": "1.50"},
		Pools:  map[string]api.Pool{"main": {Count: 3}},
	}}}}
	for name, text := range spellings(t) {
		t.Run(name, func(t *testing.T) { wantEqual(t, mustLoad(t, text).Manifests, want) })
	}
}

func TestScalarsKeepTheirText(t *testing.T) {
	for _, text := range []string{
		"1.30", "no", "Off", "0755", "0x1F", "1e3", "1_000", "+1", ".inf", "2026-01-02", "12:30", "v1", "a#b", "a,b",
		"123456789012345678901234567890", "http://host:1/x",
	} {
		loaded := mustLoad(t, withCluster("config:\n  "+text+": "+text))
		wantEqual(t, loaded.Manifests[0].Clusters["coord"].Config, map[string]string{text: text})
	}
	loaded := mustLoad(t, withCluster("config:\n  a: ''\n  b: 'null'\n  '<<': ' x '\n  c: |\n    one\n    two"))
	wantEqual(t, loaded.Manifests[0].Clusters["coord"].Config, map[string]string{"a": "", "b": "null", "<<": " x ", "c": "one\ntwo\n"})
}

func document(name, cluster string) string {
	return "apiVersion: drover/v1\nname: " + name + "\nclusters:\n  " + cluster + ": {kind: etcd, version: 3.6}\n"
}

func outline(loaded *Loaded) (names []string) {
	for _, manifest := range loaded.Manifests {
		for cluster := range inOrder(manifest.Clusters) {
			names = append(names, manifest.Name+"/"+cluster)
		}
	}
	return names
}

func TestDocumentsOfOneNameMerge(t *testing.T) {
	const provider = "providers: {here: {kind: local}}\n---\n"
	loaded := mustLoad(t, document("shop", "a")+provider+document("bank", "b")+"---\n"+document("shop", "c")+provider)
	wantEqual(t, outline(loaded), []string{"shop/a", "shop/c", "bank/b"})
	wantEqual(t, loaded.Manifests[0].Providers, map[string]api.Provider{"here": {Kind: "local"}})
}

func TestExplicitlyNoClusters(t *testing.T) {
	wantEqual(t, mustLoad(t, header+"clusters: {}").Manifests[0].Clusters, map[string]api.Spec{})
}

func TestFolder(t *testing.T) {
	inFolder(t, map[string]string{
		"m/b.yml": document("shop", "b"), "m/a.YAML": document("bank", "a"),
		"m/c.json":    `{"apiVersion": "drover/v1", "name": "shop", "clusters": {"c": {"kind": "etcd", "version": 3.6}}}`,
		"m/README.md": "{", "m/.#a.yaml": "{", "m/sub.yaml/d.yaml": "{",
		"twice/a.yaml": document("shop", "a"), "twice/b.yaml": document("bank", "a"), "twice/c.yaml": "",
		"none/README.md": "",
	})
	loaded, err := Load("m", nil, testOptions())
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, outline(loaded), []string{"bank/a", "shop/b", "shop/c"})
	wantEqual(t, loaded.Locate("shop", api.Problem{Path: "clusters.c.version", Message: "is gone"}).String(),
		"m/c.json:1:80: clusters.c.version: is gone")

	_, err = Load("twice", nil, testOptions())
	wantFaults(t, err, "twice/b.yaml:4:3: clusters.a: the cluster is also defined at twice/a.yaml:4:3", "twice/c.yaml:1:1: holds no manifest")
	_, err = Load("none", nil, testOptions())
	wantFaults(t, err, "none: holds no manifest")
	_, err = Load("absent.yaml", nil, testOptions())
	wantFaults(t, err, "absent.yaml: cannot be read: no such file or directory")
}

func TestWarningsAreLocatedAndStopNothing(t *testing.T) {
	loaded := mustLoad(t, withCluster("pools:\n  main: {count: 2}\nrepair: {mode: off}\nmaintenance: {zone: Europe/Berlin}"))
	wantFaults(t, Faults(loaded.Warnings), "8:7: clusters.coord.pools.main.zones: is even")
}

func TestLocate(t *testing.T) {
	loaded := mustLoad(t, withCluster("config:\n  a: 1\n  a.b: 2\ntls:\n  names:\n    - x\n    - y"))
	for path, line := range map[string]int{
		"": 1, "name": 2, "clusters.gone": 3, "clusters.coord.pools.main.count": 4,
		"clusters.coord.config.a": 8, "clusters.coord.config.a.b": 9, "clusters.coord.tls.names.1": 13, "clusters.coord.tls.names.2": 11,
	} {
		if got := loaded.Locate("shop", api.Problem{Path: path}); got.Line != line {
			t.Errorf("%q is on line %d, want %d", path, got.Line, line)
		}
	}
	wantEqual(t, loaded.Locate("bank", api.Problem{Path: "name", Message: "is taken"}).String(), "name: is taken")
}

func TestPathsAndSecrets(t *testing.T) {
	const marker = "marker-secret"
	dir := inFolder(t, map[string]string{
		"m/good.yaml": withCluster("source: {path: ../bin}\ntls:\n  ca: {cert: {file: ca.crt}, key: {env: KEY}}\n  trust: [{file: ~/old.crt}]"),
		"m/bad.yaml": withCluster("tls:\n  trust:\n  - file: absent\n  - file: blank\n  - file: .\n  - file: huge\n" +
			"  - env: UNSET\n  - env: BLANK\n  - env: KEY"),
		"m/ca.crt": "cert\n", "home/old.crt": "old", "m/blank": "\n", "m/huge": strings.Repeat(marker, maxSecretBytes/4),
	})
	t.Setenv("HOME", dir+"/home")
	lookup := func(name string) (string, bool) {
		value, ok := map[string]string{"KEY": marker, "BLANK": ""}[name]
		return value, ok
	}
	good, goodErr := Load("m/good.yaml", nil, testOptions())
	bad, badErr := Load("m/bad.yaml", nil, testOptions())
	if err := errors.Join(goodErr, badErr); err != nil {
		t.Fatal(err)
	}
	spec := good.Manifests[0].Clusters["coord"]
	wantEqual(t, *spec.Source, api.Source{Kind: api.SourcePath, Path: dir + "/bin"})
	wantEqual(t, spec.TLS.CA.Cert.Value, nil)
	wantEqual(t, good.ReadSecrets(lookup), nil)
	wantEqual(t, *spec.TLS.CA.Cert, api.Secret{File: dir + "/m/ca.crt", Value: []byte("cert\n")})
	wantEqual(t, *spec.TLS.CA.Key, api.Secret{Env: "KEY", Value: []byte(marker)})
	wantEqual(t, *spec.TLS.Trust[0], api.Secret{File: dir + "/home/old.crt", Value: []byte("old")})

	err := bad.ReadSecrets(lookup)
	wantFaults(t, err,
		"m/bad.yaml:9:9: clusters.coord.tls.trust.0.file: cannot read "+dir+"/m/absent: no such file",
		"m/bad.yaml:10:9: clusters.coord.tls.trust.1.file: "+dir+"/m/blank is empty",
		"m/bad.yaml:11:9: clusters.coord.tls.trust.2.file: cannot read "+dir+"/m: is a directory",
		"m/bad.yaml:12:9: clusters.coord.tls.trust.3.file: "+dir+"/m/huge is larger than",
		"m/bad.yaml:13:9: clusters.coord.tls.trust.4.env: the variable UNSET is not set",
		"m/bad.yaml:14:9: clusters.coord.tls.trust.5.env: the variable BLANK is empty")
	wantEqual(t, strings.Contains(err.Error(), marker), false)
}

func TestMisplacedSecretsAreNotShown(t *testing.T) {
	for _, fields := range []string{
		"tls: {trust: [marker]}", "tls: {trust: marker}", "tls: {ca: marker}", "tls: {trust: [{value: marker}]}",
		"tls: {trust: [{env: marker+/=}]}", `tls: {trust: [{file: "-----BEGIN KEY-----\nmarker"}]}`, `tls: {trust: ["marker]}`,
		"source: https://me:marker@example.com/x", "source: {url: 'https://me:marker@example.com/x'}",
	} {
		if _, err := load(withCluster(fields)); err == nil || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: got %v, want an error without the secret", fields, err)
		}
	}
}
