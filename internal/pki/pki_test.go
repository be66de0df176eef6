package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func now() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func member() Request {
	return Request{CommonName: "main-1", Names: []string{"127.0.0.1", "::1", "etcd.example"}, Server: true, Client: true}
}

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return ok(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// userCA is signed by parent, or by itself if that is nil.
func userCA(name string, key crypto.Signer, parent *CA, edit func(*x509.Certificate)) *CA {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now().Add(-time.Hour), NotAfter: now().Add(CALifetime),
		IsCA: true, BasicConstraintsValid: true,
	}
	if edit != nil {
		edit(template)
	}
	if parent == nil {
		parent = &CA{chain: []*x509.Certificate{template}, key: key}
	}
	return &CA{chain: []*x509.Certificate{ok(sign(template, parent.chain[0], key.Public(), parent.key, rand.Reader))}, key: key}
}

// accept verifies a leaf as a peer that trusts only roots would.
func accept(leaf Leaf, roots []byte, name string, usage x509.ExtKeyUsage, at time.Time) error {
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), DNSName: name, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{usage},
	}
	options.Roots.AppendCertsFromPEM(roots)
	options.Intermediates.AppendCertsFromPEM(leaf.Cert)
	_, err := ok(tls.X509KeyPair(leaf.Cert, leaf.Key)).Leaf.Verify(options)
	return err
}

func TestGeneratedCAIssues(t *testing.T) {
	original := ok(NewCA("coord", now(), rand.Reader))
	ca := ok(Unmarshal(ok(original.Marshal())))
	leaf := ok(ca.Issue(member(), now(), rand.Reader))
	for _, name := range member().Names {
		if err := accept(leaf, original.CertPEM(), name, x509.ExtKeyUsageServerAuth, now().Add(-time.Minute)); err != nil {
			t.Error(err)
		}
	}
	if !leaf.NotAfter.Equal(now().Add(LeafLifetime)) || !leaf.RenewAt.Equal(now().Add(LeafLifetime/3*2)) {
		t.Errorf("renewed at %v, expires at %v", leaf.RenewAt, leaf.NotAfter)
	}
	client := ok(ca.Issue(Request{CommonName: "root", Client: true, Lifetime: 3 * time.Minute}, now(), rand.Reader))
	if accept(client, ca.CertPEM(), "", x509.ExtKeyUsageClientAuth, now()) != nil || accept(client, ca.CertPEM(), "", x509.ExtKeyUsageServerAuth, now()) == nil {
		t.Error("a client's certificate must serve for clients alone")
	}
	if !client.RenewAt.Equal(now().Add(2 * time.Minute)) {
		t.Errorf("a short certificate is renewed at %v", client.RenewAt)
	}
	if late := ok(ca.Issue(member(), ca.NotAfter().Add(-time.Hour), rand.Reader)); !late.NotAfter.Equal(ca.NotAfter()) {
		t.Errorf("a leaf outlasts its CA, until %v", late.NotAfter)
	}
}

func TestUserKeyFormats(t *testing.T) {
	rsaKey, ecKey := ok(rsa.GenerateKey(rand.Reader, 2048)), newKey()
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for name, test := range map[string]struct {
		key crypto.Signer
		pem []byte
	}{
		"PKCS#1":       {rsaKey, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"PKCS#8 RSA":   {rsaKey, ok(encodeKey(rsaKey))},
		"SEC1":         {ecKey, slices.Concat(block("EC PARAMETERS", []byte{6}), block("EC PRIVATE KEY", ok(x509.MarshalECPrivateKey(ecKey))))},
		"Ed25519":      {edKey, ok(encodeKey(edKey))},
		"BOM and CRLF": {ecKey, []byte("\ufeff" + strings.ReplaceAll(string(ok(encodeKey(ecKey))), "\n", "\r\n"))},
	} {
		cert := userCA(name, test.key, nil, nil).CertPEM()
		leaf := ok(ok(ParseCA(cert, test.pem)).Issue(member(), now(), rand.Reader))
		if err := accept(leaf, cert, "etcd.example", x509.ExtKeyUsageClientAuth, now()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestIntermediate(t *testing.T) {
	end := now().Add(time.Hour)
	root := userCA("root", newKey(), nil, func(c *x509.Certificate) { c.NotAfter = end })
	middle := userCA("middle", newKey(), root, nil)
	own := userCA("own", newKey(), middle, nil)
	ca := ok(ParseCA(slices.Concat(root.CertPEM(), own.CertPEM(), middle.CertPEM(), root.CertPEM()), ok(own.KeyPEM())))
	leaf := ok(ca.Issue(member(), now(), rand.Reader))
	if err := accept(leaf, root.CertPEM(), "::1", x509.ExtKeyUsageServerAuth, now()); err != nil || !leaf.NotAfter.Equal(end) {
		t.Errorf("%v; expires at %v", err, leaf.NotAfter)
	}
	alone := ok(ParseCA(own.CertPEM(), ok(own.KeyPEM())))
	if err := accept(ok(alone.Issue(member(), now(), rand.Reader)), alone.CertPEM(), "::1", x509.ExtKeyUsageServerAuth, now()); err != nil {
		t.Error(err)
	}
}

func TestBadCAsAreRefused(t *testing.T) {
	key := newKey()
	with := func(edit func(*x509.Certificate)) []byte { return userCA("ca", key, nil, edit).CertPEM() }
	cert, keyPEM := with(nil), ok(encodeKey(key))
	der := ok(x509.MarshalPKCS8PrivateKey(key))
	legacy := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: der})
	for _, test := range []struct {
		words     string
		cert, key []byte
	}{
		{"no certificate", keyPEM, cert},
		{"no private key", cert, cert},
		{"cut short", slices.Concat(cert, cert[:100]), keyPEM},
		{"cannot be read", block(certificateBlock, der), keyPEM},
		{"key is damaged", cert, block("PRIVATE KEY", der[:60])},
		{"passphrase", cert, block("ENCRYPTED PRIVATE KEY", der)},
		{"passphrase", cert, legacy},
		{"only 1024 bits", cert, ok(encodeKey(ok(rsa.GenerateKey(rand.Reader, 1024))))},
		{"does not belong", cert, ok(encodeKey(newKey()))},
		{"not in the chain", slices.Concat(cert, userCA("stranger", newKey(), nil, nil).CertPEM()), keyPEM},
		{"not a CA", with(func(c *x509.Certificate) { c.IsCA = false }), keyPEM},
		{"may not sign", with(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }), keyPEM},
		{"expired", with(func(c *x509.Certificate) { c.NotAfter = now() }), keyPEM},
		{"not valid until", with(func(c *x509.Certificate) { c.NotBefore = now().Add(time.Hour) }), keyPEM},
		{"cannot vouch", with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"other.example"} }), keyPEM},
		{"cannot vouch", with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), keyPEM},
	} {
		ca, err := ParseCA(test.cert, test.key)
		if err == nil {
			_, err = ca.Issue(member(), now(), rand.Reader)
		}
		if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), test.words) {
			t.Errorf("got %v, want %q", err, test.words)
		} else if strings.Contains(err.Error(), strings.Split(string(keyPEM), "\n")[1]) {
			t.Errorf("%q shows the key", test.words)
		}
	}
}

func TestTrustBundle(t *testing.T) {
	a, b := userCA("a", newKey(), nil, nil), userCA("b", newKey(), nil, nil)
	certs := ok(ParseTrust(slices.Concat([]byte("# comment\n"), ok(a.Marshal()), b.CertPEM())))
	if got := EncodeCertificates(certs); !slices.Equal(got, slices.Concat(a.CertPEM(), b.CertPEM())) {
		t.Errorf("got %s", got)
	}
	if _, err := ParseTrust(ok(a.Issue(member(), now(), rand.Reader)).Cert); !api.HasCode(err, api.CodeInvalid) {
		t.Errorf("a leaf was taken for a CA: %v", err)
	}
}
