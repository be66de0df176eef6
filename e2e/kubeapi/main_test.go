//go:build e2e

// Package kubeapi_test tries the API client, drains and add-ons against a real API server. No
// controller or kubelet runs, so the tests play their parts and decide when each acts.
package kubeapi_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

const kubernetesVersion, etcdVersion = "1.34.3", "3.6.17"

// The one server that all tests share.
var (
	server kube.Server
	admin  *tls.Config
)

// A network dials from this computer, and holds the content of add-ons by Ref.
type network map[string]string

func (network) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (network) TLS(context.Context, *model.View) (*tls.Config, error) { return admin, nil }

func (n network) Password(_ context.Context, password driver.Password) (string, error) {
	return n[password.Ref], nil
}

func connect(t *testing.T, first ...kube.Server) *kube.Client {
	pool := kube.NewPool(network{})
	t.Cleanup(pool.Close)
	return pool.Client(admin, append(first, server)...)
}

func TestMain(m *testing.M) {
	status, err := withServer(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run an API server:", err)
		status = 1
	}
	os.Exit(status)
}

func withServer(run func() int) (int, error) {
	dir, err := os.MkdirTemp("", "drover-kubeapi-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	var octets [2]byte
	_, _ = rand.Read(octets[:])
	address := fmt.Sprintf("127.80.%d.%d", octets[0], octets[1]|1)
	if err := writeIdentity(dir, address); err != nil {
		return 0, err
	}
	store, peer := "http://"+address+":2379", "http://"+address+":2380"
	stopEtcd, err := start(dir, etcd.New().Packages(), "etcd", etcdVersion,
		"--unsafe-no-fsync", "--listen-client-urls="+store, "--advertise-client-urls="+store, "--listen-peer-urls="+peer)
	if err != nil {
		return 0, err
	}
	defer stopEtcd()
	stopServer, err := start(dir, software.Packages(), string(software.APIServer), kubernetesVersion,
		"--etcd-servers="+store, "--bind-address="+address, "--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=cert", "--tls-private-key-file=key", "--client-ca-file=cert", "--authorization-mode=RBAC",
		"--service-account-issuer=test", "--service-account-key-file=key", "--service-account-signing-key-file=key",
		"--service-cluster-ip-range=10.96.0.0/16", "--disable-admission-plugins=ServiceAccount")
	if err != nil {
		return 0, err
	}
	defer stopServer()
	server = kube.Server{Address: address + ":6443"}
	if err := awaitReady(); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, string(software.APIServer)+".log"))
		return 0, fmt.Errorf("%w\n%s", err, log[max(len(log)-2000, 0):])
	}
	return run(), nil
}

func awaitReady() (err error) {
	pool := kube.NewPool(network{})
	defer pool.Close()
	for began := time.Now(); time.Since(began) < harness.Patience; time.Sleep(200 * time.Millisecond) {
		if _, err = pool.Client(admin, server).Text(context.Background(), "/readyz"); err == nil {
			break
		}
	}
	return err
}

func start(dir string, packages []artifact.Package, name, version string, args ...string) (stop func(), err error) {
	recipe := packages[slices.IndexFunc(packages, func(p artifact.Package) bool { return p.Name == name })]
	ref := model.ArtifactRef{Package: name, Version: version, Source: &api.Source{Kind: api.SourceRegistry}}
	cache := artifact.New(os.Getenv("DROVER_CACHE"), "", artifact.Options{})
	entry, err := cache.Fetch(context.Background(), recipe, ref, runtime.GOOS+"/"+runtime.GOARCH, "", nil)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(filepath.Join(entry.Dir, recipe.Program), args...)
	command.Dir, command.Stdout, command.Stderr, command.Env = dir, log, log, []string{}
	return func() { _, _ = command.Process.Kill(), command.Wait() }, command.Start()
}

// writeIdentity makes one certificate that is the CA, the server and the administrator.
func writeIdentity(dir, address string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(address)},
		IsCA: true, BasicConstraintsValid: true,
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalECPrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	admin = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	admin.RootCAs.AppendCertsFromPEM(certPEM)
	return errors.Join(certErr, keyErr, err,
		os.WriteFile(filepath.Join(dir, "cert"), certPEM, 0o600), os.WriteFile(filepath.Join(dir, "key"), keyPEM, 0o600))
}

func newView() *model.View {
	return &model.View{
		Target: model.Target{Spec: api.Spec{Kubernetes: &api.Kubernetes{Drain: &api.Drain{}, Addons: map[string]*api.Secret{}}}},
		State:  model.State{Resources: map[string]model.Resource{}},
		Facts:  newFacts(),
	}
}

func newFacts() model.Facts {
	return model.Facts{
		Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{},
		Resources: map[string]string{}, Values: map[string]string{},
	}
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q does not say %q", text, part)
		}
	}
}

func expect(t *testing.T, ok bool, what string) {
	t.Helper()
	if !ok {
		t.Fatal("expected that " + what)
	}
}
