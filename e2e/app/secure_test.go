//go:build e2e

package app_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/pack/archive"
	"github.com/drover/drover/internal/testenv"
)

// newSecure returns a cluster, not yet applied, whose package is at a URL and requires a secret.
func newSecure(t *testing.T) *harness.Cluster {
	t.Parallel()
	_, err := exec.LookPath("openssl")
	testenv.Need(t, err == nil, "openssl is the server")
	files, err := archive.Read("testdata/secure")
	harness.Must(t, err)
	packed := files.Pack()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(packed) }))
	t.Cleanup(site.Close)
	return &harness.Cluster{Home: harness.New(t), Name: "secure", Spec: api.Spec{
		Kind: "app", Package: &api.PackageRef{URL: site.URL + "/secure.tgz", SHA256: archive.Checksum(packed)}, Version: "1.0.0",
		SecretConfig: map[string]*api.Secret{"licence": {Env: "LICENCE"}},
		Update:       api.Update{Settle: "100ms"}, Pools: map[string]api.Pool{"main": {Count: 2}},
	}}
}

func TestPackageComesFromAURLWithItsChecksum(t *testing.T) {
	c := newSecure(t)
	source, wrong := *c.Spec.Package, strings.Repeat("0", 64)
	c.Fetch(c.Spec) // The secret is not needed for this.
	c.Setenv("LICENCE", `open "sesame"`)

	c.Spec.Package.SHA256 = wrong
	c.Try(c.Applying()...).Complains(harness.BadInput, "secure.json:", source.SHA256)
	c.Try("package", "install", source.URL, "--sha256", wrong).Complains(harness.BadInput, source.SHA256)
	c.RequireEmpty()

	*c.Spec.Package = source
	c.Apply()
	c.Run("run", c.Name, "show").Says(`licence="[redacted]"`)
	pids := c.PIDs()

	c.Run("package", "install", source.URL, "--sha256", source.SHA256).Says("secure@1.0.0")
	c.Spec.Package = new(api.ParsePackageRef("secure@1.0.0"))
	c.Apply()
	c.RequireUntouched(pids)

	c.Spec.Version = "1.0.1"
	c.Run("artifact", "fetch", "-f", c.File())
}

func TestMembersServeTLSThroughANewCA(t *testing.T) {
	c := newSecure(t)
	c.Setenv("LICENCE", "open sesame")
	c.Apply()
	connect := func() (*http.Client, []string) {
		env, roots := c.Env(), x509.NewCertPool()
		pair, err := tls.LoadX509KeyPair(env["CERT"], env["KEY"])
		harness.Must(t, err)
		roots.AppendCertsFromPEM(c.Read(env["CA"]))
		config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
		return &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}, strings.Fields(env["URLS"])
	}
	served := func(client *http.Client, urls []string) (count int) {
		for _, url := range urls {
			if _, err := get(client, url); err == nil {
				count++
			}
		}
		return count
	}
	old, urls := connect()
	harness.Equal(c.Home, "members that serve", served(old, urls), 2)

	c.Do("rotate-certificates", "--ca")
	renewed, _ := connect()
	harness.Equal(c.Home, "members that serve the old and the new client", served(old, urls)+served(renewed, urls), 4)

	c.Do("rotate-certificates", "--finish")
	harness.Equal(c.Home, "members that serve the new client", served(renewed, urls), 2)
	harness.Equal(c.Home, "members that serve the old client", served(old, urls), 0)
}
