// Package trust decides whether a host's key is the one that the user expects.
package trust

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// Known is all that the user has said about one hop's key.
type Known struct {
	hop                        route.Hop
	keys, authorities, revoked []entry
}

type entry struct {
	key ssh.PublicKey
	// source says where it is written, and remedy how to be rid of it.
	source, remedy string
}

// An UnknownError says that nothing is known of a host's key.
type UnknownError struct {
	Key api.HostKey
	hop route.Hop
}

func (e *UnknownError) Error() string { return e.Unwrap().Error() }

// Unwrap gives the error for a caller that cannot ask the user.
func (e *UnknownError) Unwrap() error {
	return api.Errorf(api.CodeFailed, "the key of %s is not known: it shows %s", e.hop, e.Key.Fingerprint).
		WithRemedy("Compare that with the host's own, and then accept it in drover apply, add it to known_hosts, or set the host's hostKey.")
}

// Load gathers the hop's keys from the manifest, known_hosts and its pin.
func Load(hop route.Hop) (*Known, error) {
	known := &Known{hop: hop}
	for _, path := range hop.KnownHosts {
		if err := known.readKnownHosts(path); err != nil {
			return nil, err
		}
	}
	if hop.HostKey != "" {
		known.keys, known.authorities = nil, nil
		for line := range strings.Lines(hop.HostKey) {
			key, err := parseKey(line)
			if err != nil {
				return nil, api.Errorf(api.CodeInvalid, "the hostKey of %s is not a public key", hop).
					WithRemedy("Give the line in its /etc/ssh/ssh_host_ed25519_key.pub.")
			}
			known.keys = append(known.keys, entry{key, "the manifest", "correct its hostKey."})
		}
		return known, nil
	}
	if hop.Pinned == "" {
		return known, nil
	}
	forget := "drover host forget-key " + quoted(hop.KeyName)
	key, err := parseKey(hop.Pinned)
	if err != nil {
		return nil, api.Errorf(api.CodeFailed, "the key pinned for %s cannot be read", hop).WithRemedy("Forget it: %s", forget)
	}
	known.keys = append(known.keys, entry{key, "the pin from its first use", "forget the old key: " + forget})
	return known, nil
}

// Algorithms orders the kinds of key to ask for, so that a host with several shows one that is known.
func (k *Known) Algorithms() []string {
	var certified, known []string
	others := []string{ssh.KeyAlgoED25519}
	for _, algorithm := range ssh.SupportedAlgorithms().HostKeys {
		kind := algorithm
		if strings.HasPrefix(kind, "rsa-") {
			kind = ssh.KeyAlgoRSA
		}
		switch {
		case strings.Contains(algorithm, "-cert-"):
			certified = append(certified, algorithm)
		case slices.ContainsFunc(k.keys, func(e entry) bool { return e.key.Type() == kind }):
			known = append(known, algorithm)
		default:
			others = append(others, algorithm)
		}
	}
	if len(k.authorities) == 0 {
		certified = nil
	}
	return slices.Concat(known, certified, others)
}

// Verify accepts the key that the hop showed, or says why not.
func (k *Known) Verify(shown ssh.PublicKey) error {
	certificate, certified := shown.(*ssh.Certificate)
	involved := []ssh.PublicKey{shown}
	if certified {
		shown = certificate.Key
		involved = append(involved, shown, certificate.SignatureKey)
	}
	for _, key := range involved {
		if revoked, is := find(k.revoked, key); is {
			return api.Errorf(api.CodeFailed, "%s relies on the key %s, which %s revokes", k.hop, ssh.FingerprintSHA256(key), revoked.source).
				WithRemedy("Give the host a new key.")
		}
	}
	if _, is := find(k.keys, shown); is {
		return nil
	}
	if certified {
		if authority, is := find(k.authorities, certificate.SignatureKey); is {
			return k.verifyCertificate(certificate, authority)
		}
	}
	if len(k.keys) > 0 {
		return k.changed(shown)
	}
	return &UnknownError{hop: k.hop, Key: api.HostKey{
		Host:        k.hop.KeyName,
		Key:         strings.TrimSpace(string(ssh.MarshalAuthorizedKey(shown))),
		Fingerprint: ssh.FingerprintSHA256(shown),
	}}
}

func (k *Known) verifyCertificate(certificate *ssh.Certificate, authority entry) error {
	principal := k.hop.KeyName
	if name, _, err := net.SplitHostPort(principal); err == nil {
		principal = name
	}
	err := new(ssh.CertChecker).CheckCert(principal, certificate)
	if err == nil && certificate.CertType != ssh.HostCert {
		err = fmt.Errorf("it is of type %d, and not for a host", certificate.CertType)
	}
	if err != nil {
		return api.Errorf(api.CodeFailed, "the certificate of %s, from the authority in %s, is not valid: %v", k.hop, authority.source, err).
			WithRemedy("Sign the host's key again, for the name %s.", principal)
	}
	return nil
}

func (k *Known) changed(shown ssh.PublicKey) error {
	old := k.keys[max(0, slices.IndexFunc(k.keys, func(e entry) bool { return e.key.Type() == shown.Type() }))]
	return api.Errorf(api.CodeFailed, "the key of %s has changed: it shows %s, and %s has %s",
		k.hop, ssh.FingerprintSHA256(shown), old.source, ssh.FingerprintSHA256(old.key)).
		WithRemedy("Another machine may be answering in its place. If you know why it changed, %s", old.remedy)
}

func find(entries []entry, key ssh.PublicKey) (entry, bool) {
	for _, candidate := range entries {
		if bytes.Equal(candidate.key.Marshal(), key.Marshal()) {
			return candidate, true
		}
	}
	return entry{}, false
}
