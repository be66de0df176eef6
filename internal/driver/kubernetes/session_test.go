package kubernetes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A stage is one server that answers in place of every member, as example.com or 127.0.0.1.
type stage struct {
	*httptest.Server
	*http.ServeMux
	session *session
	config  *tls.Config
	// closed is an address that leads nowhere.
	closed string
}

func newStage(t *testing.T) *stage {
	s := &stage{ServeMux: http.NewServeMux(), config: &tls.Config{RootCAs: x509.NewCertPool()}}
	s.Server = httptest.NewUnstartedServer(s.ServeMux)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	s.config.RootCAs.AddCert(s.Certificate())
	s.session = New().Open(s).(*session)
	t.Cleanup(func() { s.session.Close(); s.Close() })
	return s
}

func (s *stage) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	if address == s.closed {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.Listener.Addr().String())
}

func (s *stage) TLS(context.Context, *model.View) (*tls.Config, error) { return s.config, nil }

func (s *stage) servers() []kube.Server {
	return []kube.Server{{Node: "control-1", Address: "127.0.0.1:6443"}}
}

func (s *stage) client() *kube.Client { return s.session.pool.Client(s.config, s.servers()...) }

func (s *stage) answer(pattern, text string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func waitsFor(t *testing.T, err error, want string) {
	t.Helper()
	if _, waits := errors.AsType[*model.NotYet](err); !waits {
		t.Fatalf("got %v, want a wait for %q", err, want)
	}
	contains(t, err.Error(), want)
}

func TestAProofNeedsTheNameAndTheWay(t *testing.T) {
	s := newStage(t)
	s.answer("/api/v1/namespaces/kube-system", "{}")
	s.closed = "example.com:444"
	prove := func(address string) error {
		return s.session.prove(t.Context(), new(model.View), s.config, s.servers(), endpoint{address: address})
	}
	must(t, prove("example.com:443"))
	waitsFor(t, prove("other.test:443"), "does not yet answer as other.test")
	waitsFor(t, prove(s.closed), "nothing is retired")
}

func TestNothingIsPublishedWhileANamespaceLacksACA(t *testing.T) {
	s := newStage(t)
	current, _ := json.Marshal(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	s.answer("/api/v1/configmaps", fmt.Sprintf(`{"items": [
		{"metadata": {"namespace": "a", "name": "kube-root-ca.crt"}, "data": {"ca.crt": %s}},
		{"metadata": {"namespace": "b", "name": "kube-root-ca.crt"}, "data": {"ca.crt": "old"}}]}`, current))
	waitsFor(t, publishInfo(t.Context(), s.client(), "example.com:443", s.config.RootCAs), "b/kube-root-ca.crt")
}

func TestALeaseIsFreedOnlyIfNobodyCanHoldIt(t *testing.T) {
	for name, test := range map[string]struct {
		leads      int
		unchanged  time.Duration
		peer       model.ProcessState
		unreached  bool
		wantsFreed bool
	}{
		"its holder has stopped":  {unchanged: time.Minute, peer: model.ProcessStopped, wantsFreed: true},
		"it was just renewed":     {peer: model.ProcessStopped},
		"its holder is slow":      {leads: 1, unchanged: time.Minute, peer: model.ProcessStopped},
		"a peer is still leaving": {unchanged: time.Minute, peer: model.ProcessSwitching},
		"a peer is out of reach":  {unchanged: time.Minute, unreached: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, view := newStage(t), created(t, specOf("1.34.3", 2, 0)).view()
			s.answer(leasePath, `{"metadata": {"resourceVersion": "7"}, "spec": {"holderIdentity": "someone"}}`)
			s.answer("/metrics", fmt.Sprintf(`leader_election_master_status{name="kube-controller-manager"} %d`, test.leads))
			view.Facts.Values, view.Facts.Machines["control-2"] = map[string]string{}, model.MachineFacts{Reachable: !test.unreached}
			view.Facts.Members["control-2/controller-manager"] = model.MemberFacts{Process: model.Process{State: test.peer}}
			if test.unchanged > 0 {
				s.session.lease = stopwatch{"7", time.Now().Add(-test.unchanged)}
			}
			s.session.observeLead(t.Context(), view, s.client(), []probe{{id: "control-1/controller-manager", client: s.client()}})
			equal(t, "it is freed", len(freeLead(view)) > 0, test.wantsFreed)
		})
	}
}

// A cluster that is made from a backup numbers its nodes afresh.
func TestARestoredNodeGivesUpAnothersPodRange(t *testing.T) {
	for cni, want := range map[string]int{node.VXLAN: 0, node.NoCNI: 1} {
		spec := specOf("1.34.3", 1, 2)
		spec.Kubernetes.CNI = cni
		s, r, deleted := newStage(t), created(t, spec), make(chan string, 2)
		r.until = ensures(staleNodesTask)
		r.ask(plan.Ask{Command: &api.Command{Verb: api.VerbRestore}, Backup: &api.Backup{ID: "b1", Kind: "kubernetes", Version: "1.34.3"}})
		s.answer("GET /api/v1/nodes", `{"items": [
			{"metadata": {"name": "work-1", "labels": {"drover/pool": "work"}}, "spec": {"podCIDR": "10.244.1.0/24"}},
			{"metadata": {"name": "work-2", "labels": {"drover/pool": "work"}}, "spec": {"podCIDR": "10.244.3.0/24"}}]}`)
		s.HandleFunc("DELETE /api/v1/nodes/{name}", func(_ http.ResponseWriter, r *http.Request) { deleted <- r.PathValue("name") })
		must(t, deleteStaleNodes(t.Context(), s.client(), r.view()))
		equal(t, "Nodes deleted with "+cni, len(deleted), want)
		if len(deleted) > 0 {
			equal(t, "the deleted Node", <-deleted, "work-2")
		}
		r.run()
	}
}

func TestARestoreDeletesOnlyTheNodesOfFormerWorkers(t *testing.T) {
	for version, want := range map[string]string{"1.34.3": "work-9 ", "": "work-9 virtual "} {
		s, view, deleted := newStage(t), created(t, specOf("1.34.3", 1, 1)).view(), make(chan string, 3)
		view.Target.Restore.Backup.Version = version
		s.answer("GET /api/v1/nodes", `{"items": [{"metadata": {"name": "work-1", "labels": {"drover/pool": "work"}}},
			{"metadata": {"name": "work-9", "labels": {"drover/pool": "work"}}}, {"metadata": {"name": "virtual"}}]}`)
		s.HandleFunc("DELETE /api/v1/nodes/{name}", func(_ http.ResponseWriter, r *http.Request) { deleted <- r.PathValue("name") })
		must(t, deleteStaleNodes(t.Context(), s.client(), view))
		got := ""
		for len(deleted) > 0 {
			got += <-deleted + " "
		}
		equal(t, "deleted from a backup of "+version, got, want)
	}
}
