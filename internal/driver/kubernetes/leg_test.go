package kubernetes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

func balanced(version string, workers int) api.Spec {
	spec := specOf(version, 3, workers)
	balance(&spec, 443)
	return spec
}

func restarts(id model.MemberID) func(model.Step) bool {
	return func(step model.Step) bool { return step.Action == model.Restart && step.Member == id }
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}

func roll(version string) string {
	return strings.ReplaceAll("restart apiserver@V x3, restart controller-manager@V x3, restart scheduler@V x3, "+
		"restart kube-proxy@V x2, restart kubelet@V x2", "V", version)
}

func TestUpgradesGoMinorByMinorAndAPIServersFirst(t *testing.T) {
	for name, test := range map[string]struct{ from, to, risks, story string }{
		"a patch":      {"1.33.4", "1.33.5", "[]", roll("1.33.5")},
		"a patch back": {"1.33.4", "1.33.2", "[]", roll("1.33.2")},
		"a minor":      {"1.33.4", "1.34.3", "[irreversible]", "ensure backup, " + roll("1.34.3")},
		"two minors":   {"1.32.3", "1.34.3", "[irreversible]", "ensure backup, " + roll("1.33.4") + ", ensure backup, " + roll("1.34.3")},
	} {
		t.Run(name, func(t *testing.T) {
			r := created(t, balanced(test.from, 2))
			r.spec.Version = test.to
			equal(t, "risks", risks(r.apply()), test.risks)
			equal(t, "steps", r.story(model.Restart, model.EnsureResource), test.story)
			equal(t, "a second apply", r.apply().Action, api.PlanNone)
		})
	}
}

func TestWorkersAddedOrMendedInMidUpgradeStayBehind(t *testing.T) {
	r := created(t, balanced("1.33.4", 2))
	r.spec.Version, r.until = "1.34.3", restarts("control-2/apiserver")
	r.apply()
	dead := r.facts.Members["work-1/kubelet"]
	dead.Process.State, dead.Health = model.ProcessDead, model.HealthUnknown
	r.facts.Members["work-1/kubelet"] = dead
	r.spec.Pools["work"], r.until = pool(3, node.Worker), restarts("control-3/apiserver")
	equal(t, "risks that are asked about again", risks(r.apply()), "[]")
	for _, id := range []model.MemberID{"work-1/kubelet", "work-3/kubelet", "work-3/kube-proxy"} {
		equal(t, string(id), r.facts.Members[id].Version+" "+string(r.facts.Members[id].Health), "1.33.4 healthy")
	}
	r.run()
	equal(t, "in the end", r.facts.Members["work-3/kubelet"].Version, "1.34.3")
}

func TestASourceAndSettingsComeWithTheirVersion(t *testing.T) {
	spec := balanced("1.33.4", 2)
	spec.Source = &api.Source{Kind: api.SourcePath, Path: "/opt/old"}
	r := created(t, spec)
	r.spec.Version, r.spec.Source = "1.34.3", &api.Source{Kind: api.SourcePath, Path: "/opt/new"}
	r.spec.Config["scheduler.only-in-the-new"], r.spec.Config["kubelet.maxPods"] = "true", "50"
	r.apply()
	equal(t, "steps", r.story(model.Restart), roll("1.34.3"))
	equal(t, "the setting", r.flag("control-1/scheduler", "only-in-the-new"), "true")
}

func TestASettingEditedInMidUpgradeIsNotHeldBack(t *testing.T) {
	r := created(t, balanced("1.33.4", 0))
	r.spec.Version, r.until = "1.34.3", restarts("control-2/apiserver")
	r.apply()
	broken := r.facts.Members["control-1/scheduler"]
	broken.Process.State, broken.Health = model.ProcessCrashing, model.HealthUnknown
	r.facts.Members["control-1/scheduler"] = broken
	r.spec.Config["scheduler.cure"], r.until = "true", restarts("control-3/apiserver")
	r.apply()
	equal(t, "the cure", r.flag("control-1/scheduler", "cure")+" "+r.facts.Members["control-1/scheduler"].Version, "true 1.33.4")
}

func TestVersionsThatCannotBeReachedAreRefused(t *testing.T) {
	r := created(t, specOf("1.33.4", 1, 0))
	r.spec.Version = "1.32.3"
	contains(t, r.refusal(), "no downgrade from 1.33 to 1.32")
	r.spec.Version = "1.36.0"
	contains(t, r.refusal(), "knows no release of 1.35")
	r.spec.Version, r.spec.Source = "1.35.0", &api.Source{Kind: api.SourcePath, Path: "/opt/kubernetes"}
	contains(t, r.refusal(), "holds only one version")
}

func TestAnUpgradeIsUndoneOnlyUntilAnAPIServerHasServed(t *testing.T) {
	for failing, want := range map[model.MemberID]string{"control-1/apiserver": "going back", "control-2/apiserver": "it was not undone"} {
		r := created(t, balanced("1.33.4", 0))
		r.spec.Version, r.until = "1.34.3", restarts(failing)
		r.apply()
		marks := r.view().State.Members[failing]
		r.facts.Members[failing] = model.MemberFacts{Process: model.Process{
			State: model.ProcessCrashing, Restart: marks.Given, BundleVersion: marks.Version, HasData: true,
		}}
		event := plan.Recover(New(), &r.record, r.facts, plan.Failure{Member: failing, Error: api.Errorf(api.CodeFailed, "it exits")}, time.Time{})
		if contains(t, event.Message, want); r.record.Operation.Undoing {
			r.run()
			equal(t, "the version that it went back to", r.facts.Members[failing].Version, "1.33.4")
		}
	}
}

func TestAStoppedClusterIsBackedUpBeforeItsUpgrade(t *testing.T) {
	r := created(t, specOf("1.33.4", 1, 0))
	r.command(api.VerbStop, "")
	r.spec.Version = "1.34.3"
	r.apply()
	contains(t, risks(r.command(api.VerbStart, "")), "irreversible")
	contains(t, r.story(model.Start, model.Restart, model.EnsureResource), "start scheduler@1.33.4, ensure backup, restart apiserver@1.34.3")
}

func TestARestoreStartsEverythingAgainWithTheBackupsKeys(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 1))
	restore := func(version string) plan.Ask {
		return plan.Ask{Command: &api.Command{Verb: api.VerbRestore}, Backup: &api.Backup{ID: "b1", Kind: "kubernetes", Version: version}}
	}
	for version, want := range map[string]string{"1.35.0": "may not read", "1.32.3": "too old"} {
		_, err := plan.Propose(New(), r.record, r.facts, restore(version))
		contains(t, fmt.Sprint(err), want)
	}
	equal(t, "risks", risks(r.ask(restore("1.33.4"))), "[data-loss]")
	contains(t, r.story(model.Stop), "stop apiserver, stop network x2, stop etcd")
	for _, kind := range []string{staleNodesTask, proofResource, infoResource} {
		contains(t, r.story(model.EnsureResource), kind)
	}
	keys := 0
	for _, file := range r.bundles["control-1/apiserver"].Files {
		if file.Key != nil && file.Key.Backup == "b1" {
			keys++
		}
	}
	equal(t, "keys from the backup", keys, 2)
	equal(t, "a second apply", r.apply().Action, api.PlanNone)
}

// Without its access CoreDNS never becomes healthy, and nothing is ensured while a member starts.
func TestCoreDNSWaitsForTheObjectsThatABackupLacks(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 1))
	r.facts.Resources, r.until = map[string]string{node.ObjectsResource: "drifted"}, ensures(node.ObjectsResource)
	r.ask(plan.Ask{Command: &api.Command{Verb: api.VerbRestore}, Backup: &api.Backup{ID: "b1", Kind: "kubernetes", Version: "1.34.3"}})
	equal(t, "CoreDNS before them", r.facts.Members["work-1/coredns"].Process.State, model.ProcessAbsent)
	clear(r.facts.Resources)
	r.run()
	equal(t, "CoreDNS in the end", r.facts.Members["work-1/coredns"].Process.State, model.ProcessRunning)
}

func TestAClusterKeepsItsEtcd(t *testing.T) {
	view := created(t, specOf("1.33.4", 1, 0)).view()
	for given, want := range map[string]string{"3.6.2": "3.6.2", "3.5.37": "3.6.17", "": "3.6.17"} {
		view.State.Members["control-1/etcd"] = model.MemberMarks{Version: given}
		equal(t, "after "+given, datastoreVersion(view).String(), want)
	}
}
