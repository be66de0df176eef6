package access_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/daemon/settings"
)

// An issuer is an OIDC provider on loopback.
type issuer struct {
	t       *testing.T
	url     string
	key     *rsa.PrivateKey
	keyID   string
	serving atomic.Pointer[oidctest.Server]
	down    atomic.Bool
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{t: t}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			i.serving.Load().ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listening.Close)
	i.url = listening.URL
	i.rotate()
	return i
}

func (i *issuer) rotate() {
	var err error
	i.key, err = rsa.GenerateKey(rand.Reader, 1024)
	must(i.t, err)
	i.keyID = rand.Text()
	serving := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.key.Public(), KeyID: i.keyID, Algorithm: oidc.RS256}}}
	serving.SetIssuer(i.url)
	i.serving.Store(serving)
}

// sign returns a good token, but for the claims that are given as JSON members.
func (i *issuer) sign(members string) string {
	claims := map[string]any{"iss": i.url, "aud": "drover", "sub": "u1", "exp": time.Now().Add(time.Hour).Unix()}
	must(i.t, json.Unmarshal([]byte("{"+members+"}"), &claims))
	text, _ := json.Marshal(claims)
	return oidctest.SignIDToken(i.key, i.keyID, oidc.RS256, string(text))
}

func (i *issuer) settings() settings.Access {
	return settings.Access{OIDC: settings.OIDC{Issuer: i.url, Audience: "drover", Roles: []string{
		"operator@default:groups=team:a=b", "viewer@default:groups=all", "viewer:realm.roles=auditor", "admin:email=alice@example.com",
	}}}
}

func TestClaimsGiveRoles(t *testing.T) {
	i := newIssuer(t)
	s := newSite(t, i.settings())
	for members, want := range map[string]string{
		`"groups": ["team:a=b", "all"]`:                        "oidc:u1  map[default:operator]",
		`"groups": "all"`:                                      "oidc:u1  map[default:viewer]",
		`"realm": {"roles": ["auditor"]}`:                      "oidc:u1 viewer map[]",
		`"groups": {"all": true}`:                              "oidc:u1  map[]",
		`"email": "alice@example.com"`:                         "oidc:u1  map[]",
		`"email": "alice@example.com", "email_verified": true`: "oidc:alice@example.com admin map[]",
	} {
		identity, err := s.client(i.sign(members)).Whoami(t.Context())
		if got := fmt.Sprintf("%s %s %v", identity.Name, identity.Role, identity.Projects); err != nil || got != want {
			t.Errorf("%s gave %q, %v", members, got, err)
		}
	}
	must(t, errorOf(s.client(i.sign(`"groups": "all"`)).Names(t.Context())))
	refused(t, errorOf(s.client(i.sign(``)).Names(t.Context())), api.CodeForbidden, "has no role")
	if got := s.call(i.sign(``), http.MethodGet, "/metrics", nil); got.status != http.StatusForbidden {
		t.Errorf("metrics with no role: %d", got.status)
	}
}

func TestOnlyTheIssuersOwnTokensForThisServerPass(t *testing.T) {
	i, forger := newIssuer(t), newIssuer(t)
	s := newSite(t, i.settings())
	forger.url, forger.keyID = i.url, i.keyID
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(i.sign(``), ".")[1] + "."
	for _, token := range []string{i.sign(`"aud": "another"`), i.sign(`"iss": "http://127.0.0.1:1"`), i.sign(`"exp": 1`), i.sign(`"sub": ""`), forger.sign(``), unsigned} {
		refused(t, errorOf(s.client(token).Whoami(t.Context())), api.CodeUnauthenticated)
	}
}

func TestAnIssuerThatIsDownStopsNothingElse(t *testing.T) {
	i := newIssuer(t)
	i.down.Store(true)
	s := newSite(t, i.settings())
	whoami := func(token string) error { return errorOf(s.client(token).Whoami(t.Context())) }
	old := i.sign(``)
	must(t, errorOf(s.root.Whoami(t.Context())))
	refused(t, whoami(old), api.CodeUnavailable, "502")
	i.down.Store(false)
	must(t, whoami(old))
	i.down.Store(true)
	must(t, whoami(old))
	i.down.Store(false)
	i.rotate()
	must(t, whoami(i.sign(``)))
	refused(t, whoami(old), api.CodeUnauthenticated)
}

func TestBadSettingsStopAServer(t *testing.T) {
	good := settings.OIDC{Issuer: "https://id.example.com", Audience: "drover", Roles: []string{"admin:sub=1"}}
	with := func(change func(*settings.OIDC)) settings.Access {
		changed := good
		change(&changed)
		return settings.Access{OIDC: changed}
	}
	for flag, given := range map[string]settings.Access{
		"--oidc-audience": with(func(o *settings.OIDC) { o.Audience = "" }),
		"--oidc-issuer":   with(func(o *settings.OIDC) { o.Issuer = "http://id.example.com" }),
		"--oidc-role":     with(func(o *settings.OIDC) { o.Roles = []string{"admin@:groups=x"} }),
		"--audit-age":     {AuditAge: "long"},
		"--max-body":      {BodyMiB: 1 << 20},
	} {
		refused(t, errorOf(access.New(access.Options{Settings: given})), api.CodeInvalid, flag)
	}
}
