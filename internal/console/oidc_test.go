package console_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/daemon/settings"
)

// An issuer signs in whoever comes, and holds its client to PKCE. Its tokens are soon due for renewal.
type issuer struct {
	url string
	key *rsa.PrivateKey

	mu           sync.Mutex
	asked        url.Values
	group, nonce string
	refresh      string
}

func newIssuer(t *testing.T) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	i, mux := &issuer{key: key, group: "team"}, http.NewServeMux()
	keys := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.RS256}}}
	mux.Handle("/", keys)
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		i.set(func() { i.asked = r.URL.Query() })
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=code&state="+r.FormValue("state"), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) { i.set(func() { i.grant(w, r) }) })
	listening := httptest.NewServer(mux)
	t.Cleanup(listening.Close)
	i.url = listening.URL
	keys.SetIssuer(i.url)
	return i
}

func (i *issuer) set(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

func (i *issuer) grant(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := r.BasicAuth()
	byCode := r.FormValue("code") == "code" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == i.asked.Get("code_challenge")
	w.Header().Set("Content-Type", "application/json")
	if secret != "secret" || !byCode && r.FormValue("refresh_token") != i.refresh {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	i.refresh = rand.Text()
	claims := fmt.Sprintf(`{"iss": %q, "aud": "drover", "sub": "u1", "groups": [%q], "nonce": %q, "exp": %d}`,
		i.url, i.group, i.asked.Get("nonce")+i.nonce, time.Now().Add(20*time.Second).Unix())
	_ = json.NewEncoder(w).Encode(map[string]string{
		"access_token": "unused", "token_type": "Bearer", "refresh_token": i.refresh, "id_token": oidctest.SignIDToken(i.key, "key", oidc.RS256, claims),
	})
}

func TestOIDCSignsInByCodeAndRenews(t *testing.T) {
	i := newIssuer(t)
	s := newSite(t, 0, func(o *daemon.Options) {
		o.Settings.Access.OIDC = settings.OIDC{Issuer: i.url, Audience: "drover", ClientSecret: "secret", Roles: []string{"operator:groups=team", "viewer:groups=guests"}}
	})
	signIn := func() page {
		v := newVisitor(t, s.URL)
		return v.get(v.get("/rollouts").find(`href="(/login/oidc[^"]*)"`))
	}
	v := signIn().says("oidc:u1 operator", "No rollouts yet").visitor
	i.set(func() { i.group = "guests" })
	v.get("/").says("oidc:u1 viewer")

	var state string
	i.set(func() { i.group, state = "nobody", i.asked.Get("state") })
	newVisitor(t, s.URL).get("/login/callback?code=code&state=" + state).is(http.StatusUnauthorized).says("not begun in this browser")
	signIn().is(http.StatusForbidden).says("has no role")
	i.set(func() { i.group, i.nonce = "team", "another" })
	signIn().is(http.StatusUnauthorized).says("made for another sign-in")
}
