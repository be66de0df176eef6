//go:build e2e

package kubernetes_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

const password = "correct-horse-battery"

func (p *plane) storeSecret() {
	p.T.Helper()
	p.kubectl("create", "secret", "generic", "login", "--from-literal=password="+password)
}

func (p *plane) requireSecret() {
	p.T.Helper()
	harness.Equal(p.Home, "the secret", p.kubectl("get", "secret", "login", "--output=go-template={{.data.password|base64decode}}"), password)
}

func (p *plane) requireToken(token string) {
	p.T.Helper()
	user, err := p.tryKubectl(p.asToken(token), "auth", "whoami")
	harness.Must(p.T, err)
	requireContains(p.T, "the token's user", user, "system:serviceaccount:default:default")
}

// One control node goes through all that needs no peers.
func TestControlPlaneOfOne(t *testing.T) {
	p := newPlane(t, olderRelease)
	p.Spec.Metrics = &api.Metrics{Port: 2381}
	search := p.beginSearch()
	p.Apply()
	p.requireSettled()
	p.storeSecret()
	token := p.kubectl("create", "token", "default")
	search.add("the token", token[strings.LastIndex(token, ".")+1:])
	search.addKeys()

	p.stage("it is locked down", p.requireLockedDown)
	p.stage("metrics can be scraped with a token", p.requireMetrics)
	p.stage("a setting restarts only its component", func() {
		before := p.processes()
		p.Set("controller-manager.node-monitor-period", "4s")
		p.Apply()
		p.requireRestarted(before, "control-1/controller-manager")
		p.requireControllers()
	})
	p.stage("a setting that is refused is undone", func() {
		p.Set("apiserver.no-such-flag", "1")
		p.Try(p.Applying()...).Complains(harness.Consent, "--allow outage")
		p.Try(p.Applying("--allow", "outage")...).Complains(harness.Failed, "unknown flag: --no-such-flag", "undone")
		delete(p.Spec.Config, "apiserver.no-such-flag")
		p.Apply()
		p.requireSettled()
	})
	p.stage("a new name and new certificates restart nothing", func() {
		before, client := p.processes(), p.client()
		p.Spec.TLS = &api.TLS{Names: []string{"api.example.test"}}
		p.Apply()
		old, err := client.Served(p.endpoint(), "api.example.test")
		harness.Must(p.T, err)
		p.Do("rotate-certificates")
		renewed, err := client.Served(p.endpoint(), "api.example.test")
		harness.Must(p.T, err)
		harness.Equal(p.Home, "the same certificate", renewed.Equal(old), false)
		p.requireRestarted(before)
	})
	p.stage("the CA rotates", func() {
		old := p.kubeconfig()
		offered := func() int {
			return strings.Count(p.kubectl("get", "configmap", "kube-root-ca.crt", "--output=yaml"), "BEGIN CERTIFICATE")
		}
		p.Do("rotate-certificates", "--ca", "--allow", "outage")
		harness.Equal(p.Home, "CAs that pods get", offered(), 2)
		_, err := p.tryKubectl(old, "get", "namespaces")
		harness.Must(p.T, err)
		p.Do("rotate-certificates", "--finish", "--allow", "outage")
		harness.Equal(p.Home, "CAs that pods get", offered(), 1)
		if _, err := p.tryKubectl(old, "get", "namespaces"); err == nil {
			p.T.Fatal("the old CA's kubeconfig still works")
		}
		p.requireToken(token)
		p.requireControllers()
	})
	p.stage("it stops and starts", func() {
		p.Do("stop")
		harness.Equal(p.Home, "processes", len(p.Processes()), 0)
		p.Do("start")
		p.requireSettled()
		p.requireSecret()
	})
	p.stage("a restore brings back a deleted object", func() {
		for _, metadata := range []string{`{"name": "ghost", "labels": {"drover/pool": "gone"}}`, `{"name": "virtual"}`} {
			p.kubectl("create", "--filename", p.Write("node.json", []byte(`{"apiVersion": "v1", "kind": "Node", "metadata": `+metadata+`}`)))
		}
		backup := harness.JSON[api.Backup](p.Home, "backup", "create", p.Name)
		harness.Equal(p.Home, "the secret is readable in the backup", bytes.Contains(p.Read(backup.Path), []byte(password)), false)
		p.kubectl("delete", "secret", "login")
		p.kubectl("create", "configmap", "later")
		p.Do("backup restore", backup.ID, "--allow", "data-loss")
		p.requireSettled()
		p.requireSecret()
		harness.Equal(p.Home, "what came after the backup", p.kubectl("get", "configmap", "later", "--ignore-not-found"), "")
		harness.Equal(p.Home, "the Nodes that stay", p.kubectl("get", "nodes", "--output=name"), "node/virtual")
		p.requireToken(token)
		p.requireControllers()
	})
	p.stage("no key, token or password has shown", search.requireNoTrace)
	p.stage("it upgrades, and only a restore leads back", func() {
		before := p.processes()
		p.Spec.Version = newerRelease
		p.Fetch(p.Spec)
		p.Try(p.Applying("--allow", "outage")...).Complains(harness.Consent, "irreversible")
		p.Apply("--allow", "outage,irreversible")
		p.requireSettled()
		p.requireRestarted(before, "control-1/apiserver", "control-1/controller-manager", "control-1/scheduler")
		p.Spec.Version = olderRelease
		p.Try(p.Applying()...).Complains(harness.BadInput, "no downgrade")

		backup := harness.JSON[struct{ Backups []api.Backup }](p.Home, "backup", "list", p.Name).Backups[0]
		harness.Equal(p.Home, "the version of the upgrade's backup", backup.Version, olderRelease)
		p.Do("destroy")
		p.Do("backup restore", backup.ID)
		requireContains(p.T, "the version", p.kubectl("get", "--raw", "/version"), "v"+olderRelease)
		p.requireSecret()
	})
}

func (p *plane) requireLockedDown() {
	client := p.client()
	if life := time.Until(client.TLS.Certificates[0].Leaf.NotAfter); life > 24*time.Hour {
		p.T.Errorf("env's certificate lives for %s", life)
	}
	requireContains(p.T, "cluster-info", p.kubectl("get", "configmap", "cluster-info", "--namespace=kube-public", "--output=yaml"), p.endpoint())
	for _, user := range [][]string{{"--as=nobody"}, {"--as=system:node:work-1", "--as-group=system:nodes"}} {
		_, err := p.tryKubectl(p.kubeconfig(), append(user, "get", "secret", "login")...)
		requireContains(p.T, "the answer to "+user[0], fmt.Sprint(err), "Forbidden")
	}
	// etcd has a CA of its own, and so lets in no administrator of the API.
	unverified := client.TLS.Clone()
	unverified.InsecureSkipVerify = true
	unverified.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &unverified.Certificates[0], nil }
	_, err := fetchPage(&http.Client{Transport: &http.Transport{TLSClientConfig: unverified}}, "https://"+p.Node("control-1").Address+":2379", "")
	requireContains(p.T, "etcd's answer", fmt.Sprint(err), "unknown certificate authority")
}

// scraper returns a client without a certificate, and a token that may read metrics.
func (p *plane) scraper() (*http.Client, string) {
	p.kubectl("create", "serviceaccount", "scraper")
	p.kubectl("create", "clusterrole", "scraper", "--verb=get", "--non-resource-url=/metrics", "--resource=nodes/metrics")
	p.kubectl("create", "clusterrolebinding", "scraper", "--clusterrole=scraper", "--serviceaccount=default:scraper")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.client().TLS.RootCAs}}
	return &http.Client{Transport: transport}, p.kubectl("create", "token", "scraper")
}

func (p *plane) requireMetrics() {
	client, token := p.scraper()
	endpoints := p.Status().Endpoints
	for _, component := range []string{"etcd", "apiserver", "controller-manager", "scheduler"} {
		url := endpoints[component+"-metrics"][0] + "/metrics"
		page, err := fetchPage(client, url, token)
		harness.Must(p.T, err)
		requireContains(p.T, "the metrics of "+component, page, "process_cpu_seconds_total")
		if _, err := fetchPage(client, url, ""); err == nil && component != "etcd" {
			p.T.Errorf("%s gives its metrics to anyone", component)
		}
	}
}

func fetchPage(client *http.Client, url, token string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(page), err
}

// Certificates that have expired are replaced without the API's help, in a cluster that runs and in one that was stopped.
func TestControlPlaneOutlivesItsCertificates(t *testing.T) {
	const lifetime = "DROVER_CERTIFICATE_LIFETIME"
	p := newPlane(t, newerRelease)
	p.Apply()
	p.storeSecret()
	for _, stopped := range []bool{false, true} {
		p.Setenv(lifetime, "10s")
		p.Do("rotate-certificates")
		p.Setenv(lifetime, "")
		client, endpoint := p.client(), p.endpoint()
		harness.Eventually(t, func() error {
			if _, err := client.Served(endpoint, "kubernetes"); !strings.Contains(fmt.Sprint(err), "expired") {
				return fmt.Errorf("the certificate has not expired: %w", err)
			}
			return nil
		})
		if stopped {
			p.Do("stop")
			p.Do("start")
		} else {
			p.Apply()
		}
		p.requireSettled()
		p.requireSecret()
		p.requireControllers()
	}
}

// An ordinary user runs a control plane under their own CA, which also signs certificate requests.
func TestControlPlaneNeedsNoRoot(t *testing.T) {
	p, authority := newPlane(t, newerRelease), harness.NewAuthority(t, "own")
	p.Spec.TLS = &api.TLS{CA: &api.CA{
		Cert: &api.Secret{File: p.Write("ca.crt", authority.CertPEM)}, Key: &api.Secret{File: p.Write("ca.key", authority.KeyPEM)},
	}}
	// An ordinary user cannot read this cache, and so is handed its software as for an air gap.
	p.Run("artifact", "bundle", "-f", p.File(), "--out", "software.tar")
	p.DropRoot()
	p.Run("artifact", "import", "software.tar")
	p.Apply()
	p.requireSettled()
	p.requireControllers()
	for member, pid := range p.processes() {
		status, err := os.ReadFile(filepath.Join("/proc", fmt.Sprint(pid), "status"))
		harness.Must(t, err)
		harness.Equal(p.Home, member+" runs as root", slices.Contains(strings.Split(string(status), "\n"), "Uid:\t0\t0\t0\t0"), false)
	}
	p.storeSecret()
	p.requireLockedDown()
	harness.Must(t, p.requestCertificate().CheckSignatureFrom(authority.Certificate))
}

func (p *plane) requestCertificate() *x509.Certificate {
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "ann"}},
		p.client().TLS.Certificates[0].PrivateKey)
	harness.Must(p.T, err)
	p.kubectl("create", "--filename", p.Write("request.json", fmt.Appendf(nil, `{
		"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "ann"},
		"spec": {"signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"], "request": %q}}`,
		base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})))))
	p.kubectl("certificate", "approve", "ann")
	p.kubectl("wait", "csr/ann", "--for=jsonpath={.status.certificate}", "--timeout=3m", "--request-timeout=3m")
	block, _ := pem.Decode([]byte(p.kubectl("get", "csr/ann", "--output=go-template={{.status.certificate|base64decode}}")))
	certificate, err := x509.ParseCertificate(block.Bytes)
	harness.Must(p.T, err)
	return certificate
}
