package node

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

func TestAKubeletIsJudgedByThisRun(t *testing.T) {
	const noNetwork = "container runtime network not ready: NetworkReady=false"
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		uptime, heartbeat, lease time.Duration
		version, notReady, cni   string
		othersReady, ranged      bool
		says                     string
	}{
		"just started":           {uptime: 3 * time.Second, heartbeat: time.Second},
		"the last run's word":    {uptime: 3 * time.Second, heartbeat: 9 * time.Second, says: "no fresh heartbeat"},
		"the last version's":     {uptime: 3 * time.Second, heartbeat: 4 * time.Second, version: "v1.33.4", says: "no fresh heartbeat"},
		"quiet, with a lease":    {uptime: time.Hour, heartbeat: 4 * time.Minute, lease: 9 * time.Second},
		"cut off from the API":   {uptime: time.Hour, heartbeat: time.Minute, lease: 45 * time.Second, says: "no fresh heartbeat"},
		"no network":             {uptime: time.Hour, notReady: noNetwork, says: "not Ready"},
		"before the add-on":      {uptime: time.Hour, notReady: noNetwork, cni: NoCNI},
		"left out by the add-on": {uptime: time.Hour, notReady: noNetwork, cni: NoCNI, othersReady: true, ranged: true, says: "not Ready"},
		"before its podCIDR":     {uptime: time.Hour, notReady: noNetwork, cni: NoCNI, othersReady: true},
		"no runtime either":      {uptime: time.Hour, notReady: "[container runtime is down, " + noNetwork + "]", cni: NoCNI, says: "not Ready"},
	} {
		in, status, version := fixture(1), "True", "v1.34.3"
		if in.CNI = test.cni; test.notReady != "" {
			status = "False"
		}
		if test.version != "" {
			version = test.version
		}
		var node registration
		equal(t, name, json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"name": "work-1"}, "status": {"nodeInfo": {"kubeletVersion": %q},
			"conditions": [{"type": "Ready", "status": %q, "message": %q, "lastHeartbeatTime": %q}]}}`,
			version, status, test.notReady, now.Add(-test.heartbeat).Format(time.RFC3339)), &node), nil)
		if test.ranged {
			node.Spec.PodCIDR = "10.244.1.0/24"
		}
		var held lease
		held.Spec.RenewTime, held.Spec.LeaseDurationSeconds = now.Add(-test.lease), 40
		book := &register{nodes: map[string]registration{"work-1": node}, leases: map[string]lease{"work-1": held}, anyReady: test.othersReady}
		l := &look{machine: in.machine(in.Nodes[1]), clock: now, facts: model.MemberFacts{
			Health: model.Healthy, Process: model.Process{Uptime: test.uptime, BundleVersion: "1.34.3"},
		}}
		book.judge(l)
		if (l.facts.Health == model.Healthy) != (test.says == "") || !strings.Contains(l.facts.Detail, test.says) || l.facts.Version == "1.33.4" {
			t.Errorf("%s: %+v", name, l.facts)
		}
	}
}

func TestAPatchTakesBackOnlyItsOwn(t *testing.T) {
	var node kube.Node
	node.ResourceVersion, node.Spec.PodCIDR = "7", "10.244.1.0/24"
	node.Labels = map[string]string{"old": "1", "theirs": "1", "kept": "1"}
	node.Annotations = map[string]string{ledgerKey: `{"labels":["kept","old"],"taints":["old:NoSchedule"]}`}
	node.Spec.Taints = []kube.Taint{{Key: "old", Effect: "NoSchedule"}, {Key: "old", Effect: "NoExecute"}}
	w := wish{Labels: map[string]string{"kept": "1"}, Annotations: map[string]string{}, Taints: []api.Taint{{Key: "new", Effect: "NoSchedule"}}, PodCIDR: "10.244.1.0/24"}
	const note = `{"labels":["kept"],"taints":["new:NoSchedule"]}`
	patch, _ := json.Marshal(w.patch(node))
	equal(t, "the patch", string(patch), fmt.Sprintf(`{"metadata":{"annotations":{"drover/managed":%q},"labels":{"old":null},"resourceVersion":"7"},`+
		`"spec":{"taints":[{"key":"old","effect":"NoExecute"},{"key":"new","effect":"NoSchedule"}]}}`, note))

	node.Annotations[ledgerKey], node.Spec.Taints[0].Key = note, "new"
	equal(t, "a Node that is in step needs none", w.patch(node) == nil, true)
}

func TestAKubeletRegistersWithWhatItMay(t *testing.T) {
	in := fixture(1)
	in.Nodes[1].Zone = "a"
	in.View.Target.Spec.Pools["work"] = api.Pool{
		Labels: map[string]string{"x": "y", "node-role.kubernetes.io/gpu": "", "node.kubernetes.io/size": "9", "notk8s.io/z": "1"},
		Taints: []api.Taint{{Key: "a", Effect: "NoSchedule"}, {Key: "b", Value: "c", Effect: "NoExecute"}},
	}
	boot, err := Boot(in, "work-1/kubelet")
	equal(t, "the error", err, nil)
	equal(t, "the flags", strings.Join(boot.Args, " "),
		"--node-labels=drover/pool=work,node.kubernetes.io/size=9,notk8s.io/z=1,topology.kubernetes.io/zone=a,x=y --register-with-taints=a:NoSchedule,b=c:NoExecute")
}
