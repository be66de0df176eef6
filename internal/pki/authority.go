// Package pki makes and checks certificates. Time and randomness are passed in.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/drover/drover/api"
)

// The lifetimes of what Drover generates.
const (
	CALifetime   = 10 * LeafLifetime
	LeafLifetime = 365 * 24 * time.Hour
	// backdate lets a machine whose clock is a little slow accept a new certificate.
	backdate = 5 * time.Minute
)

// A CA signs certificates.
type CA struct {
	// chain starts with the CA's own certificate, and each is signed by the next.
	chain []*x509.Certificate
	key   crypto.Signer
}

// NewCA generates a root with an ECDSA P-256 key.
func NewCA(commonName string, now time.Time, random io.Reader) (*CA, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), random)
	if err != nil {
		return nil, fmt.Errorf("generating a CA's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(CALifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	cert, err := sign(template, template, key.Public(), key, random)
	if err != nil {
		return nil, err
	}
	return &CA{chain: []*x509.Certificate{cert}, key: key}, nil
}

// CertPEM returns what must be trusted to accept the CA's leaves: its certificate and its chain.
func (ca *CA) CertPEM() []byte { return EncodeCertificates(ca.chain) }

// OwnPEM returns the CA's own certificate, without its chain.
func (ca *CA) OwnPEM() []byte { return EncodeCertificates(ca.chain[:1]) }

// KeyPEM returns the CA's private key.
func (ca *CA) KeyPEM() ([]byte, error) { return encodeKey(ca.key) }

// Marshal returns the CA as one secret, which Unmarshal reads.
func (ca *CA) Marshal() ([]byte, error) {
	key, err := ca.KeyPEM()
	return append(ca.CertPEM(), key...), err
}

// Unmarshal reads what Marshal wrote.
func Unmarshal(data []byte) (*CA, error) { return ParseCA(data, data) }

// NotAfter is when the first certificate of the CA's chain expires.
func (ca *CA) NotAfter() time.Time {
	end := ca.chain[0].NotAfter
	for _, cert := range ca.chain[1:] {
		if cert.NotAfter.Before(end) {
			end = cert.NotAfter
		}
	}
	return end
}

// A Request describes a leaf certificate.
type Request struct {
	CommonName string
	// Groups are the subject's organizations.
	Groups []string
	// Names are DNS names and IP addresses.
	Names          []string
	Server, Client bool
	// Lifetime is LeafLifetime if it is zero. No leaf outlasts its CA.
	Lifetime time.Duration
}

// A Leaf is an issued certificate with its ECDSA P-256 key.
type Leaf struct {
	// Cert is followed by the CA's intermediates, if it has any. Both fields are PEM.
	Cert, Key []byte
	NotAfter  time.Time
	// RenewAt is two thirds through its life.
	RenewAt time.Time
}

// Issue signs a certificate for a new key. It refuses one that the CA's own limits would make useless.
func (ca *CA) Issue(request Request, now time.Time, random io.Reader) (Leaf, error) {
	if err := ca.Check(now); err != nil {
		return Leaf{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), random)
	if err != nil {
		return Leaf{}, fmt.Errorf("generating a key: %w", err)
	}
	cert, err := sign(request.template(now, ca.NotAfter()), ca.chain[0], key.Public(), ca.key, random)
	if err != nil {
		return Leaf{}, err
	}
	if err := ca.verify(cert, now); err != nil {
		return Leaf{}, err
	}
	presented := []*x509.Certificate{cert}
	for _, issuer := range ca.chain {
		if !isRoot(issuer) {
			presented = append(presented, issuer)
		}
	}
	leaf := Leaf{Cert: EncodeCertificates(presented), NotAfter: cert.NotAfter, RenewAt: RenewAt(cert)}
	leaf.Key, err = encodeKey(key)
	return leaf, err
}

// RenewAt returns when two thirds of an issued certificate's life have passed.
func RenewAt(cert *x509.Certificate) time.Time {
	issued := cert.NotBefore.Add(backdate)
	return issued.Add(cert.NotAfter.Sub(issued) / 3 * 2)
}

func (r Request) template(now, latest time.Time) *x509.Certificate {
	if r.Lifetime == 0 {
		r.Lifetime = LeafLifetime
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.CommonName, Organization: r.Groups},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(r.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if template.NotAfter.After(latest) {
		template.NotAfter = latest
	}
	if r.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if r.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, name := range r.Names {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return template
}

// verify checks a leaf as a peer would, which finds name constraints and limits on key usage.
func (ca *CA) verify(leaf *x509.Certificate, now time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AddCert(ca.chain[len(ca.chain)-1])
	for _, cert := range ca.chain[:len(ca.chain)-1] {
		options.Intermediates.AddCert(cert)
	}
	// Verify is content with any one of several usages, so each is tried alone.
	for _, usage := range leaf.ExtKeyUsage {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := leaf.Verify(options); err != nil {
			return api.Errorf(api.CodeInvalid, "the CA %s cannot vouch for %q: %v", describe(ca.chain[0]), leaf.Subject.CommonName, err).
				WithRemedy("Use a CA whose constraints allow these names, for both servers and clients.")
		}
	}
	return nil
}

func sign(template, parent *x509.Certificate, public crypto.PublicKey, signer crypto.Signer, random io.Reader) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(random, template, parent, public, signer)
	if err == nil {
		var cert *x509.Certificate
		if cert, err = x509.ParseCertificate(der); err == nil {
			return cert, nil
		}
	}
	return nil, api.Errorf(api.CodeInvalid, "cannot make a certificate for %q: %v", template.Subject.CommonName, err)
}
