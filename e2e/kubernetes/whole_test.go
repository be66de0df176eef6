//go:build e2e

package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
)

const shopClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
  - {name: web, image: ` + images.Web + `, imagePullPolicy: Never, volumeMounts: [{name: data, mountPath: /data}]}
`

// The example's cluster serves an application, and no change costs that or the API's clients a request.
func TestWholeCluster(t *testing.T) {
	p := newShop(t, olderRelease, map[string]api.Pool{
		"control": sandboxPool(3, "control-plane"), "work": sandboxPool(2, "worker"), "edge": sandboxPool(1, api.BalancerRole),
	})
	p.Apply()
	p.openShop()

	p.stage("pods reach a Service across nodes", p.requireServiceAcrossNodes)
	p.stage("upgrade", func() {
		p.Spec.Version = newerRelease
		p.Fetch(p.Spec)
		p.underLoad(func() { p.Apply("--allow", "irreversible") })
	})
	p.stage("replace a control node", func() { p.underLoad(func() { p.Do("replace", "control-1") }) })
	p.stage("swap the workers", func() {
		p.Spec.Pools["fresh"] = p.Spec.Pools["work"]
		delete(p.Spec.Pools, "work")
		p.serveShopFrom("fresh")
		p.underLoad(func() { p.Apply() })
		harness.Equal(p.Home, "nodes", p.kubectl("get", "nodes", "--output=name"), "node/fresh-1\nnode/fresh-2")
	})
	p.stage("move the endpoint", func() {
		p.Spec.Pools["gate"] = sandboxPool(1, api.BalancerRole)
		p.Spec.Balancers["api"] = api.Balancer{Pool: "gate", Port: 443, Target: api.BalancerTarget{Name: "api"}}
		old := p.endpoint()
		p.underLoad(func() { p.Apply() })
		harness.Equal(p.Home, "the endpoint", p.endpoint(), p.Node("gate-1").Address+":443")
		p.requireClosed(old)
	})
	p.stage("restore", func() {
		backup := harness.JSON[api.Backup](p.Home, "backup", "create", p.Name)
		p.kubectl("delete", "deployment", "shop")
		p.kubectl("create", "configmap", "later")
		seen := p.awaitOnEveryServer("later")
		p.Do("backup restore", backup.ID, "--allow", "data-loss")
		p.requireSettled()
		p.requireOnNoServer("later", seen)
		p.awaitShop()
		p.requireServiceAcrossNodes()
	})
	p.stage("storage as in the guide", p.addStorage)
	p.stage("kubelets' metrics as in the guide", func() {
		client, token := p.scraper()
		page, err := fetchPage(client, "https://"+p.firstWorker().Address+":10250/metrics", token)
		harness.Must(p.T, err)
		requireContains(p.T, "the metrics", page, "kubelet_running_pods")
	})
	p.stage("destroy", func() { p.leavesNothing(func() { p.Do("destroy") }) })
}

// listsOfEveryServer asks each of the three for a ConfigMap, from its cache and from etcd.
func (p *plane) listsOfEveryServer(name string) map[string]configMaps {
	p.T.Helper()
	lists := map[string]configMaps{}
	for _, node := range p.Status().Nodes {
		if node.Pool != "control" {
			continue
		}
		for _, version := range []string{"0", ""} {
			var list configMaps
			harness.Must(p.T, json.Unmarshal([]byte(p.kubectl("--server=https://"+node.Address+":6443", "get", "--raw",
				"/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name%3D"+name+"&resourceVersion="+version)), &list))
			lists[fmt.Sprintf("%s, asked for version %q,", node.Name, version)] = list
		}
	}
	harness.Equal(p.Home, "answers", len(lists), 6)
	return lists
}

type configMaps struct {
	Metadata struct {
		Revision int64 `json:"resourceVersion,string"`
	}
	Items []struct{}
}

// awaitOnEveryServer returns the highest revision that any gave.
func (p *plane) awaitOnEveryServer(name string) (revision int64) {
	p.T.Helper()
	harness.Eventually(p.T, func() error {
		for server, list := range p.listsOfEveryServer(name) {
			if revision = max(revision, list.Metadata.Revision); len(list.Items) == 0 {
				return fmt.Errorf("%s lacks %s", server, name)
			}
		}
		return nil
	})
	return revision
}

func (p *plane) requireOnNoServer(name string, seen int64) {
	p.T.Helper()
	for server, list := range p.listsOfEveryServer(name) {
		if len(list.Items) > 0 || list.Metadata.Revision <= seen {
			p.T.Errorf("%s has %d of %s at revision %d, and %d was seen before", server, len(list.Items), name, list.Metadata.Revision, seen)
		}
	}
}

func (p *plane) firstWorker() api.NodeStatus {
	return p.Find("is a worker", func(node api.NodeStatus) bool { return p.Spec.Pools[node.Pool].Roles[0] == "worker" })
}

func (p *plane) addStorage() {
	_, guide, _ := strings.Cut(string(p.Read("../../docs/kubernetes.md")), "to the first claim:\n\n```yaml\n")
	objects, _, _ := strings.Cut(guide, "```")
	worker := p.firstWorker().Name
	p.Spec.Kubernetes.Addons = map[string]*api.Secret{"storage": {File: p.Write("storage.yaml", []byte(strings.ReplaceAll(objects, "work-1", worker)))}}
	p.Apply()
	p.kubectl("apply", "--filename", p.Write("claim.yaml", []byte(shopClaim)))
	p.kubectl("wait", "pod/keeper", "--for=condition=Ready", "--timeout=3m", "--request-timeout=3m")
	p.Try(p.Doing("replace", worker)...).Complains(harness.Consent, "data-loss")
}
