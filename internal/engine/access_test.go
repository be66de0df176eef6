package engine

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pki"
)

// connects reports whether a client with the access gets through to the cluster a.
func (f *fixture) connects(access api.Access) bool {
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(access.Files["cert"], access.Files["key"]))}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(access.Files["ca"])
	machine := f.machine("a", "main-1")
	return greet(machine.accept(), config) == nil
}

func TestAccessOutlastsARotation(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	old := must(f.Access(f.ctx, "a", ""))
	f.do(commands(api.Command{Verb: api.VerbRotateCA, Cluster: "a"}))
	both := must(f.Access(f.ctx, "a", ""))
	if !f.connects(old) || !f.connects(both) {
		t.Error("a client is shut out halfway")
	}
	f.do(commands(api.Command{Verb: api.VerbFinishRotation, Cluster: "a"}))
	if !f.connects(both) || strings.Contains(string(f.machine("a", "main-1").bundle.Files["ca.crt"]), middle(old.Files["ca"])) {
		t.Error("the new client is shut out, or the old CA is still trusted")
	}
	f.yard.with(func() { f.yard.down = true })
	if !f.connects(must(f.Access(f.ctx, "a", ""))) {
		t.Error("access needs the machines")
	}
	if published := must(f.store.Published(f.ctx, old.ClusterID)); len(published) != 1 || !slices.Equal(published[0], []string{"main-1", "main-2"}) {
		t.Errorf("published %v", published)
	}
}

func TestCertificateLifetimeReachesMembers(t *testing.T) {
	f := newFixture(t, func(options *Options) { options.CertificateLifetime = time.Hour })
	f.do(file(specs{"a": f.spec()}))
	bundle := f.machine("a", "main-1").bundle
	leaf := must(pki.ParseCertificates(bundle.Live["toy.crt"]))[0]
	if time.Until(leaf.NotAfter) > time.Hour || !bundle.Renew.Before(bundle.Expire) || !must(f.Status(f.ctx, "a")).CertificatesExpire.Equal(leaf.NotAfter) {
		t.Errorf("it lasts until %s, and the bundle says %s and %s", leaf.NotAfter, bundle.Renew, bundle.Expire)
	}
}

func TestSecretsShowNowhere(t *testing.T) {
	f := newFixture(t)
	cert, key := newCA()
	trusted, trustedKey := newCA()
	spec := f.spec("crash", "yes")
	spec.TLS = &api.TLS{
		CA:    &api.CA{Cert: &api.Secret{Env: "CERT", Value: cert}, Key: &api.Secret{Env: "KEY", Value: key}},
		Trust: []*api.Secret{{Env: "TRUST", Value: slices.Concat(trusted, trustedKey)}},
	}
	request := file(specs{"a": spec})
	shown := []any{must(f.Plan(f.ctx, request))}
	failed := f.await(f.begin(request), func(o api.Operation, _ []api.Event) bool { return o.Error != nil })
	log := must(f.Logs(f.ctx, api.LogQuery{Cluster: "a", Node: "main-1"}))
	defer log.Close()
	text := string(must(io.ReadAll(log)))
	if !strings.Contains(text, "toy starting") || !strings.Contains(text, "toy done") || !strings.Contains(failed.Error.Log, "toy done") {
		t.Errorf("too much is hidden in %q or %q", text, failed.Error.Log)
	}
	shown = append(shown, text, failed, must(f.Status(f.ctx, "a")), must(f.Why(f.ctx, "a")), must(f.History(f.ctx, "a")),
		must(f.Events(f.ctx, api.EventQuery{})), must(f.Export(f.ctx, "shop", false)))
	all := string(must(json.Marshal(shown)))
	bundle := f.machine("a", "main-1").bundle
	f.check(f.Close())
	home := os.DirFS(f.options.Home)
	f.check(fs.WalkDir(home, ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := fs.ReadFile(home, name)
		all += string(data)
		return nil
	}))
	for name, secret := range map[string][]byte{"key": key, "cert": cert, "trusted": trusted, "its key": trustedKey, "member's key": bundle.Live["toy.key"]} {
		if strings.Contains(all, middle(secret)) {
			t.Errorf("%s shows", name)
		}
	}
	if given := string(bundle.Files["ca.crt"]); given != string(cert)+string(trusted) {
		t.Errorf("members trust %s", given)
	}
}

func TestExportAppliesAsNoChangeAndHandsOverWorkingKeys(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec("colour", "red")}))
	f.do(commands(api.Command{Verb: api.VerbScale, Cluster: "a", Pool: "main", Count: 3}))
	export := must(f.Export(f.ctx, "shop", true))
	if plan := must(f.Plan(f.ctx, api.Request{Manifest: &export.Manifest, Overwrite: true})); plan.Clusters[0].Action != api.PlanNone {
		t.Errorf("got %+v", plan)
	}
	var list inventory
	f.check(json.Unmarshal(export.Handover["a/inventory.json"], &list))
	if len(list.Nodes) != 3 || list.Nodes[2].Name != "main-3" || list.Nodes[2].Folder == "" || !slices.Equal(list.Nodes[2].Members, []string{"toy"}) {
		t.Errorf("got %+v", list)
	}
	must(pki.ParseCA(export.Handover["a/"+list.Signer], export.Handover["a/ca/1.key"]))
	files := map[string][]byte{"ca": export.Handover["a/"+list.Signer], "cert": export.Handover["a/client/cert"], "key": export.Handover["a/"+list.Client["TOY_KEY"]]}
	if !f.connects(api.Access{Files: files}) {
		t.Error("the client's files do not work")
	}
}
