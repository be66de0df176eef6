//go:build e2e

package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/internal/testenv"
)

const shopApplication = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: shop}}}
      containers:
      - name: web
        image: ` + images.Web + `
        imagePullPolicy: Never
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {type: NodePort, selector: {app: shop}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {selector: {matchLabels: {app: shop}}, minAvailable: 1}
`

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

func sandboxPool(count int, role string) api.Pool {
	return api.Pool{Count: count, Roles: []string{role}, Provider: api.SandboxProvider}
}

func (p *plane) serveShopFrom(pool string) {
	p.Spec.Balancers["web"] = api.Balancer{Pool: "edge", Port: 80, Target: api.BalancerTarget{Pools: []string{pool}, Port: 30080}}
}

func askShop(address string) error {
	client := &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	page, err := fetchPage(client, "http://"+address+"/", "")
	if err == nil && !strings.HasPrefix(page, "shop-") {
		err = fmt.Errorf("the answer is %q", page)
	}
	return err
}

// underLoad is underWrites, and fails too if a request to the application outlasts its retries.
func (p *plane) underLoad(change func()) {
	p.T.Helper()
	address := p.Status().Endpoints["balancer/web"][0]
	var faults []error
	var slowest time.Duration
	ctx, stop := context.WithCancel(p.T.Context())
	var group sync.WaitGroup
	group.Go(func() {
		every(ctx, 100*time.Millisecond, func() {
			took, err := retried(func() error { return askShop(address) })
			slowest, faults = max(slowest, took), append(faults, err)
		})
	})
	func() {
		defer group.Wait()
		defer stop()
		p.underWrites(change)
	}()
	p.T.Logf("%d requests, the slowest in %s", len(faults), slowest.Round(time.Millisecond))
	harness.Must(p.T, errors.Join(faults...))
	p.requireSettled()
}

func (p *plane) awaitShop() {
	p.T.Helper()
	p.kubectl("rollout", "status", "deployment/shop", "--timeout=3m", "--request-timeout=3m")
	address := p.Status().Endpoints["balancer/web"][0]
	harness.Eventually(p.T, func() error { return askShop(address) })
}

// The example's cluster serves an application, and no change costs that or the API's clients a request.
func TestWholeCluster(t *testing.T) {
	testenv.Need(t, os.Geteuid() == 0, "sandbox hosts need root")
	p := newPlane(t, olderRelease, 3)
	p.Spec.Pools = map[string]api.Pool{
		"control": sandboxPool(3, "control-plane"), "work": sandboxPool(2, "worker"), "edge": sandboxPool(1, api.BalancerRole),
	}
	p.Spec.Balancers = map[string]api.Balancer{"api": {Pool: "edge", Port: 6443, Target: api.BalancerTarget{Name: "api"}}}
	p.serveShopFrom("work")
	p.Spec.Kubernetes.Images = images.Spec(t)
	p.Fetch(p.Spec)
	p.Apply()
	p.requireSettled()
	p.kubectl("apply", "--filename", p.Write("shop.yaml", []byte(shopApplication)))
	p.awaitShop()
	requireContains(t, "a pod's answer to a pod", p.kubectl("exec", "deployment/shop", "--", "/web", "fetch", "http://shop/"), "shop-")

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
	})
	p.stage("storage as in the guide", p.addStorage)
	p.stage("kubelets' metrics as in the guide", func() {
		client, token := p.scraper()
		page, err := fetchPage(client, "https://"+p.firstWorker().Address+":10250/metrics", token)
		harness.Must(p.T, err)
		requireContains(p.T, "the metrics", page, "kubelet_running_pods")
	})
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
