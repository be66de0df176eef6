package manifest

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

// A slip is one wrong line in a cluster, with the one fault that it must give.
type slip struct {
	fields, want string
	// beyondSchema is set if only Load can tell.
	beyondSchema bool
}

func slips() []slip {
	sum := strings.Repeat("a", 64)
	pool := func(fields string) string { return "pools: {main: {count: 3, " + fields + "}}" }
	window := func(fields string) string { return "maintenance: {windows: [{" + fields + "}]}" }
	return []slip{
		{"pools: {main: {cuont: 3}}", `pools.main.cuont: unknown field; did you mean "count"?`, false},
		{"x-note: 1", "x-note: unknown field; choose from backups, balancers, config,", false},
		{"pools: {main: {}}", "pools.main.count: is required", false},
		{"pools: {main: }", "pools.main.count: is required", false},
		{"pools: {main: 3}", "pools.main: expected a map, found a single value; its fields are count,", false},
		{"pools: [{count: 3}]", "pools: expected a map, found a list", false},
		{"pools: {main: {count: three}}", `pools.main.count: "three" is not a whole number`, false},
		{"pools: {main: {count: 2.5}}", `pools.main.count: "2.5" is not a whole number`, false},
		{"pools: {main: {count: 010}}", `pools.main.count: "010" is not a whole number`, true},
		{"pools: {main: {count: 1.000}}", `pools.main.count: "1.000" is not a whole number`, true},
		{"pools: {main: {count: 99999999999999999999}}", "pools.main.count: 99999999999999999999 is too large", false},
		{"pools: {main: {count: -1}}", "pools.main.count: -1 is not a number of nodes", false},
		{"pools: {main: {count: 0}}", "pools.main.count: needs a member", true},
		{"pools: {main: {count: 5001}}", "pools.main.count: 5001 nodes are more than the 5000", false},
		{"pools: {a: {count: 3000}, b: {count: 2001}}", "pools: 5001 nodes are more than the 5000", true},
		{"pools: {My_Pool: {count: 3}}", `pools.My_Pool: "My_Pool" is not a DNS label: lower-case letters, digits and inner dashes; did you mean "my-pool"?`, false},
		{"pools: {" + sum[:57] + ": {count: 3}}", "pools." + sum[:57] + ": the name has 57 characters; use at most 56", false},
		{pool("provider: locl"), `pools.main.provider: unknown provider "locl"; did you mean "local"?`, true},
		{pool("provider: sandbox"), "pools.main.provider: this release does not have the provider kind sandbox; it has local", true},
		{pool("provider: ''"), "pools.main.provider: is empty", false},
		{pool("zones: a"), "pools.main.zones: expected a list, found a single value; put it in brackets", false},
		{pool("zones: [a, 'b c']"), `pools.main.zones.1: "b c" is not a zone's name`, false},
		{pool("zones: [a, a]"), `pools.main.zones.1: "a" is listed twice`, true},
		{pool("zones: [a, ~]"), "pools.main.zones.1: has no value", false},
		{pool("env: {A-B: 1}"), "pools.main.env.A-B: is not the name of a variable", false},
		{pool("volumes: {data: {path: mnt}}"), `pools.main.volumes.data.path: "mnt" is on the node's machine, so it must be absolute`, false},
		{pool("volumes: {../up: {}}"), `pools.main.volumes.../up: "../up" is not a DNS label`, false},
		{pool("nodes: {other-1: {}}"), "pools.main.nodes.other-1: is not a node of this pool; they are named main-1, main-2", true},
		{pool("nodes: {main-01: {}}"), "pools.main.nodes.main-01: is not a node of this pool", true},
		{"protect: maybe", `protect: "maybe" is neither true nor false`, false},
		{"config: {a: }", "config.a: has no value", false},
		{"config: {a: [1, 2]}", "config.a: expected a single value, found a list", false},
		{"config: {a: {b: 1}}", "config.a: expected a single value, found a map", false},
		{"config: a:1", "config: expected a map, found a single value; write NAME: VALUE pairs; a colon needs a space", false},
		{`config: {a: "x\0"}`, "config.a: holds a NUL character", true},
		{`labels: {"\e[2J\0": x}`, `labels.\x1b[2J\x00: holds a NUL character`, true},
		{"config: {'': x}", "config: has an entry with an empty name", true},
		{"config: {a: !vault x}", "config.a: YAML tags are not supported", true},
		{"config: {data.dir: x}", "config.data.dir: is managed", true},
		{"source: registyr", `source: unknown source "registyr"; did you mean "registry"?`, false},
		{"source: ./etcd.tgz", "source: a source is release, registry, {url", false},
		{"source: {}", "source: a source is release, registry, {url", false},
		{"source: {url: 'https://example.com/x'}", "source.sha256: is required with url", false},
		{"source: {url: 'https://example.com/x', sha256: abc}", `source.sha256: "abc" is not a SHA-256 sum`, false},
		{"source: {url: 'ftp://example.com/x', sha256: " + sum + "}", "source.url: is not an http:// or https:// address", false},
		{"source: {url: 'http://example.com/x', sha256: " + sum + ", path: x}", "source: has both url and path", false},
		{"source: {path: x, sha256: " + sum + "}", "source.sha256: goes with url", true},
		{"update: {settle: 5}", `update.settle: "5" is not a duration`, false},
		{"update: {timeout: 0s}", "update.timeout: would fail every change at once", true},
		{"update: {maxParallel: 0}", `update.maxParallel: "0" is neither a count`, false},
		{"update: {maxParallel: 101%}", `update.maxParallel: "101%" is neither a count`, true},
		{"update: {onFailure: Pause}", `update.onFailure: unknown value "Pause"; did you mean "pause"?`, false},
		{"repair: {mode: heal}", `repair.mode: unknown mode "heal"; choose from off, replace, restart`, false},
		{"repair: {after: soon}", `repair.after: "soon" is not a duration`, false},
		{"metrics: {}", "metrics.port: is required", false},
		{"metrics: {port: 65536}", "metrics.port: 65536 is not a port", false},
		{"tls: {names: ['a.example.com:443']}", `tls.names.0: "a.example.com:443" is neither a DNS name nor an IP address`, true},
		{"tls: {names: [192.0.2.256]}", `tls.names.0: "192.0.2.256" is neither`, true},
		{"tls: {ca: {cert: {file: a}}}", "tls.ca.key: is required", false},
		{"tls: {trust: [ca.crt]}", "tls.trust.0: a secret is never written in a manifest; write {file: PATH}", false},
		{"tls: {trust: [{}]}", "tls.trust.0: needs {file: PATH} or {env: NAME}", false},
		{"tls: {trust: [{file: a, env: B}]}", "tls.trust.0: has both file and env", false},
		{"tls: {trust: [{env: $B}]}", "tls.trust.0.env: is not the name of a variable", false},
		{"tls: {trust: [{file: a, ref: b}]}", "tls.trust.0.ref: unknown field", false},
		{"maintenance: {zone: Europe/Bern}", `maintenance.zone: "Europe/Bern" is not an IANA time zone`, true},
		{"maintenance: {zone: UTX}", `maintenance.zone: "UTX" is not an IANA time zone; did you mean "UTC"?`, true},
		{"maintenance: {zone: Local}", `maintenance.zone: "Local" is not an IANA time zone`, true},
		{window("days: [Sat], start: '02:00', duration: 4h"), `maintenance.windows.0.days.0: unknown day "Sat"; did you mean "sat"?`, false},
		{window("start: '24:00', duration: 4h"), `maintenance.windows.0.start: "24:00" is not a time of day`, false},
		{window("start: '02:00', duration: 8d"), "maintenance.windows.0.duration: must be more than zero and at most 7d", true},
		{window("start: '02:00'"), "maintenance.windows.0.duration: is required", false},
	}
}

func TestOneSlipGivesOneFault(t *testing.T) {
	for _, slip := range slips() {
		_, err := load(withCluster(slip.fields))
		if err == nil {
			t.Errorf("%s was accepted", slip.fields)
			continue
		}
		place, fault, _ := strings.Cut(err.Error(), " ")
		if !strings.HasPrefix(place, "<stdin>:7:") || !strings.HasPrefix(fault, "clusters.coord."+slip.want) || strings.Contains(fault, "\n") {
			t.Errorf("%s\ngot  %v\nwant %s", slip.fields, err, slip.want)
		}
	}
}

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"empty":         {"", []string{"1:1: holds no manifest"}},
		"only comments": {"# soon\n---\n", []string{"1:1: holds no manifest"}},
		"a rollout":     {"apiVersion: drover/v1\nrollout: up\nwaves: []\n", []string{"1:1: is a rollout, and not a manifest"}},
		"a list":        {"- a\n", []string{"1:1: expected a manifest, found a list"}},
		"other format":  {"apiVersion: apps/v1\nkind: Deployment\nspec: {}\n", []string{`1:1: apiVersion: "apps/v1" is not a format`}},
		"no header":     {"clusters: {}\n", []string{"1:1: apiVersion: is required", "1:1: name: is required"}},
		"cut short":     {header, []string{"1:1: clusters: is required, so that a file that was cut short"}},
		"null clusters": {header + "clusters:\n", []string{"3:1: clusters: is required, so that"}},
		"second document cut short": {withCluster("protect: 1") + "---\n" + header,
			[]string{"7:5: clusters.coord.protect:", "9:1: clusters: is required, so that"}},
		"cut JSON":       {`{"apiVersion": "drover/v1", "name": "shop", "clusters": {}`, []string{"2:1: not valid YAML"}},
		"top-level":      {header + "clusters: {}\ndefaults: {}\n", []string{"4:1: defaults: unknown field; choose from apiVersion, clusters, name, providers, or start it with x-"}},
		"tab":            {header + "clusters:\n\tcoord: {}\n", []string{"4:1: not valid YAML: found character that cannot start any token; indent with spaces"}},
		"indentation":    {withCluster(" protect: true"), []string{"7:13: not valid YAML: mapping values are not allowed in this context; check the indentation"}},
		"fence":          {"```yaml\n" + noClustersYet, []string{"1:1: not valid YAML: found character that cannot start any token; remove the Markdown fence"}},
		"no-break space": {"apiVersion:\u00a0drover/v1\nname: a\n", []string{"2:5: not valid YAML: mapping values are not allowed in this context; replace the no-break space"}},
		"slashes":        {"// note\n" + noClustersYet, []string{"2:11: not valid YAML: mapping values are not allowed in this context; a comment starts with #"}},
		"Latin-1":        {header + "# caf\xe9\n", []string{"3:6: the byte 0xE9 is not text; save the file as UTF-8"}},
		"bare UTF-16":    {"a\x00:\x00", []string{"1:2: the byte 0x00 is not text"}},
		"template":       {withCluster("protect: {{ protect }}"), []string{"7:15: clusters.coord.protect: a key must be text"}},
		"no anchor":      {withCluster("tls: {names: [*x]}"), []string{"7:19: not valid YAML: unknown anchor 'x' referenced; define it earlier"}},
		"cycle":          {withCluster("config: &c {a: *c}"), []string{"7:20: clusters.coord.config.a: *c refers to a value that holds it"}},
		"merged text":    {withCluster("<<: base"), []string{"7:5: clusters.coord.<<: only maps can be merged"}},
		"merged twice":   {withCluster("<<: {}\n<<: {}"), []string{"8:5: clusters.coord.<<: duplicate key, on line 7 and on line 8"}},
		"duplicates": {withCluster("version: 3.7.4\nconfig:\n  a: 1\n  'a': 2") + "x-a: [{b: 1, b: 2}]\n", []string{
			"7:5: clusters.coord.version: duplicate key, on line 6 and on line 7",
			"10:7: clusters.coord.config.a: duplicate key, on line 9 and on line 10",
			"11:14: x-a.0.b: duplicate key, on line 11 and on line 11"}},
		"duplicate in JSON": {"{\"apiVersion\": \"drover/v1\", \"clusters\": {},\n \"name\": \"a\",\n\t\"x-é\": 1, \"name\": \"b\"}",
			[]string{"3:12: name: duplicate key, on line 2 and on line 3"}},
		"cluster twice": {document("shop", "a") + "---\n" + document("shop", "a"),
			[]string{"9:3: clusters.a: the cluster is also defined at <stdin>:4:3"}},
		"provider twice": {document("shop", "a") + "providers: {p: {kind: local}}\n---\n" + document("shop", "b") + "providers: {p: {kind: ssh}}\n",
			[]string{"11:13: providers.p: the provider is defined differently at <stdin>:5:13"}},
		"provider kind": {header + "clusters: {}\nproviders: {p: {kind: locale}}\n",
			[]string{`4:17: providers.p.kind: unknown provider kind "locale"; did you mean "local"?`}},
		"once for an anchor": {header + "x-a: &a {kind: etcd, version: 3, protct: true}\nclusters: {a: *a, b: *a, c: {<<: *a}}\n",
			[]string{`3:22: clusters.a.version: "3" is not a version`, "3:34: clusters.a.protct: unknown field"}},
		"all at once in file order": {`apiVersion: drover/v1
name: Shop
clusters:
  Z:
    kind: etcd
    config: {data.dir: x}
    vresion: 3.6
    update: {settle: 2}
  a: {kind: ectd, version: latest}
`, []string{
			`2:1: name: "Shop" is not a DNS label`, `4:3: clusters.Z: "Z" is not a DNS label`,
			"6:14: clusters.Z.config.data.dir: is managed", `7:5: clusters.Z.vresion: unknown field; did you mean "version"?`,
			"8:14: clusters.Z.update.settle:", `9:7: clusters.a.kind: unknown kind "ectd"; did you mean "etcd"?`,
			`9:19: clusters.a.version: "latest" is not a version`}},
		"kinds that this build lacks": {header + `providers:
  rack: {kind: ssh, user: deploy, hosts: [{address: 192.0.2.11}]}
clusters:
  coord: {kind: etcd, version: 3.6, pools: {main: {count: 3, provider: rack, hosts: {disk: nvme}}}}
  events: {kind: kafka, version: 4.2.2, pools: {data: {count: 3, heap: 1Gi}}, kafka: {topics: {}}}
`, []string{
			"4:10: providers.rack.kind: this release does not have the provider kind ssh; it has local",
			"7:12: clusters.events.kind: this release does not have the cluster kind kafka; it has etcd"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(test.text)
			wantFaults(t, err, test.want...)
		})
	}
}

func TestCheckFindsWhatOnlyTheAPICanSend(t *testing.T) {
	paths := func(manifest api.Manifest) (paths []string) {
		for _, problem := range Check(manifest, testOptions()) {
			paths = append(paths, problem.Path)
		}
		return paths
	}
	wantEqual(t, paths(api.Manifest{}), []string{"apiVersion", "name", "clusters"})
	wantEqual(t, paths(api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{
		"a": {Source: &api.Source{Kind: "elsewhere"}},
		"b": {Kind: "etcd", Version: "3.6", Source: &api.Source{Kind: api.SourcePath, Path: "bin"},
			Config: map[string]string{"data.dir": "x"},
			TLS:    &api.TLS{CA: &api.CA{Cert: &api.Secret{Value: []byte("pem")}}, Trust: []*api.Secret{{Ref: "r"}, nil}}},
	}}), []string{
		"clusters.a.kind", "clusters.a.version", "clusters.a.source",
		"clusters.b.tls.trust.1", "clusters.b.source.path", "clusters.b.tls.ca.key", "clusters.b.config.data.dir",
	})
}
