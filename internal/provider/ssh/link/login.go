package link

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// A keyring unlocks each configured key once, since that is slow by design.
type keyring struct {
	mu       sync.Mutex
	unlocked map[[sha256.Size]byte]ssh.Signer
}

func (k *keyring) unlock(key, passphrase []byte) (ssh.Signer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id := sha256.Sum256(slices.Concat(key, []byte{0}, passphrase))
	if signer, ok := k.unlocked[id]; ok {
		return signer, nil
	}
	// A key that came through an editor or a variable may have other line ends.
	key = append(bytes.TrimSpace(bytes.ReplaceAll(key, []byte("\r"), nil)), '\n')
	signer, err := ssh.ParsePrivateKey(key)
	_, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case locked && len(passphrase) == 0:
		return nil, api.Errorf(api.CodeInvalid, "the provider's key is locked by a passphrase").
			WithRemedy("Set the provider's passphrase, or leave out its key and add that to your ssh-agent.")
	case locked:
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(key, bytes.TrimRight(passphrase, "\r\n")); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "the provider's passphrase does not unlock its key").WithRemedy("Correct the passphrase.")
		}
	case err != nil:
		return nil, api.Errorf(api.CodeInvalid, "the provider's key is not a private key that Drover can use").
			WithRemedy("Name the private half, in OpenSSH or PEM form, and not the .pub file. Use a hardware key through your ssh-agent.")
	}
	if k.unlocked == nil {
		k.unlocked = map[[sha256.Size]byte]ssh.Signer{}
	}
	k.unlocked[id] = signer
	return signer, nil
}

// An identity is a key to offer, and what to call it.
type identity struct {
	name   string
	signer ssh.Signer
}

// A login offers keys one at a time. It looks for the user's own only if the configured one fails.
type login struct {
	ctx      context.Context
	hop      route.Hop
	waiting  []identity
	gathered bool
	begun    bool
	offered  []identity
	// passedOver says which keys could not be offered, and why.
	passedOver []string
}

// next is an ssh.ClientAuthCallback.
func (l *login) next(server *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.begun = true
	if !slices.Contains(server.AllowedMethods, "publickey") {
		return nil, api.Errorf(api.CodeFailed, "%s asks %s to log in by %s, and Drover has only keys", l.hop, l.hop.User, strings.Join(server.AllowedMethods, " or ")).
			WithRemedy("Let that user log in with a public key alone.")
	}
	if len(l.waiting) == 0 && !l.gathered {
		l.gathered = true
		l.gather()
	}
	if len(l.waiting) == 0 {
		return nil, l.refused("")
	}
	next := l.waiting[0]
	l.waiting, l.offered = l.waiting[1:], append(l.offered, next)
	return ssh.PublicKeys(next.signer), nil
}

// gather puts the keys named for this host first, because sshd allows only a few tries.
func (l *login) gather() {
	held := l.agentKeys()
	for _, path := range l.hop.Identities {
		l.addFile(path, held, true)
	}
	if !l.hop.IdentitiesOnly {
		for _, signer := range held {
			l.add("ssh-agent's "+ssh.FingerprintSHA256(signer.PublicKey()), signer, l.hop.Certificates)
		}
	}
	for _, path := range l.hop.Defaults {
		l.addFile(path, held, false)
	}
}

func (l *login) agentKeys() []ssh.Signer {
	if l.hop.AgentSocket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(l.ctx, "unix", l.hop.AgentSocket)
	var signers []ssh.Signer
	if err == nil {
		context.AfterFunc(l.ctx, func() { conn.Close() })
		signers, err = agent.NewClient(conn).Signers()
	}
	if err != nil {
		l.passedOver = append(l.passedOver, fmt.Sprintf("ssh-agent does not answer (%v)", err))
	}
	return signers
}

// addFile uses the agent's copy of a key that is locked, or of which the file is the public half.
func (l *login) addFile(path string, held []ssh.Signer, named bool) {
	text, err := os.ReadFile(path)
	if !named && errors.Is(err, fs.ErrNotExist) {
		return
	}
	var signer ssh.Signer
	if err == nil {
		signer, err = ssh.ParsePrivateKey(text)
	}
	if err != nil {
		public := []ssh.PublicKey{readPublic(path), readPublic(path + ".pub")}
		if locked, is := errors.AsType[*ssh.PassphraseMissingError](err); is {
			public, err = append(public, locked.PublicKey), errors.New("it has a passphrase, and is not in ssh-agent")
		}
		found := slices.IndexFunc(held, func(candidate ssh.Signer) bool {
			return slices.ContainsFunc(public, func(key ssh.PublicKey) bool { return sameKey(key, candidate.PublicKey()) })
		})
		if found < 0 {
			l.passedOver = append(l.passedOver, fmt.Sprintf("%s cannot be used (%v)", path, err))
			return
		}
		signer = held[found]
	}
	l.add(path, signer, append([]string{path + "-cert.pub"}, l.hop.Certificates...))
}

// add queues a key, after any of these certificates that are for it.
func (l *login) add(name string, signer ssh.Signer, certificates []string) {
	for _, path := range certificates {
		if certificate, is := readPublic(path).(*ssh.Certificate); is {
			if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
				l.add(path, certified, nil)
			}
		}
	}
	same := func(other identity) bool { return sameKey(other.signer.PublicKey(), signer.PublicKey()) }
	if !slices.ContainsFunc(l.offered, same) && !slices.ContainsFunc(l.waiting, same) {
		l.waiting = append(l.waiting, identity{name, signer})
	}
}

func (l *login) refused(how string) *api.Error {
	var names []string
	for _, offered := range l.offered {
		names = append(names, offered.name)
	}
	causes := []string{"it refused " + strings.Join(names, ", ") + how}
	if len(names) == 0 {
		causes[0] = "there is no key to offer"
	}
	return api.Errorf(api.CodeFailed, "cannot log in to %s as %s: %s", l.hop, l.hop.User, strings.Join(append(causes, l.passedOver...), "; ")).
		WithRemedy("Set the provider's user and key, or add your public key to that user's authorized_keys.")
}

func readPublic(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path) // Most keys have no such file.
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

func sameKey(a, b ssh.PublicKey) bool { return a != nil && bytes.Equal(a.Marshal(), b.Marshal()) }
