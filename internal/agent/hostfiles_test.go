package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestUsersAreMadeOnceAndRemovedByTheirMaker(t *testing.T) {
	users := userFiles{t.TempDir(), func() map[int]bool { return map[int]bool{896: true} }}
	before := map[string]string{
		"passwd": "root:x:0:0::/root:/bin/sh\nsshd:x:899:65534::/:/bin/false\ndrover-root:x:0:0::/:/bin/sh\n",
		"group":  "root:x:0:\ninput:x:898:\ndrover-b:x:50:ann\n",
		"shadow": "root:*:1::::::\n",
	}
	for name, text := range before {
		must(t, os.WriteFile(filepath.Join(users.dir, name), []byte(text), 0o640))
	}
	for _, want := range []struct {
		name, machine string
		account
	}{{"drover-a", "m1", account{897, 897}}, {"drover-a", "m1", account{897, 897}}, {"drover-a", "m2", account{897, 897}}, {"drover-b", "m1", account{895, 50}}} {
		got, err := users.ensure(want.name, want.machine)
		must(t, err)
		equal(t, want.name, got, want.account)
	}
	_, err := users.ensure("drover-root", "m1")
	refused(t, err, api.CodeFailed, "root's number")
	must(t, users.removeAll("m2"))
	equal(t, "users of m1", len(users.madeFor("m1")), 2)
	must(t, users.removeAll("m1"))
	for name, text := range before {
		content, err := os.ReadFile(filepath.Join(users.dir, name))
		must(t, err)
		equal(t, name, string(content), text)
	}
	equal(t, "files", strings.Join(names(t, users.dir), " "), ".pwd.lock group passwd shadow")
}

func TestNoValueBecomesASettingOfAUnit(t *testing.T) {
	const hostile = "x\nExecStartPre=/bin/evil \"%h\" $X \\"
	run := model.Run{Command: []string{hostile}, Env: map[string]string{hostile: hostile}, Volumes: map[string]api.Volume{"data": {Path: "/" + hostile}}}
	text, err := unitText(hostile, member{"/srv/m/members/" + strings.ReplaceAll(hostile, "/", "")}, run)
	must(t, err)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "ExecStartPre") || strings.HasSuffix(line, "\\\n") || strings.Contains(strings.ReplaceAll(line, "%%", ""), "%") {
			t.Errorf("the unit has the line %q", line)
		}
	}
	_, err = unitText("m1", member{`/srv/"m"/members/app`}, run)
	refused(t, err, api.CodeFailed, "quotes")
	equal(t, "a mount's unit", mountUnit("/.a/b-c d"), `\x2ea-b\x2dc\x20d.mount`)
}

func TestAStubResolverIsPassedOver(t *testing.T) {
	stub, upstream := filepath.Join(t.TempDir(), "stub"), filepath.Join(t.TempDir(), "upstream")
	must(t, os.WriteFile(stub, []byte("# nameserver 192.0.2.1\nnameserver 127.0.0.53\n"), 0o600))
	equal(t, "with only a stub", firstWithResolvers(stub, upstream), "")
	must(t, os.WriteFile(upstream, []byte("nameserver 192.0.2.1\n"), 0o600))
	equal(t, "the file", firstWithResolvers(stub, upstream), upstream)
}
