//go:build e2e

package kubernetes_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func (p *plane) balance(port int) {
	p.Spec.Pools["edge"] = api.Pool{Count: 1, Roles: []string{api.BalancerRole}}
	p.Spec.Balancers = map[string]api.Balancer{"api": {Pool: "edge", Port: port, Target: api.BalancerTarget{Name: "api"}}}
	p.Fetch(p.Spec)
}

// moves makes a change under writes. The endpoint must then be the node's port, and no member may have restarted.
func (p *plane) moves(node string, port int, change func()) {
	p.T.Helper()
	before := p.processes()
	p.underWrites(change)
	harness.Equal(p.Home, "the endpoint", p.endpoint(), fmt.Sprintf("%s:%d", p.Node(node).Address, port))
	requireContains(p.T, "cluster-info", p.kubectl("get", "configmap", "cluster-info", "--namespace=kube-public", "--output=yaml"), p.endpoint())
	p.requireRestarted(before)
}

func (p *plane) requireClosed(address string) {
	p.T.Helper()
	harness.Eventually(p.T, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil
		}
		conn.Close()
		return fmt.Errorf("%s still takes connections", address)
	})
}

// Wherever the endpoint goes, no write fails and an old token stays valid.
func TestControlEndpointMoves(t *testing.T) {
	p := newPlane(t, newerRelease)
	p.Spec.Kubernetes.EndpointGrace = "5s"
	p.Apply()
	token := p.kubectl("create", "token", "default")

	p.stage("to a new balancer", func() {
		p.balance(7443)
		p.moves("edge-1", 7443, func() { p.Apply() })
	})
	p.stage("to another port", func() {
		old := p.endpoint()
		p.balance(8443)
		p.moves("edge-1", 8443, func() { p.Apply() })
		p.requireClosed(old)
	})
	p.stage("to the balancer's replacement", func() {
		p.moves("edge-2", 8443, func() { p.Do("replace", "edge-1") })
	})
	p.stage("nowhere while a name does not lead to the API", func() {
		// The balancer's own address has nothing on this port.
		old, edge := p.endpoint(), p.Spec.Pools["edge"]
		p.Spec.Kubernetes.Endpoint, p.Spec.Balancers = p.Node("edge-2").Address+":9443", nil
		delete(p.Spec.Pools, "edge")
		p.underWrites(func() {
			apply := p.Start(p.Applying()...)
			apply.Await("nothing is retired until it can")
			apply.Kill()
		})
		harness.Equal(p.Home, "the endpoint", p.endpoint(), old)
		p.Spec.Kubernetes.Endpoint, p.Spec.Pools["edge"] = "", edge
		p.balance(8443)
		p.moves("edge-2", 8443, func() { p.Apply() })
	})
	p.stage("back to the control node when only the entry goes", func() {
		old := p.endpoint()
		p.Spec.Balancers = nil
		p.Try(p.Applying()...).Complains(harness.Consent, "--allow outage")
		p.moves("control-1", 6443, func() { p.Apply("--allow", "outage") })
		p.requireClosed(old)
	})
	p.stage("to the control node's replacement", func() {
		p.moves("control-2", 6443, func() { p.Do("replace", "control-1", "--allow", "outage") })
		p.requireSettled()
		p.requireControllers()
	})
	p.stage("and the token is as good as before", func() { p.requireToken(token) })
}

// Behind a balancer, no change to three control nodes costs a write.
func TestControlPlaneOfThree(t *testing.T) {
	p := newPlane(t, olderRelease)
	p.balance(7443)
	p.Apply()

	p.stage("it grows from one", func() {
		p.Resize("control", 3)
		p.moves("edge-1", 7443, func() { p.Apply() })
	})
	p.stage("it upgrades", func() {
		p.Spec.Version = newerRelease
		p.Fetch(p.Spec)
		p.underWrites(func() { p.Apply("--allow", "irreversible") })
		p.requireSettled()
	})
	p.stage("etcd takes a setting", func() {
		before := p.processes()
		p.Set("etcd.snapshot-count", "5000")
		p.underWrites(func() { p.Apply() })
		p.requireRestarted(before, strings.Fields("control-1/etcd control-2/etcd control-3/etcd")...)
	})
	p.stage("it is defragmented", func() { p.underWrites(func() { p.Do("defragment") }) })
	p.stage("a node is replaced, though Drover is killed", func() {
		p.underWrites(func() {
			p.KillMidway(harness.Random(t), p.Doing("replace", "control-1")...)
			p.Apply()
		})
		p.requireSettled()
		p.requireControllers()
	})
}
