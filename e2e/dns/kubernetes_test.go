//go:build e2e

package dns_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net/url"
	"os"
	"regexp"
	"testing"

	wire "github.com/miekg/dns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func TestKubernetesBehindANameOutlastsARebootAndAReplacement(t *testing.T) {
	testenv.Need(t, os.Geteuid() == 0, "sandbox machines need root")
	const name = "api." + zone
	server := startBind(t)
	c := &harness.Cluster{Home: harness.New(t), Name: "apps", Spec: api.Spec{
		Kind: "kubernetes", Version: "1.34.3", Update: api.Update{Settle: "100ms"},
		Pools: map[string]api.Pool{
			"control": {Count: 1, Roles: []string{"control-plane"}, Provider: api.SandboxProvider},
			"edge":    {Count: 2, Roles: []string{api.BalancerRole}, Provider: api.SandboxProvider},
		},
		Balancers: map[string]api.Balancer{"api": {Pool: "edge", Port: 443, Target: api.BalancerTarget{Name: "api"}, DNS: server.settings(name)}},
	}}
	c.Setenv("TSIG_KEY", server.key)
	c.Fetch(c.Spec)
	c.Apply()
	kubeconfig := c.Read(c.Env()["KUBECONFIG"])
	field := func(key string) string {
		return string(regexp.MustCompile(key + `"?: *"?([^"\s]+)`).FindSubmatch(kubeconfig)[1])
	}
	harness.Equal(c.Home, "the endpoint", field("server"), "https://"+name+":443")
	endpoint, err := url.Parse(field("server"))
	harness.Must(t, err)
	cas, err := base64.StdEncoding.DecodeString(field("certificate-authority-data"))
	harness.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cas)
	client := (&client{cluster: c, server: server, endpoint: endpoint, tls: &tls.Config{RootCAs: roots}}).start()

	requireOrder(t, c.AsPlanned(c.Doing("restart", "edge-1", "--reboot")...), "drain edge-1", "reboot edge-1", "resume edge-1")
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-1", "edge-2"))
	requireOrder(t, c.AsPlanned(c.Doing("replace", "edge-2")...), "ensure dns/"+name, "drain edge-2", "delete edge-2")
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-1", "edge-3"))
	client.finish()
	c.RequireNothingToDo()
}
