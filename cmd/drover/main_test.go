package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"drover": main})
}

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", filepath.Join(env.WorkDir, "user"))
		env.Setenv("EXAMPLES", examples)
		return nil
	}})
}

func TestTheHomeIsAbsolute(t *testing.T) {
	t.Chdir("/")
	for want, env := range map[string]map[string]string{
		"/u/.local/state/drover": {"HOME": "/u", "XDG_STATE_HOME": "relative/is/ignored"},
		"/state/drover":          {"HOME": "/u", "XDG_STATE_HOME": "/state"},
		"/here":                  {"DROVER_HOME": "./here/", "XDG_STATE_HOME": "/state"},
		"/u/mine":                {"DROVER_HOME": "~/mine", "HOME": "/u"},
		"":                       {},
	} {
		got, err := homeFolder(func(name string) string { return env[name] })
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%v gives %q, %v; want %q", env, got, err, want)
		}
	}
}

func TestInvocationIsWhatTheUserCanType(t *testing.T) {
	folder := t.TempDir()
	installed, cached := filepath.Join(folder, "drover"), "/c/ab/"+strings.Repeat("ab", 32)+"-d/drover"
	if err := os.WriteFile(installed, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
	t.Chdir("../..")
	for _, c := range []struct{ typed, executable, want string }{
		{"/tmp/go-build12/b001/exe/drover", "/tmp/go-build12/b001/exe/drover", "go run ./cmd/drover"},
		{cached, cached, "go run ./cmd/drover"},
		{installed, installed, "drover"},
		{"./bin/drover", "/src/bin/drover", "./bin/drover"},
		{"/my tools/drover", "/my tools/drover", "'/my tools/drover'"},
	} {
		if got := invocation(c.typed, c.executable); got != c.want {
			t.Errorf("%s gives %s, want %s", c.typed, got, c.want)
		}
	}
}
