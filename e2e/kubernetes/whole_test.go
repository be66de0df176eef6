//go:build e2e

package kubernetes_test

import (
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
		p.Do("backup restore", backup.ID, "--allow", "data-loss")
		p.requireSettled()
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
