//go:build e2e

package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/internal/sandbox"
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

func sandboxPool(count int, role string) api.Pool {
	return api.Pool{Count: count, Roles: []string{role}, Provider: api.SandboxProvider}
}

// smallPools has one control node.
func smallPools(workers int) map[string]api.Pool {
	return map[string]api.Pool{
		"control": sandboxPool(1, "control-plane"), "work": sandboxPool(workers, "worker"), "edge": sandboxPool(1, api.BalancerRole),
	}
}

// newShop describes a cluster on sandbox hosts, whose pool edge leads to the API and to the pool work.
func newShop(t *testing.T, version string, pools map[string]api.Pool) *plane {
	t.Helper()
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	p := newPlane(t, version)
	p.Spec.Pools, p.Spec.Kubernetes.Images = pools, images.Spec(t)
	p.Spec.Balancers = map[string]api.Balancer{"api": {Pool: "edge", Port: 6443, Target: api.BalancerTarget{Name: "api"}}}
	p.serveShopFrom("work")
	p.Fetch(p.Spec)
	return p
}

func (p *plane) serveShopFrom(pool string) {
	p.Spec.Balancers["web"] = api.Balancer{Pool: "edge", Port: 80, Target: api.BalancerTarget{Pools: []string{pool}, Port: 30080}}
}

// openShop deploys the application on a new cluster.
func (p *plane) openShop() {
	p.T.Helper()
	p.requireSettled()
	p.kubectl("apply", "--filename", p.Write("shop.yaml", []byte(shopApplication)))
	p.awaitShop()
}

func (p *plane) awaitShop() {
	p.T.Helper()
	p.kubectl("rollout", "status", "deployment/shop", "--timeout=3m", "--request-timeout=3m")
	address := p.Status().Endpoints["balancer/web"][0]
	harness.Eventually(p.T, func() error { return askShop(address) })
}

func askShop(address string) error {
	client := &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	page, err := fetchPage(client, "http://"+address+"/", "")
	if err == nil && !strings.HasPrefix(page, "shop-") {
		err = fmt.Errorf("the answer is %q", page)
	}
	return err
}

// shopPods returns the node of each of the application's pods.
func (p *plane) shopPods() map[string]string {
	p.T.Helper()
	nodes := map[string]string{}
	for line := range strings.Lines(p.kubectl("get", "pods", "--selector=app=shop", "--no-headers", "--output=custom-columns=:metadata.name,:spec.nodeName")) {
		nodes[strings.Fields(line)[0]] = strings.Fields(line)[1]
	}
	return nodes
}

// requireServiceAcrossNodes has a pod on each worker ask the Service by name, until a pod on another node answers.
func (p *plane) requireServiceAcrossNodes() {
	p.T.Helper()
	p.spreadShop()
	nodes, config := p.shopPods(), p.kubeconfig()
	for pod, node := range nodes {
		harness.Eventually(p.T, func() error {
			answer, err := p.tryKubectl(config, "exec", pod, "--", "/web", "fetch", "http://shop/")
			if err == nil && (nodes[answer] == "" || nodes[answer] == node) {
				err = fmt.Errorf("%s is answered by %q, and the pods are on %v", pod, answer, nodes)
			}
			return err
		})
	}
}

// spreadShop moves a pod if drains have left both on one node.
func (p *plane) spreadShop() {
	p.T.Helper()
	taken := map[string]bool{}
	for pod, node := range p.shopPods() {
		if taken[node] {
			p.kubectl("delete", "pod", pod, "--request-timeout=3m")
		}
		taken[node] = true
	}
	p.kubectl("wait", "pods", "--selector=app=shop", "--for=condition=Ready", "--timeout=3m", "--request-timeout=3m")
}

// underRequests fails if a request to the application during the change outlasts its retries.
func (p *plane) underRequests(change func()) {
	p.T.Helper()
	address := p.Status().Endpoints["balancer/web"][0]
	var faults []error
	var slowest time.Duration
	ctx, stop := context.WithCancel(p.T.Context())
	var group sync.WaitGroup
	group.Go(func() {
		every(ctx, 100*time.Millisecond, func() {
			took, err := retried(p.T, "request", func() error { return askShop(address) })
			slowest, faults = max(slowest, took), append(faults, err)
		})
	})
	func() {
		defer group.Wait()
		defer stop()
		change()
	}()
	p.T.Logf("%d requests, the slowest in %s", len(faults), slowest.Round(time.Millisecond))
	if err := errors.Join(faults...); err != nil {
		p.T.Error(err)
	}
	p.requireSettled()
}

// underLoad makes a change under both requests and writes.
func (p *plane) underLoad(change func()) {
	p.T.Helper()
	p.underRequests(func() { p.underWrites(change) })
}
