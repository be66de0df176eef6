package console_test

import (
	"context"
	"crypto/ed25519"
	"io"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sim/farm"
)

// strangers are simulated hosts whose key must be accepted.
type strangers struct {
	provider.Provider
	ledger *engine.Ledger
	key    ssh.PublicKey
}

func (s strangers) Preflight(ctx context.Context, _ string, demand model.Demand) provider.Report {
	name := demand.Machine.Node.Host
	if pinned, _ := s.ledger.Pinned(ctx, name); pinned != "" {
		return provider.Report{}
	}
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(s.key)))
	return provider.Report{Unknown: &api.HostKey{Host: name, Key: key, Fingerprint: ssh.FingerprintSHA256(s.key)}}
}

func TestAHostsKeyIsShownAndAccepted(t *testing.T) {
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	must(t, err)
	s := newSite(t, 0, func(o *daemon.Options) {
		o.Engine.Ledger = new(engine.Ledger)
		o.Engine.Providers[api.SSHProvider] = strangers{o.Engine.Providers[api.LocalProvider], o.Engine.Ledger, key}
	})
	pinned := func(want int) {
		t.Helper()
		if keys, err := s.Engine.Store().HostKeys(t.Context()); err != nil || len(keys) != want {
			t.Fatalf("the keys are %v, %v", keys, err)
		}
	}
	const offer = `name="trust" value="([^"]+)">`
	text := manifestOf("x", "pools: {main: {count: 1, provider: rack}}") + "providers: {rack: {kind: ssh, key: {file: ~/key}, hosts: [{address: 127.0.0.1}, {address: 127.0.0.2}]}}\n"
	v := s.as(api.RoleAdmin)
	asked := v.get("/change").send("/change", "manifest", text, "secret:providers.rack.key", "a key").
		says("I trust 127.0.0.", ssh.FingerprintSHA256(key)).lacks(`value="apply"`, "--yes", "--accept")
	trust := asked.find(offer)
	plan := asked.send("/change", "trust", trust).says("1 to create")
	plan.send("/change", "do", "apply").says("has not been accepted")
	pinned(0)
	plan.send("/change", "do", "apply", "trust", trust).succeeds()
	pinned(1)

	// With the stored login, no key can go along.
	asked = v.get("/change").send("/change", "manifest", strings.Replace(text, "count: 1", "count: 2", 1)).says("give the providers' secrets again")
	asked.send("/change", "trust", asked.find(offer), "secret:providers.rack.key", "a key").says("1 to update")
}

func TestMachineTypesAndAutoscalingAreShown(t *testing.T) {
	s := newSite(t, 0, func(o *daemon.Options) {
		o.Engine.Providers[api.EC2Provider] = farm.NewCloud(o.Engine.Providers[api.LocalProvider].(*farm.Farm))
	})
	text := manifestOf("x", "pools: {main: {count: 3, provider: east, machine: {type: small}, autoscale: {min: 3, max: 7}}}") +
		"providers: {east: {kind: ec2, region: us-east-1}}\n"
	v := s.as(api.RoleAdmin)
	v.get("/change").send("/change", "manifest", text).says("1 to create").send("/change", "do", "apply").succeeds()
	v.await("/clusters/x", "east · small").says("Autoscaling Pool main 3 nodes within 3 to 7")
}

const loggedMarkup = `</p><script>alert("x")</script>`

// scribblers are simulated machines that log markup.
type scribblers struct{ provider.Provider }

type scribbler struct{ host.Host }

func (s scribblers) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	reached, err := s.Provider.Connect(ctx, machine, claim)
	if err != nil {
		return nil, err
	}
	return scribbler{reached}, nil
}

func (scribbler) Logs(context.Context, string, int, bool) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("\x1b[31m" + loggedMarkup + "\x1b[0m\n")), nil
}

func TestMarkupInALogShowsAsText(t *testing.T) {
	s := newSite(t, 1, func(o *daemon.Options) {
		o.Engine.Providers[api.LocalProvider] = scribblers{o.Engine.Providers[api.LocalProvider]}
	})
	v := s.as(api.RoleViewer)
	v.get("/clusters/c-00000/logs").says(loggedMarkup).lacks("<script>", "\x1b")
	v.stream("/clusters/c-00000/logs")(`\u0026lt;script\u0026gt;`)
}
