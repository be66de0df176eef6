package pki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

const (
	certificateBlock = "CERTIFICATE"
	minRSABits       = 2048
)

// ParseCA reads a user's CA. certPEM holds its certificate and, in any order, those above it.
// It does not look at the dates, so that an expired CA can still be rotated out: see Check.
// Its errors are api.CodeInvalid, and show nothing of the key.
func ParseCA(certPEM, keyPEM []byte) (*CA, error) {
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	own := slices.IndexFunc(certs, func(cert *x509.Certificate) bool {
		public, ok := cert.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(key.Public())
	})
	if own < 0 {
		return nil, invalid("the key does not belong to the certificate %s", describe(certs[0])).
			WithRemedy("Give the private key with which that certificate was made.")
	}
	if err := checkSigns(certs[own]); err != nil {
		return nil, err
	}
	chain, err := chainFrom(certs[own], certs)
	if err != nil {
		return nil, err
	}
	return &CA{chain: chain, key: key}, nil
}

// Check fails unless the CA and its whole chain are valid now.
func (ca *CA) Check(now time.Time) error {
	for _, cert := range ca.chain {
		if now.Before(cert.NotBefore) {
			return invalid("the CA certificate %s is not valid until %s", describe(cert), cert.NotBefore.Format(time.RFC3339)).
				WithRemedy("Check this computer's clock, or wait until then.")
		}
		if !now.Before(cert.NotAfter) {
			return invalid("the CA certificate %s expired at %s", describe(cert), cert.NotAfter.Format(time.RFC3339)).
				WithRemedy("Renew it, or change to another CA.")
		}
	}
	return nil
}

// ParseTrust reads a bundle of CA certificates. Pass on EncodeCertificates of the result and not
// the file, which may also hold a key.
func ParseTrust(bundle []byte) ([]*x509.Certificate, error) {
	certs, err := ParseCertificates(bundle)
	if err != nil {
		return nil, err
	}
	for _, cert := range certs {
		// A self-signed client certificate can be trusted as it is.
		if !isRoot(cert) {
			if err := checkSigns(cert); err != nil {
				return nil, err
			}
		}
	}
	return certs, nil
}

// ParseCertificates reads one or more certificates in PEM, and passes over blocks of other types.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for _, block := range blocks(data) {
		if block.Type != certificateBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, invalid("certificate %d cannot be read: %v", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	// pem.Decode passes over a broken block without a word.
	if len(certs) < bytes.Count(data, []byte("-----BEGIN "+certificateBlock+"-----")) {
		return nil, invalid("a certificate is cut short or damaged").WithRemedy("Copy the file again, with its BEGIN and END lines.")
	}
	if len(certs) == 0 {
		return nil, invalid("no certificate in PEM was found").
			WithRemedy("Give a file with a BEGIN CERTIFICATE line. To convert DER: openssl x509 -inform der -in FILE")
	}
	return certs, nil
}

// EncodeCertificates returns certificates in PEM.
func EncodeCertificates(certs []*x509.Certificate) []byte {
	var data []byte
	for _, cert := range certs {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert.Raw})...)
	}
	return data
}

func encodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

func parseKey(data []byte) (crypto.Signer, error) {
	for _, block := range blocks(data) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, invalid("the key is protected by a passphrase").
				WithRemedy("Give it without one, as openssl pkey -in FILE prints it. Drover stores it encrypted.")
		}
		key := decodeKey(block.Bytes)
		if key == nil {
			return nil, invalid("the key is damaged, or of a kind that cannot sign certificates").
				WithRemedy("Give an RSA, ECDSA or Ed25519 key as PKCS#8, PKCS#1 or SEC1.")
		}
		if rsaKey, ok := key.(*rsa.PrivateKey); ok && rsaKey.N.BitLen() < minRSABits {
			return nil, invalid("the RSA key has only %d bits", rsaKey.N.BitLen()).WithRemedy("Use a CA with at least %d.", minRSABits)
		}
		return key, nil
	}
	return nil, invalid("no private key in PEM was found").WithRemedy("Give a file with BEGIN and END lines for a PRIVATE KEY.")
}

// decodeKey drops the parsers' errors, which can quote what they read.
func decodeKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

// chainFrom puts certs in order from own upwards. One that has no place there would be trusted
// by surprise, so it is refused.
func chainFrom(own *x509.Certificate, certs []*x509.Certificate) ([]*x509.Certificate, error) {
	chain := []*x509.Certificate{own}
	rest := slices.DeleteFunc(slices.Clone(certs), own.Equal)
	for len(rest) > 0 {
		last := chain[len(chain)-1]
		next := slices.IndexFunc(rest, func(parent *x509.Certificate) bool { return last.CheckSignatureFrom(parent) == nil })
		if next < 0 {
			return nil, invalid("the certificate %s is not in the chain of the CA %s", describe(rest[0]), describe(own)).
				WithRemedy("Give only the CA and those above it. To let in another CA's clients, list it under tls.trust.")
		}
		parent := rest[next]
		chain = append(chain, parent)
		rest = slices.DeleteFunc(rest, parent.Equal)
	}
	return chain, nil
}

func checkSigns(cert *x509.Certificate) error {
	if !cert.IsCA {
		return invalid("the certificate %s is not a CA", describe(cert)).WithRemedy("Give one with basicConstraints CA:TRUE.")
	}
	if cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return invalid("the CA %s may not sign certificates", describe(cert)).WithRemedy("Give one whose keyUsage has keyCertSign.")
	}
	return nil
}

func blocks(data []byte) []*pem.Block {
	var found []*pem.Block
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		found = append(found, block)
	}
	return found
}

func isRoot(cert *x509.Certificate) bool { return bytes.Equal(cert.RawIssuer, cert.RawSubject) }

func describe(cert *x509.Certificate) string { return strconv.Quote(cert.Subject.String()) }

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, format, args...)
}
