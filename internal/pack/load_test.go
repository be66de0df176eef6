package pack_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/drover/drover/internal/pack"
)

const sound = `apiVersion: drover/v1
name: demo
version: 1.0.0
software: {versions: [1.0.0]}
settings:
  properties:
    size: {type: integer, minimum: 1, default: 4}
    mode: {enum: [fast, safe], default: safe}
    debug: {type: boolean, default: false}
    key: {secret: true, minLength: 8}
roles:
  server:
    ports: {client: 7000}
    run: [demo, "{{ .Settings.size }}"]
    files:
      app.conf: {from: app.conf.tmpl}
    hooks:
      join: echo joined
`

func load(manifest, template string) (*pack.Package, error) {
	return pack.Load(fstest.MapFS{pack.ManifestName: {Data: []byte(manifest)}, "app.conf.tmpl": {Data: []byte(template)}})
}

func requireProblem(t *testing.T, err error, want ...string) {
	t.Helper()
	if _, typed := errors.AsType[pack.Problems](err); !typed {
		t.Fatalf("got %v, want problems with %q", err, want)
	}
	for _, text := range want {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
}

func TestFaultsHaveTheirLines(t *testing.T) {
	for _, c := range []struct{ old, new, place, says string }{
		{"    ports:", "    prots:", ":13:5:", `did you mean "ports"`},
		{"default: 4", "default: 0", ":7:", "is less than 1"},
		{"join:", "joim:", ":18:", `did you mean "join"`},
		{"echo joined", "echo {{ .Settings.mode }}", ":18:", "not a template"},
		{"echo joined", "{run: x, timeout: soon}", ":18:", "not a duration"},
		{"echo joined", "", ":18:", "needs a command"},
		{"echo joined", "echo $DROVER_SUBJECT_ADDRSS", ":18:", `did you mean "DROVER_SUBJECT_ADDRESS"`},
		{"echo joined", "echo ${DROVER_SETTING_SISE}", ":18:", `did you mean "DROVER_SETTING_SIZE"`},
		{`[demo, "{{ .Settings.size }}"]`, "exec demo $DROVER_SETTING_SIZE", ":14:", "is not given $DROVER_SETTING_SIZE"},
		{"Settings.size", "Settings.sise", ":14:", `did you mean "size"`},
		{`"{{ .Settings.size }}"`, `'{{ index .Settings "mod" }}'`, ":14:", `did you mean "mode"`},
		{"Settings.size", "Settings.max-size", ":14:", "index .Settings"},
		{"    hooks:", "    probes: {ready: {http: '/{{ .Node.Name }}'}}\n    hooks:", ":17:", "write the probe as a script"},
		{"Settings.size", "Settings.key", ":14:", "secret on a command line"},
		{"[demo,", "[sh, -c,", ":14:", "shell text"},
		{"7000", "seventy", ":13:", "not a number"},
		{"7000", "{{ .Settings.size }}", ":13:", "quotes"},
		{"app.conf: ", "../app.conf: ", ":16:", "stays in its folder"},
		{"from: app.conf.tmpl", "from: /etc/passwd", ":16:", "has no file"},
		{"name: demo", "name: demo\nname: demo", ":3:", "twice"},
		{"name: demo", "name: demo\nartifacts: {x: {conda: {name: --help}}}", ":3:", "not a name"},
		{"name: demo", "name: demo\nartifacts: {x: {conda: {name: x, keep: [../..]}}}", ":3:", "stays in its folder"},
		{"name: demo", "name: demo\nartifacts: {x: {url: 'https://example.com/x', program: x}}", ":3:", "sha256"},
		{"name: demo", "name: demo\nsettings: {required: [&long " + strings.Repeat("x", 100<<10) + strings.Repeat(", *long", 40) + "]}", ":3:", "aliases are expanded"},
		{"name: demo", "name: demo\nendpoints: &loop {client: *loop}", ":3:", "unknown field"},
	} {
		t.Run(c.says, func(t *testing.T) {
			_, err := load(strings.Replace(sound, c.old, c.new, 1), "")
			requireProblem(t, err, pack.ManifestName+c.place, c.says)
		})
	}
}

func TestNoLineCanBeLeftOutOrEmptiedToAPanic(t *testing.T) {
	lines := strings.SplitAfter(sound, "\n")
	for i, line := range lines {
		key, _, _ := strings.Cut(line, ":")
		for _, instead := range []string{"", key + ":\n", key + ": []\n", key + ": [~]\n", key + ": {}\n", key + ": {a: ~}\n"} {
			loaded, err := load(strings.Join(lines[:i], "")+instead+strings.Join(lines[i+1:], ""), "")
			if (loaded == nil) == (err == nil) {
				t.Errorf("with %q on line %d: %v, %v", instead, i+1, loaded, err)
			}
		}
	}
}

func TestTemplatesAreConfined(t *testing.T) {
	for text, says := range map[string]string{
		`{{ readFile "/etc/passwd" }}`:                                               "not defined",
		`{{ env "HOME" }}`:                                                           "not defined",
		`{{ .Nod.Name }}`:                                                            "Nod",
		`{{ range 9000000000 }}{{ end }}`:                                            "runs too long",
		`{{ range 9000000000 }}{{ continue }}{{ end }}`:                              "runs too long",
		`{{ range 9000000000 }}0123456789{{ end }}`:                                  "more than 1 MiB",
		`{{ printf "%999999d" 1 }}`:                                                  "three digits",
		`{{ $s := "x" }}{{ range 99 }}{{ $s = printf "%s%s" $s $s }}{{ end }}`:       "more than 1 MiB",
		`{{ div 1 0 }}`:                                                              "divide by zero",
		`{{ eq "x" ` + strings.Repeat(`(quote "x") `, 200) + `}}`:                    "200 words",
		strings.Repeat(`{{ with quote "x" }}`, 51) + strings.Repeat(`{{ end }}`, 51): "50 levels",
	} {
		_, err := load(sound, text)
		requireProblem(t, err, "app.conf.tmpl:1:", says)
	}
	_, err := load(sound, "first\n{{ .Node.Addrss }}")
	requireProblem(t, err, "app.conf.tmpl:2:", "Addrss")
	_, err = load(sound, `{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`)
	requireProblem(t, err, "app.conf.tmpl:1:", "not available")
}

func TestManyFilesAreLimitedTogether(t *testing.T) {
	var uses strings.Builder
	for i := range 20 {
		fmt.Fprintf(&uses, "      f%d: {from: app.conf.tmpl}\n", i)
	}
	for text, says := range map[string]string{
		`{{ range 1000 }}` + strings.Repeat("x", 999) + `{{ end }}`: "more than 16 MiB of text",
		`{{ 1 }}` + strings.Repeat("x", 100<<10):                    "together have more than 1 MiB",
		strings.Repeat("x", 1<<20):                                  "together are larger than 16 MiB",
	} {
		_, err := load(strings.Replace(sound, "    hooks:", uses.String()+"    hooks:", 1), text)
		requireProblem(t, err, says)
	}
}

func TestTemplatesSeeTypedSettingsAndPeers(t *testing.T) {
	loaded, err := load(sound, `{{ if not .Settings.debug }}{{ mul .Settings.size 2 }} {{ addresses 1 .Peers | join "," }} {{ quote .Settings.key }}{{ end }}`)
	if err != nil {
		t.Fatal(err)
	}
	got, err := loaded.Roles.ByName["server"].Files["app.conf"].Text.Render(loaded.StandIn(2))
	if want := `8 192.0.2.1:1,192.0.2.2:1 "` + pack.QuotedMark("key") + `"`; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestSettingsAreChecked(t *testing.T) {
	loaded, err := load(sound, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"size", "1.5", "not a whole number"}, {"size", "0", "less than 1"}, {"mode", "fats", "not allowed"}, {"debug", "no", "neither true nor false"},
		{"sise", "1", `did you mean "size"`}, {"key", "hunter22", "is a secret"}, {"mode", "safe\nroot=yes", "line break"},
		{"mode", "safe\u2028root: yes", "line break"},
	} {
		if err := loaded.Settings.Check(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s=%s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
	if err := loaded.Settings.Properties["key"].Check("hunter"); err == nil || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a short secret: %v", err)
	}
}
