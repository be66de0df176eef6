package node

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestWhatEachChangeCosts(t *testing.T) {
	config := func(key, value string) func(*Input) {
		return func(in *Input) { in.View.Target.Spec.Config[key] = value }
	}
	for name, test := range map[string]struct {
		edit              func(*Input)
		restarts, reloads string
	}{
		"a worker joins":   {func(in *Input) { *in = fixture(3) }, "", "network"},
		"a server joins":   {func(in *Input) { in.Servers = append(in.Servers, Server{"control-2", "192.0.2.9:6443"}) }, "", "api-proxy"},
		"new certificates": {func(in *Input) { in.View.Target.Renewals++ }, "api-proxy kubelet", "coredns kube-proxy"},
		"a new CA":         {func(in *Input) { in.Trust.Trusted = append(in.Trust.Trusted, model.Authority{Generation: 2}) }, "kube-proxy kubelet", "coredns"},
		"a new version":    {func(in *Input) { in.Version = "1.35.0" }, "kube-proxy kubelet", ""},
		"resolvers":        {config("coredns.forward", "192.0.2.53"), "", "coredns"},
		"kubelet setting":  {config("kubelet.maxPods", "9"), "kubelet", ""},
		"others' setting":  {config("apiserver.v", "2"), "", ""},
		"labels and taints": {func(in *Input) {
			in.View.Target.Spec.Pools["work"] = api.Pool{Labels: map[string]string{"a": "b"}, Taints: []api.Taint{{Key: "a", Effect: "NoSchedule"}}}
		}, "", ""},
		"a mirror": {func(in *Input) {
			in.View.Target.Spec.Kubernetes.Images = &api.Images{Mirrors: map[string][]string{"a.test": {"https://b.test"}}}
		}, "", "containerd"},
		"a proxy": {func(in *Input) { in.View.Target.Spec.Kubernetes.Proxy = &api.Proxy{HTTPS: "http://b.test"} }, "containerd", ""},
	} {
		in := fixture(2)
		before := bundles(t, in)
		test.edit(&in)
		after := bundles(t, in)
		var restarts, reloads []string
		for _, member := range Names() {
			id := model.NewMemberID("work-1", member)
			switch was, is := before[id].Digests(), after[id].Digests(); {
			case was.Restart != is.Restart:
				restarts = append(restarts, member)
			case was.Live != is.Live:
				reloads = append(reloads, member)
			}
		}
		equal(t, name+" restarts", strings.Join(restarts, " "), test.restarts)
		equal(t, name+" reloads", strings.Join(reloads, " "), test.reloads)
	}
}

func TestOnlyAKubeletWithPeersIsDrained(t *testing.T) {
	for workers, want := range map[int]string{1: "", 2: "work-1/kubelet work-2/kubelet"} {
		members, _ := Members(fixture(workers))
		var drained []string
		for _, member := range members {
			if !member.InPlace {
				drained = append(drained, string(member.ID))
			}
		}
		equal(t, "drained", strings.Join(drained, " "), want)
	}
	for workers, want := range map[int]int{0: 0, 1: 1, 2: 1, 7: 6, 8: 6} {
		equal(t, fmt.Sprint("kept of ", workers), fixture(workers).keep(), want)
	}
}

func TestOnlyAKubeletThatIsDownRenewsInPlace(t *testing.T) {
	in := fixture(2)
	in.View.Facts.Members = map[model.MemberID]model.MemberFacts{
		"work-1/kubelet": {Process: model.Process{Restart: bundles(t, in)["work-1/kubelet"].Digests().Restart}},
	}
	in.View.Target.Renewals += 2
	for _, health := range []model.Health{model.Healthy, model.HealthUnknown, model.Unhealthy} {
		facts := in.View.Facts.Members["work-1/kubelet"]
		facts.Health = health
		in.View.Facts.Members["work-1/kubelet"] = facts
		equal(t, "in place while "+string(health), in.machine(in.Nodes[1]).downAndRenews(), health == model.Unhealthy)
	}
	in.Version = "1.35.0"
	equal(t, "in place with a new version", in.machine(in.Nodes[1]).downAndRenews(), false)
}

func TestConfinedSettingsNeedTheTrait(t *testing.T) {
	for _, confined := range []bool{false, true} {
		in := fixture(1)
		relocate(in, func(l *model.Location) { l.Traits.Confined = confined })
		all := fmt.Sprint(bundles(t, in))
		for _, setting := range []string{"restrict_oom_score_adj = true", "disable_apparmor = true", "oomScoreAdj", "imageGCHigh", "conntrack-max-per-core"} {
			equal(t, setting, strings.Contains(all, setting), confined)
		}
	}
}

func TestNodesThatCannotWorkAreRefused(t *testing.T) {
	for want, edit := range map[string]func(*Input){
		"needs root":           func(in *Input) { relocate(*in, func(l *model.Location) { l.Traits.Root = false }) },
		"provider local":       func(in *Input) { in.Nodes[1].Provider, in.View.State.Machines = "local", nil },
		"not an IPv4":          func(in *Input) { relocate(*in, func(l *model.Location) { l.Address = "2001:db8::1" }) },
		"lies in the cluster":  func(in *Input) { relocate(*in, func(l *model.Location) { l.Address = "10.96.3.3" }) },
		"no /24 left for work": func(in *Input) { in.PodNetwork = netip.MustParsePrefix("10.244.0.0/23") },
	} {
		in := fixture(2)
		edit(&in)
		if _, err := Members(in); !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPlanHasTheMembersOfMachinesToCome(t *testing.T) {
	in := fixture(2)
	made := bundles(t, in)
	in.View.State.Machines = nil
	equal(t, "members", fmt.Sprint(sortedIDs(bundles(t, in))), fmt.Sprint(sortedIDs(made)))
	equal(t, "their number", len(made), 1+2*len(Names()))
}

func sortedIDs(all map[model.MemberID]model.Bundle) []string {
	ids := map[string]bool{}
	for id := range all {
		ids[string(id)] = true
	}
	return sortedKeys(ids)
}

func TestPodRanges(t *testing.T) {
	pods := netip.MustParsePrefix("10.64.0.0/14")
	for slot, want := range map[int]string{0: "invalid Prefix", 1: "10.64.0.0/24", 258: "10.65.1.0/24", 1024: "10.67.255.0/24", 1025: "invalid Prefix"} {
		got, _ := PodRange(pods, slot)
		equal(t, fmt.Sprint("slot ", slot), got.String(), want)
	}
}

func TestKubeletSettingsHaveTheirTypes(t *testing.T) {
	in := fixture(1)
	in.View.Target.Spec.Config = map[string]string{
		"kubelet.maxPods": "1", "kubelet.providerID": "42", "kubelet.seccompDefault": "true", "kubelet.syncFrequency": "30s",
		"kubelet.allowedUnsafeSysctls": "net.*, kernel.msg*", "kubelet.featureGates.A": "false", "kubelet.kubeReserved.cpu": "1",
		"kubelet.evictionHard.memory.available": "1Gi", "kubelet.logging": `{"verbosity": 3}`, "kubelet.fromTheFuture": "7",
	}
	in.View.Target.Spec.Pools["work"] = api.Pool{
		Config: map[string]string{"kubelet.maxPods": "2"},
		Nodes:  map[string]api.Tuning{"work-1": {Config: map[string]string{"kubelet.maxPods": "3"}}},
	}
	text, _ := json.Marshal(in.machine(in.Nodes[1]).kubeletConfig())
	for _, want := range []string{
		`"maxPods":3`, `"providerID":"42"`, `"seccompDefault":true`, `"syncFrequency":"30s"`, `"allowedUnsafeSysctls":["net.*","kernel.msg*"]`,
		`"featureGates":{"A":false}`, `"kubeReserved":{"cpu":"1"}`, `"memory.available":"1Gi","nodefs.available":"10%"`,
		`"logging":{"verbosity":3}`, `"fromTheFuture":7`, `"cgroupDriver":"systemd"`,
	} {
		equal(t, want, strings.Contains(string(text), want), true)
	}
}

// Check refuses most of these. The files must be safe without it.
func TestValuesStayText(t *testing.T) {
	const hostile = "x\"\n}\ninjected = true # $(id) {$HOME} \\\x7f"
	in := fixture(1)
	spec := &in.View.Target.Spec
	spec.Config = map[string]string{
		"kubelet.providerID": hostile, "kubelet.kubeReserved." + hostile: hostile, "kubelet.logging": `{}, "injected": true`,
		"coredns.forward": hostile, "coredns.cache": hostile, "coredns.stub." + hostile: "192.0.2.53", "coredns.stub.a.test": hostile,
	}
	spec.Kubernetes.Images = &api.Images{Pause: hostile, Mirrors: map[string][]string{"a.test": {hostile}}}
	for id, bundle := range bundles(t, in) {
		for _, file := range append(bundle.Files, bundle.Live...) {
			if strings.Contains(file.Text, "\ninjected") || strings.Contains(file.Text, `"injected"`) || file.Path == "Corefile" && strings.Contains(file.Text, "injected") {
				t.Errorf("%s of %s:\n%s", file.Path, id, file.Text)
			}
		}
	}
	var kubelet struct{ ProviderID string }
	equal(t, "reading it", json.Unmarshal([]byte(bundles(t, in)["work-1/kubelet"].Files[0].Text), &kubelet), nil)
	equal(t, "the value", kubelet.ProviderID, hostile)
}
