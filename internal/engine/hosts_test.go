package engine

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
)

func newRack(t *testing.T) (*fixture, *rack) {
	r := new(rack)
	return newFixture(t, withRack(r)), r
}

func (f *fixture) hasNoHome() {
	f.t.Helper()
	if _, err := os.Stat(f.options.Home); !os.IsNotExist(err) {
		f.t.Fatalf("the home was made: %v", err)
	}
}

func TestClustersNeverShareAHost(t *testing.T) {
	f, r := newRack(t)
	request := f.onRack(r.provider(7), "b", "a")
	f.check(second(f.Plan(f.ctx, request)))
	f.hasNoHome()
	f.do(request)
	f.holds("h1 in-use a, h2 in-use a, h3 in-use b, h4 in-use b, h5 free, h6 free, h7 free")
	f.do(request)
	if r.preflights != 4 {
		t.Errorf("a plan, its submission and an unchanged apply made %d preflights of 4 hosts", r.preflights)
	}

	// A rival takes two of the three free hosts while this submission is being planned.
	mine, rival := f.onRack(r.provider(7), "c"), f.onRack(r.provider(7), "d")
	mine.Manifest.Name, rival.Manifest.Name = "mine", "rival"
	_, err := f.Submit(f.ctx, api.Submission{Request: mine, Hosts: map[string][]string{"c": {"h5", "h7"}}})
	f.refused(err, api.CodeStale, "c would now take the host h6")
	r.with(func() { r.duringPreflight = func() { f.do(rival) } })
	f.refused(second(f.Submit(f.ctx, api.Submission{Request: mine})), api.CodeInvalid, "clusters.c.pools.main.count", "the cluster d")
	f.holds("h1 in-use a, h2 in-use a, h3 in-use b, h4 in-use b, h5 in-use d, h6 in-use d, h7 free")

	f.check(f.Close())
	if r.closes == 0 {
		t.Error("the provider was not closed")
	}
}

func TestPreflightReportsEveryProblemAtItsHost(t *testing.T) {
	f, r := newRack(t)
	r.dead["h1"], r.problems["h3"], r.addresses["h4"] = true, "has no sudo", "192.0.2.2"
	_, err := f.Submit(f.ctx, api.Submission{Request: f.onRack(r.provider(4), "a", "b")})
	f.refused(err, api.CodeUnavailable, "providers.rack.hosts.0: no route to h1", "providers.rack.hosts.2: h3 has no sudo. Mend it.",
		"providers.rack.hosts.3: h4 and h2 both have the cluster address 192.0.2.2")
	f.holds("")
}

func TestAPlanListsNoWarningTwice(t *testing.T) {
	c := &change{}
	c.proposal.Plan.Warnings = []string{"b", "a", "b", "a", "c"}
	if got := planOf([]*change{c}).Clusters[0].Warnings; !slices.Equal(got, []string{"b", "a", "c"}) {
		t.Errorf("the warnings are %q", got)
	}
}

func TestAHostThatHoldsANodeBlocksNoPlanBySilence(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	request := f.onRack(r.provider(2), "a")
	request.Manifest.Clusters["a"].Config["colour"] = "red"
	r.with(func() { r.problems["h1"] = "has a full disk" })
	f.refused(second(f.Plan(f.ctx, request)), api.CodeFailed, "h1 has a full disk")
	cure := must(f.Plan(f.ctx, commands(api.Command{Verb: api.VerbRestart, Cluster: "a"})))
	if !slices.Contains(cure.Clusters[0].Warnings, "h1 has a full disk. Mend it.") {
		t.Errorf("a command's warnings are %q", cure.Clusters[0].Warnings)
	}

	r.kill("h1", true)
	id := f.begin(request)
	f.await(id, func(o api.Operation, _ []api.Event) bool { return o.State == api.OperationWaiting })
	r.kill("h1", false)
	f.ends(id, api.OperationSucceeded)
}

func TestHostKeysArePinnedOnlyByASubmission(t *testing.T) {
	f, r := newRack(t)
	r.strict = true
	request := f.onRack(r.provider(2), "a")
	_, err := f.Plan(f.ctx, request)
	f.refused(err, api.CodeConsent, keyOf("h1").Fingerprint, keyOf("h2").Fingerprint)
	accepting := request
	for _, problem := range api.AsError(err).Problems {
		accepting.HostKeys = append(accepting.HostKeys, *problem.HostKey)
	}
	f.check(second(f.Plan(f.ctx, accepting)))
	f.hasNoHome()
	f.refused(second(f.Submit(f.ctx, api.Submission{Request: request})), api.CodeConsent)
	f.do(accepting)

	forged := request
	forged.HostKeys = []api.HostKey{{Host: "h1", Key: keyOf("other").Key}}
	f.refused(second(f.Submit(f.ctx, api.Submission{Request: forged})), api.CodeInvalid, keyOf("h1").Fingerprint+" is pinned")
	forged.HostKeys[0].Key = "nonsense"
	f.refused(second(f.Plan(f.ctx, forged)), api.CodeInvalid)

	// A forgotten key is asked about again, and pinned, though nothing else changes.
	f.refused(second(f.ForgetHostKey(f.ctx, "h3")), api.CodeNotFound)
	f.check(second(f.ForgetHostKey(f.ctx, "[H2]:22")))
	r.kill("h2", false)
	f.refused(second(f.Plan(f.ctx, request)), api.CodeConsent, keyOf("h2").Fingerprint)
	accepted := must(f.Submit(f.ctx, api.Submission{Request: accepting}))
	if keys := must(f.Hosts(f.ctx)).Keys; len(accepted.Operations) > 0 || !slices.Equal(keys, accepting.HostKeys) {
		t.Errorf("it began %v, and the pins are %v", accepted.Operations, keys)
	}
}

func TestALoginKeyRotatesAndShowsNowhere(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	r.with(func() { r.login = "the second login" })
	locked := must(f.Status(f.ctx, "a"))
	request := f.onRack(r.provider(2), "a")
	planned := must(f.Plan(f.ctx, request))
	f.do(request)
	if status := must(f.Status(f.ctx, "a")); locked.Health == api.Healthy || status.Health != api.Healthy || len(planned.Clusters[0].Warnings) > 0 {
		t.Errorf("it went from %s to %s, by %+v", locked.Health, status.Health, planned)
	}

	wrong := f.onRack(r.provider(4), "a", "b")
	wrong.Manifest.Providers["rack"].Key.Value = []byte("the third login")
	_, err := f.Plan(f.ctx, wrong)
	f.refused(err, api.CodeFailed, "h3 refuses [redacted]")
	export := must(f.Export(f.ctx, "shop", true))
	if key := export.Manifest.Providers["rack"].Key; key.Env != "KEY" || key.Ref != "" || key.Value != nil {
		t.Errorf("the export has the key %+v", key)
	}
	shown := must(json.Marshal([]any{locked, planned, export, must(f.Events(f.ctx, api.EventQuery{})), must(f.store.AllRecords(f.ctx))}))
	if bytes.Contains(shown, []byte(" login")) || bytes.Contains(shown, []byte(`"value"`)) {
		t.Errorf("a key shows in %s", shown)
	}
}

func TestDestroyGoesWithoutALostLoginKey(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	f.check(os.Remove(filepath.Join(f.options.Home, "secrets.key")))
	f.refused(second(f.Shell(f.ctx, "a", "main-1", provider.Session{})), api.CodeFailed, "h1 wants a key", "secrets.key")
	r.with(func() { r.agent = true })
	destroy := commands(api.Command{Verb: api.VerbDestroy, Cluster: "a"})
	destroy.Providers = map[string]api.Provider{"rack": r.provider(2)}
	f.do(destroy)
	if len(r.claims) > 0 {
		t.Errorf("the claims %v are left", r.claims)
	}
}

func TestAReplacedHostIsWipedWhenItReturns(t *testing.T) {
	f, r := newRack(t)
	request := f.onRack(r.provider(3), "a")
	f.do(request)
	r.kill("h2", true)
	replace := commands(api.Command{Verb: api.VerbReplace, Cluster: "a", Node: "h2"})
	if warnings := must(f.Plan(f.ctx, replace)).Clusters[0].Warnings; !strings.Contains(strings.Join(warnings, " "), "without it (no route to h2") {
		t.Errorf("the warnings %q do not say why the host is given up", warnings)
	}
	f.do(replace)
	f.holds("h1 in-use a, h2 stray a, h3 in-use a")
	r.kill("h2", false)
	f.do(request)
	f.holds("h1 in-use a, h2 free, h3 in-use a")
	if r.claims["h2"] != "" {
		t.Error("h2 was not wiped")
	}
}

func TestReleaseWipesOnlyWhatWasLeftBehind(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	release := func(address string, keys ...api.HostKey) (api.Released, error) {
		return f.ReleaseHost(f.ctx, api.Release{Provider: r.provider(1).WithHosts(api.Host{Address: address}), HostKeys: keys})
	}
	f.refused(second(release("h1")), api.CodeInvalid, "holds main-1 of the cluster a")
	f.refused(second(release("alias-of-h1")), api.CodeInvalid, "holds main-1 of the cluster a")
	f.do(commands(api.Command{Verb: api.VerbAbandon, Cluster: "a"}))
	r.with(func() { r.strict = true })
	f.refused(second(release("h1")), api.CodeConsent, keyOf("h1").Fingerprint)
	if first, again := must(release("h1", keyOf("h1"))), must(release("h1")); first.Machine == "" || again.Machine != "" || len(r.claims) != 1 {
		t.Errorf("it released %v and then %v, and left %v", first, again, r.claims)
	}
}

func TestRebootsLoginKeysAndShellsReachTheirMachines(t *testing.T) {
	f, r := newRack(t)
	request := f.onRack(r.provider(2), "a")
	spec := request.Manifest.Clusters["a"]
	spec.SSHKeys = []string{keyOf("me").Key}
	request.Manifest.Clusters["a"] = spec
	f.do(request)
	f.do(commands(api.Command{Verb: api.VerbRestart, Cluster: "a", Node: "h2", Reboot: true}), "outage")
	begun := slices.DeleteFunc(must(f.Events(f.ctx, api.EventQuery{})), func(event api.Event) bool {
		return event.Step == nil || event.Step.Action != "reboot"
	})
	if len(begun) != 2 || begun[1].Type != api.EventStepDone {
		t.Errorf("one reboot gave the events %+v", begun)
	}
	one, two := f.machine("a", "main-1"), f.machine("a", "main-2")
	if one.reboots != 0 || two.reboots != 1 || !slices.Equal(one.loginKeys, spec.SSHKeys) {
		t.Errorf("they rebooted %d and %d times, and have the keys %q", one.reboots, two.reboots, one.loginKeys)
	}
	if status := must(f.Shell(f.ctx, "a", "H2:22", provider.Session{})); status != 2 {
		t.Errorf("the shell was on node %d", status)
	}

	local := file(specs{"b": f.spec()})
	local.Manifest.Name = "other"
	f.do(local)
	_, err := f.Shell(f.ctx, "b", "main-1", provider.Session{})
	if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), "Its files are in /yard/") {
		t.Errorf("a local node's shell gave %v", err)
	}
}

func TestALocalClusterCannotMoveToHosts(t *testing.T) {
	f, r := newRack(t)
	f.do(file(specs{"a": f.spec()}))
	f.refused(second(f.Plan(f.ctx, f.onRack(r.provider(2), "a"))), api.CodeInvalid, "clusters.a.pools.main.provider: is ssh and main-1 is local")
}

func TestADroppedClusterIsReachedByTheNewKey(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	r.with(func() { r.login = "the second login" })
	f.do(f.onRack(r.provider(2)), "data-loss")
	if len(r.claims) > 0 {
		t.Errorf("the claims %v are left", r.claims)
	}
}

func TestAHostListedUnderTwoAddressesIsRefused(t *testing.T) {
	f, r := newRack(t)
	r.identities = map[string]string{"h1": "one", "h2": "two", "h4": "one"}
	_, err := f.Submit(f.ctx, api.Submission{Request: f.onRack(r.provider(4), "a", "b")})
	f.refused(err, api.CodeInvalid, "providers.rack.hosts.3", "h4 and h1 are the same host")
	f.holds("")
}

func TestADestroyIsReachedByTheLoginThatItBrings(t *testing.T) {
	f, r := newRack(t)
	f.do(f.onRack(r.provider(2), "a"))
	r.with(func() { r.login = "the second login" })
	destroy := commands(api.Command{Verb: api.VerbDestroy, Cluster: "a"})
	f.refused(second(f.Plan(f.ctx, destroy)), api.CodeUnavailable, "no host of a answers")

	// The list of hosts that comes with a login moves no node.
	keep := commands(api.Command{Verb: api.VerbDestroy, Cluster: "a", Keep: "1h"})
	keep.Providers = map[string]api.Provider{"rack": r.provider(1)}
	f.do(keep)
	f.holds("h1 in-use a, h2 in-use a")

	r.with(func() { r.login = "the third login" })
	destroy.Providers = map[string]api.Provider{"rack": r.provider(2)}
	f.do(destroy)
	if len(r.claims) > 0 {
		t.Errorf("the claims %v are left", r.claims)
	}
}

func TestManifestsThatArePlannedTogetherShareNoHost(t *testing.T) {
	f, r := newRack(t)
	later := f.onRack(r.provider(4), "b")
	later.Manifest.Name, later.Reserved = "later", map[string]string{"h1": "a", "h2": "a"}
	var shown []string
	for _, step := range must(f.Plan(f.ctx, later)).Clusters[0].Steps {
		if step.Host != "" {
			shown = append(shown, step.Host)
		}
	}
	f.do(f.onRack(r.provider(4), "a"))
	f.check(second(f.Submit(f.ctx, api.Submission{Request: later, Hosts: map[string][]string{"b": shown}})))
	f.holds("h1 in-use a, h2 in-use a, h3 in-use b, h4 in-use b")
}
