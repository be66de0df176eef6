package ssh

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestAnUnknownKeyIsNeverTrustedSilently(t *testing.T) {
	r := newRig(t)
	shown := r.server.hostKeys[0].PublicKey()
	clear(r.pins)
	report := r.preflight(model.Demand{})
	want := api.HostKey{Host: r.server.keyName(), Key: keyText(shown), Fingerprint: ssh.FingerprintSHA256(shown)}
	if report.Unknown == nil || *report.Unknown != want || len(report.Problems) > 0 {
		t.Fatalf("the report is %+v", report)
	}
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeFailed, r.host.Address, want.Fingerprint)
	wantCount(t, "keys offered", int32(len(r.server.offered)), 0)

	r.pins[want.Host] = want.Key
	must(t, r.reach())
	clear(r.pins)
	wantError(t, r.reach(), api.CodeFailed, "is not known")
}

func TestAChangedKeyIsRefusedByName(t *testing.T) {
	r := newRig(t)
	_, old := newKey(t)
	both := []string{r.host.Address, ssh.FingerprintSHA256(old.PublicKey()), ssh.FingerprintSHA256(r.server.hostKeys[0].PublicKey())}

	r.host.HostKey = keyText(old.PublicKey())
	wantError(t, r.reach(), api.CodeFailed, append(both, "hostKey")...)

	r.host.HostKey, r.pins[r.server.keyName()] = "", keyText(old.PublicKey())
	wantError(t, r.reach(), api.CodeFailed, append(both, "drover host forget-key '"+r.server.keyName()+"'")...)

	clear(r.pins)
	path := r.write("known_hosts", "# old\n"+r.server.keyName()+" "+keyText(old.PublicKey())+"\n")
	wantError(t, r.reach(), api.CodeFailed, append(both, path+":2", "ssh-keygen")...)
	wantCount(t, "keys offered", int32(len(r.server.offered)), 0)
}

func TestKnownHosts(t *testing.T) {
	r := newRig(t)
	clear(r.pins)
	private, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	must(t, err)
	second, err := ssh.NewSignerFromKey(private)
	must(t, err)
	_, authority := newKey(t)
	certify := func(principal string) {
		certificate := &ssh.Certificate{Key: r.server.hostKeys[0].PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
		must(t, certificate.SignCert(rand.Reader, authority))
		certified, err := ssh.NewCertSigner(certificate, r.server.hostKeys[0])
		must(t, err)
		r.server.change(func() { r.server.hostKeys = []ssh.Signer{r.server.hostKeys[0], second, certified} })
	}
	name, key, ca := r.server.keyName(), " "+keyText(r.server.hostKeys[0].PublicKey()), " "+keyText(authority.PublicKey())
	for _, test := range []struct{ name, text, principal, refusal string }{
		{name: "among rubbish", text: "rubbish\n" + name + " ssh-rsa !!\nother," + name + key + " a long comment\r\n"},
		{name: "hashed", text: knownhosts.HashHostname(name) + key},
		{name: "pattern", text: "[127.0.0.?]:*" + key},
		{name: "only a second kind of key", text: name + " " + keyText(second.PublicKey())},
		{name: "authority", text: "@cert-authority *" + ca, principal: "127.0.0.1"},
		{name: "excluded", text: "*,!" + name + key, refusal: "not known"},
		{name: "another port", text: "127.0.0.1" + key, refusal: "not known"},
		{name: "revoked", text: name + key + "\n@revoked *" + key, refusal: "revokes"},
		{name: "revoked authority", text: "@cert-authority *" + ca + "\n@revoked *" + ca, principal: "127.0.0.1", refusal: "revokes"},
		{name: "another's certificate", text: "@cert-authority *" + ca, principal: "other", refusal: "not valid"},
	} {
		t.Run(test.name, func(t *testing.T) {
			certify(cmp.Or(test.principal, "unused"))
			r.config.KnownHosts = r.write(test.name, test.text)
			if err := r.reach(); test.refusal == "" {
				must(t, err)
			} else {
				wantError(t, err, api.CodeFailed, test.refusal)
			}
		})
	}
}

func TestEachBastionAndHostIsVerifiedUnderItsOwnName(t *testing.T) {
	r := newRig(t)
	outer, inner := r.pinnedServer(), r.pinnedServer()
	clear(r.pins)
	r.config.Bastion = "jump@" + outer.address + ", " + inner.address
	for _, next := range []*server{outer, inner, r.server} {
		unknown := r.preflight(model.Demand{}).Unknown
		if unknown == nil || unknown.Host != next.keyName() || unknown.Key != keyText(next.hostKeys[0].PublicKey()) {
			t.Fatalf("the unknown key is %+v, and should be that of %s", unknown, next.keyName())
		}
		r.pins[unknown.Host] = unknown.Key
	}
	r.connect(r.create(), 1)
	if want := "jump " + keyText(r.signer.PublicKey()); outer.offered[0] != want {
		t.Errorf("the bastion saw %q", outer.offered)
	}
	r.pins[inner.keyName()] = r.pins[outer.keyName()]
	wantError(t, r.reach(), api.CodeFailed, "the key of bastion "+inner.address+" has changed")
}
