package kubernetes

import (
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

func (r *rig) boot(id model.MemberID) string {
	r.t.Helper()
	boot, err := New().Boot(r.view(), id)
	must(r.t, err)
	return strings.Join(boot.Args, " ")
}

func TestGrowingAndShrinkingRestartNobody(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 1))
	equal(t, "a lone server's arguments", r.boot("control-1/apiserver"), "--etcd-servers=https://192.0.2.1:2379")
	r.spec.Pools["control"] = pool(3, node.ControlPlane)
	equal(t, "risks", risks(r.apply()), "[]")
	equal(t, "restarts", r.story(model.Restart), "")
	equal(t, "one of three's", r.boot("control-2/apiserver"),
		"--etcd-servers=https://192.0.2.3:2379,https://192.0.2.1:2379,https://192.0.2.4:2379 --shutdown-delay-duration=3s")
	r.spec.Pools["control"] = pool(1, node.ControlPlane)
	equal(t, "risks", risks(r.apply()), "[]")
	equal(t, "restarts", r.story(model.Restart), "")
}

func TestAnAPIServerStopsBeforeItsEtcdLeaves(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.command(api.VerbReplace, "control-2")
	contains(t, r.story(model.Promote, model.Start), "start etcd, promote etcd, start apiserver")
	contains(t, r.story(model.Stop, model.Leave), "stop apiserver, stop network, leave etcd, stop etcd")
}

func TestAControlNodeIsReplacedAsPlannedAndKeepsItsNetworkToTheEnd(t *testing.T) {
	r := created(t, balanced("1.34.3", 2))
	planned := r.command(api.VerbReplace, "control-2").Steps
	contains(t, r.story(model.Stop), "stop apiserver, stop network")
	reloads := slices.DeleteFunc(planned, func(step api.Step) bool { return step.Action != string(model.Reload) })
	done := slices.DeleteFunc(r.done, func(step model.Step) bool { return step.Action != model.Reload })
	equal(t, "reloads in the plan", len(reloads), len(done))
}

func TestAWorkerPoolIsSwappedByAddingFirst(t *testing.T) {
	r := created(t, balanced("1.34.3", 2))
	r.spec.Pools["fresh"] = r.spec.Pools["work"]
	delete(r.spec.Pools, "work")
	equal(t, "risks", risks(r.apply()), "[]")
	story := r.story(model.Start, model.Drain, model.Leave)
	if drained := strings.Index(story, "drain kubelet"); drained < strings.LastIndex(story, "start kubelet") {
		t.Errorf("a drain came before a start: %s", story)
	}
	equal(t, "Node objects", len(r.facts.Groups[node.Kubelet].Seats), 2)
}

func TestOneNodeTakesEveryRole(t *testing.T) {
	spec := specOf("1.34.3", 0, 0)
	spec.Pools = map[string]api.Pool{"all": pool(1, node.ControlPlane, node.Worker, api.BalancerRole)}
	spec.Balancers = map[string]api.Balancer{"api": {Pool: "all", Port: 443, Target: api.BalancerTarget{Name: apiTarget}}}
	r := created(t, spec)
	equal(t, "members", len(r.facts.Members), 4+len(node.Names())+1)
	equal(t, "published", r.published(), "192.0.2.1:443")
	for _, name := range []string{"etcd", apiServer, controllerManager, scheduler} {
		for _, address := range r.bundles[model.NewMemberID("all-1", name)].Run.Listen {
			contains(t, address, "192.0.2.1:")
		}
	}
}

func TestSettingsReachOnlyTheirComponentAndAsTyped(t *testing.T) {
	const hostile = "a b\n--anonymous-auth=false $(id) 'x\""
	r := created(t, balanced("1.34.3", 0))
	control := r.spec.Pools["control"]
	r.spec.Config = map[string]string{"apiserver.audit-log-path": hostile, "apiserver.enable-admission-plugins": "AlwaysPullImages"}
	control.Nodes = map[string]api.Tuning{"control-2": {Config: map[string]string{"etcd.snapshot-count": "5"}}}
	r.spec.Pools["control"] = control
	r.apply()
	equal(t, "steps", r.story(model.Restart), "restart etcd, restart apiserver@1.34.3 x3")
	equal(t, "the value", r.flag("control-1/apiserver", "audit-log-path"), hostile)
	equal(t, "plugins", r.flag("control-1/apiserver", "enable-admission-plugins"), "AlwaysPullImages,NodeRestriction")
	equal(t, "etcd's", r.flag("control-2/etcd", "snapshot-count"), "5")
}

// Any flag that the driver sets and does not own must be harmless in the user's hands.
func TestFlagsForFilesAndAddressesAreOwned(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 0))
	for _, name := range []string{apiServer, controllerManager, scheduler} {
		for _, word := range r.bundles[model.NewMemberID("control-1", name)].Run.Command[1:] {
			flag, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
			if owned(name, flag) == "" && (strings.Contains(value, "/") || strings.Contains(value, "192.0.2.")) {
				t.Errorf("%s.%s is left to the user", name, flag)
			}
		}
	}
}

func TestEtcdAndTheFrontProxyHaveCAsOfTheirOwn(t *testing.T) {
	spec := specOf("1.34.3", 1, 0)
	spec.TLS = &api.TLS{Trust: []*api.Secret{{Ref: "partner"}}}
	r := created(t, spec)
	for _, file := range slices.Concat(r.bundles["control-1/etcd"].Files, r.bundles["control-1/etcd"].Live) {
		if len(file.Secrets) > 0 || file.Certificate == nil && file.Trust[0].Purpose != etcdPurpose || file.Certificate != nil && file.Certificate.Signer.Purpose != etcdPurpose {
			t.Errorf("etcd's %s is not of its own CA alone", file.Path)
		}
	}
	for _, file := range r.bundles["control-1/apiserver"].Files {
		equal(t, "the partner is in "+file.Path, len(file.Secrets) > 0, file.Path == "client-ca.crt")
		equal(t, file.Path+" is the front proxy's", len(file.Trust) > 0 && file.Trust[0].Purpose == frontProxyPurpose, file.Path == "front-proxy-ca.crt")
	}
}

func TestRotationsReachPodsAndRenewalsRestartNoControlPlane(t *testing.T) {
	r := created(t, balanced("1.34.3", 0))
	r.command(api.VerbRotateCertificates, "")
	equal(t, "restarts for new certificates", r.story(model.Restart), "")
	for _, verb := range []api.Verb{api.VerbRotateCA, api.VerbFinishRotation} {
		equal(t, "risks", risks(r.command(verb, "")), "[]")
		equal(t, string(verb), r.story(model.Restart, model.EnsureResource),
			"restart etcd x3, restart apiserver@1.34.3 x3, restart controller-manager@1.34.3 x3, restart scheduler@1.34.3 x3, ensure cluster-info")
	}
}

func TestDefragmentingIsEtcds(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.command(api.VerbDefragment, "")
	equal(t, "steps", r.story(model.Maintain, model.EnsureResource), string(model.Maintain)+" etcd x3, ensure space-alarm")
	equal(t, "a second apply", r.apply().Action, api.PlanNone)
}

func TestNetworksCannotChange(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 0))
	for path, edit := range map[string]api.Kubernetes{
		podPath: {PodNetwork: "10.1.0.0/16"}, servicePath: {ServiceNetwork: "10.1.0.0/16"},
		"kubernetes.domain": {Domain: "other.local"}, "kubernetes.cni": {CNI: node.NoCNI},
	} {
		r.spec.Kubernetes = &edit
		contains(t, r.refusal(), path)
	}
	r.spec.Kubernetes = &api.Kubernetes{PodNetwork: "10.244.0.0/16"}
	equal(t, "spelling out the default", r.apply().Action, api.PlanNone)
}

func TestNetworksMayNotHoldAHost(t *testing.T) {
	for _, host := range []api.Host{{Address: "10.96.0.7:2222"}, {Address: "rack-1", ClusterAddress: "10.244.3.1"}} {
		r := newRig(t, specOf("1.34.3", 1, 0))
		r.spec.Pools["control"] = api.Pool{Count: 1, Provider: "rack"}
		ask := r.file()
		ask.Providers["rack"] = api.Provider{Kind: api.SSHProvider}.WithHosts(host)
		_, err := plan.Propose(New(), r.record, r.facts, ask)
		if err == nil || len(api.AsError(err).Problems) != 1 {
			t.Fatalf("%v: %v", host, err)
		}
		contains(t, api.AsError(err).Problems[0].Message, "the address of control-1")
	}
}

func TestAccessNamesTheEndpoint(t *testing.T) {
	r := newRig(t, balanced("1.34.3", 0))
	r.until = func(step model.Step) bool { return step.Action == model.Start }
	r.apply()
	if _, nodes := New().Access(r.view(), driver.Credentials{}); len(nodes) > 0 {
		t.Errorf("before any API server has started, clients are sent to %v", nodes)
	}
	r.run()
	access, nodes := New().Access(r.view(), driver.Credentials{})
	contains(t, string(access.Files[access.FileVariables["KUBECONFIG"]]), `"https://192.0.2.4:443"`)
	equal(t, "nodes", strings.Join(nodes, " "), "edge-1")
}
