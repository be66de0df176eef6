package ssh

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/provider/ssh/trust"
)

func TestAnIsolatedProviderUsesNothingOfThisComputers(t *testing.T) {
	r := newRig(t)
	stranger, _ := newKey(t)
	r.config.Key = &api.Secret{Value: privateText(t, stranger, "")}
	r.startAgent(0, r.key)
	r.write("id_ed25519", string(privateText(t, r.key, "")))
	must(t, r.reach()) // This connection stays open.

	r.config.Isolated = true
	r.write("config", "Host *\n  ProxyCommand false\n")
	if err := r.reach(); err == nil || !strings.Contains(err.Error(), "it refused the provider's key\n") {
		t.Errorf("with a stranger's key: %v", err)
	}
	r.config.Key = &api.Secret{Value: privateText(t, r.key, "")}
	must(t, r.reach())
	r.write("known_hosts", r.server.keyName()+" "+r.pins[r.server.keyName()])
	clear(r.pins)
	if err := r.reach(); err == nil || !strings.Contains(err.Error(), "is not known") {
		t.Errorf("with no pin: %v", err)
	}
}

func TestProjectsShareNoConnection(t *testing.T) {
	r := newRig(t)
	for _, project := range []string{"a", "b", "a"} {
		_, err := r.List(caller.In(t.Context(), project), r.config.WithHosts(r.host))
		must(t, err)
	}
	wantCount(t, "logins", r.server.logins.Load(), 2)
}

func TestKnownHostsTravelToAServer(t *testing.T) {
	r := newRig(t)
	line := r.server.keyName() + " " + r.pins[r.server.keyName()]
	clear(r.pins)
	r.config.KnownHosts = writeFile(t, filepath.Join(t.TempDir(), "known"), "# mine\nunrelated "+keyText(r.signer.PublicKey())+"\n"+line+" a comment\r\n")
	carried, err := trust.Carry(r.config.WithHosts(r.host))
	must(t, err)
	if carried.KnownKeys != line+"\n" {
		t.Errorf("it carries %q", carried.KnownKeys)
	}
	for _, isolated := range []bool{false, true} {
		r.config.Isolated, r.config.KnownKeys = isolated, "\n"
		if err := r.reach(); err == nil {
			t.Error("the file was read")
		}
		r.config.KnownKeys = carried.KnownKeys
		must(t, r.reach())
	}
}
