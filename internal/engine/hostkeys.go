package engine

import (
	"context"
	"net"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
)

// A Ledger tells providers what a home knows. They are made before the engine, so it is too, and
// answers once an engine has been opened with it.
type Ledger struct{ store *store.Store }

var _ provider.HostKeys = (*Ledger)(nil)

// Installation returns the home's ID, and creates nothing.
func (l *Ledger) Installation(ctx context.Context) (string, error) { return l.store.Installation(ctx) }

// Pinned implements provider.HostKeys. A key that a request accepts counts for that request alone,
// until it is stored.
func (l *Ledger) Pinned(ctx context.Context, host string) (string, error) {
	pinned, err := l.store.HostKey(ctx, host)
	if err != nil || pinned.Key != "" {
		return pinned.Key, err
	}
	for _, key := range acceptedKeys(ctx) {
		if key.Host == host {
			return key.Key, nil
		}
	}
	return "", nil
}

type acceptedKeysKey struct{}

func acceptedKeys(ctx context.Context) []api.HostKey {
	keys, _ := ctx.Value(acceptedKeysKey{}).([]api.HostKey)
	return keys
}

// accepting checks the keys that a request accepts, and returns a context that trusts them.
func (e *Engine) accepting(ctx context.Context, offered []api.HostKey) (context.Context, error) {
	var keys []api.HostKey
	byHost := map[string]api.HostKey{}
	for _, offer := range offered {
		parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(offer.Key))
		if err != nil || offer.Host == "" || strings.ContainsFunc(offer.Host, func(r rune) bool { return r == ' ' || r == '\'' || !unicode.IsPrint(r) }) {
			return nil, api.Errorf(api.CodeInvalid, "an accepted host key needs its host's name, and the key as in authorized_keys")
		}
		key := api.HostKey{Host: offer.Host, Key: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(parsed))), Fingerprint: ssh.FingerprintSHA256(parsed)}
		if other, seen := byHost[key.Host]; seen && other != key {
			return nil, api.Errorf(api.CodeInvalid, "two keys were accepted for %s, %s and %s", key.Host, other.Fingerprint, key.Fingerprint).
				WithRemedy("If they are two hosts, give each its own hostKey in the manifest.")
		}
		if err := e.store.CheckHostKey(ctx, key); err != nil {
			return nil, err
		}
		byHost[key.Host], keys = key, append(keys, key)
	}
	return context.WithValue(ctx, acceptedKeysKey{}, keys), nil
}

func pinAccepted(ctx context.Context, tx *store.Tx) error {
	for _, key := range acceptedKeys(ctx) {
		if err := tx.PinHostKey(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(path string, key *api.HostKey) api.Problem {
	kind, _, _ := strings.Cut(key.Key, " ")
	return api.Problem{Path: path, HostKey: key, Message: "the key of " + key.Host + " is not known yet: " + kind + " " + key.Fingerprint}
}

func keysNeedConsent(problems []api.Problem) *api.Error {
	return &api.Error{
		Code: api.CodeConsent, Problems: problems,
		Message: "Nothing was changed: a host's key has not been accepted, and --yes never covers one.",
		Remedy: "Compare each with what its host prints for: cat /etc/ssh/*.pub | ssh-keygen -lf -\n" +
			"To go on, add: --accept-host-keys",
	}
}

// ForgetHostKey implements api.HostService.
func (e *Engine) ForgetHostKey(ctx context.Context, address string) (api.HostKey, error) {
	keys, err := e.store.HostKeys(ctx)
	if err != nil {
		return api.HostKey{}, err
	}
	at := slices.IndexFunc(keys, func(key api.HostKey) bool { return pinID(key.Host) == pinID(address) })
	if at < 0 {
		var hosts []string
		for _, key := range keys {
			hosts = append(hosts, pinID(key.Host))
		}
		return api.HostKey{}, api.Errorf(api.CodeNotFound, "no key is pinned for %q; %s", address, model.Suggest(address, hosts)).
			WithRemedy("An alias's key is pinned under its host's name. To forget one that is in known_hosts: ssh-keygen -R ADDRESS")
	}
	return keys[at], e.store.Update(ctx, func(tx *store.Tx) error { return tx.ForgetHostKey(ctx, keys[at].Host) })
}

// pinID spells the [HOST]:PORT of known_hosts and the HOST:PORT of a manifest alike.
func pinID(address string) string {
	if name, port, err := net.SplitHostPort(address); err == nil {
		address = net.JoinHostPort(name, port)
	}
	return api.HostID(address)
}
