package access

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
)

const (
	providerPatience = 5 * time.Second
	// keysLife is how long a key that the provider has withdrawn may still be trusted.
	keysLife = 5 * time.Minute
)

// A provider is an OIDC issuer. It is first asked when one of its tokens comes.
type provider struct {
	settings.OIDC
	mappings []mapping
	now      func() time.Time
	client   *http.Client

	discovery singleflight.Group
	mu        sync.Mutex
	verifier  *oidc.IDTokenVerifier
	fetched   time.Time
}

// newProvider returns nil if there is none.
func newProvider(given settings.OIDC, now func() time.Time) (*provider, error) {
	if given.Issuer == "" && given.Audience == "" && len(given.Roles) == 0 {
		return nil, nil
	}
	if given.Issuer == "" || given.Audience == "" || len(given.Roles) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "OIDC needs all of --oidc-issuer, --oidc-audience and --oidc-role")
	}
	if !isPrivateChannel(given.Issuer) {
		return nil, api.Errorf(api.CodeInvalid, "--oidc-issuer must be an https URL, unless it is on loopback")
	}
	p := &provider{OIDC: given, now: now, client: &http.Client{Timeout: 2 * providerPatience, Transport: &patientTransport{
		pace: rate.NewLimiter(1, 10), kept: map[string][]byte{},
	}}}
	for _, text := range given.Roles {
		parsed, err := parseMapping(text)
		if err != nil {
			return nil, err
		}
		p.mappings = append(p.mappings, parsed)
	}
	return p, nil
}

func isPrivateChannel(text string) bool {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return false
	}
	ip, _ := netip.ParseAddr(address.Hostname())
	return address.Scheme == "https" || address.Scheme == "http" && (ip.IsLoopback() || address.Hostname() == "localhost")
}

// claims reports whether a credential says that it is the provider's, which proves nothing.
func (p *provider) claims(credential string) bool {
	parts := strings.Split(credential, ".")
	if len(parts) != 3 {
		return false
	}
	var payload struct {
		Issuer string `json:"iss"`
	}
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	return err == nil && json.Unmarshal(data, &payload) == nil && payload.Issuer == p.Issuer
}

func (p *provider) identify(ctx context.Context, credential string) (api.Identity, error) {
	verifier, err := p.current()
	if err != nil {
		return api.Identity{}, p.down(err)
	}
	token, err := verifier.Verify(ctx, credential)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return api.Identity{}, api.Errorf(api.CodeUnauthenticated, "the ID token has expired").WithRemedy("Log in to %s again.", p.Issuer)
	}
	// The library gives this failure no type.
	if err != nil && strings.Contains(err.Error(), "fetching keys") {
		return api.Identity{}, p.down(err)
	}
	var all claims
	if err != nil || token.Subject == "" || token.Claims(&all) != nil {
		return api.Identity{}, api.Errorf(api.CodeUnauthenticated, "the ID token is not one that %s signed for this server", p.Issuer).
			WithRemedy("Ask for one with the audience %s.", p.Audience)
	}
	return all.identity(token.Subject, token.Expiry, p.mappings), nil
}

func (p *provider) down(cause error) error {
	return api.Errorf(api.CodeUnavailable, "the ID token cannot be checked: %v", cause).
		WithRemedy("Try again when %s answers, or use one of Drover's own tokens.", p.Issuer)
}

// current returns a verifier. An old one serves while its successor is being made.
func (p *provider) current() (*oidc.IDTokenVerifier, error) {
	p.mu.Lock()
	verifier, fresh := p.verifier, p.now().Sub(p.fetched) < keysLife
	p.mu.Unlock()
	if verifier != nil && fresh {
		return verifier, nil
	}
	discovered := p.discovery.DoChan("", func() (any, error) { return nil, p.discover() })
	if verifier != nil {
		return verifier, nil
	}
	err := (<-discovered).Err
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.verifier, err
}

func (p *provider) discover() error {
	found, err := oidc.NewProvider(oidc.ClientContext(context.Background(), p.client), p.Issuer)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.verifier, p.fetched = found.Verifier(&oidc.Config{ClientID: p.Audience, Now: p.now}), p.now()
	return nil
}

// A patientTransport repeats the provider's last good answer while that is down, or when forged
// tokens would have it asked too often.
type patientTransport struct {
	pace *rate.Limiter
	mu   sync.Mutex
	// kept is by URL.
	kept map[string][]byte
}

func (t *patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := t.fetch(request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.kept[request.URL.String()] = body
	} else if body = t.kept[request.URL.String()]; body == nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK, Request: request, Body: io.NopCloser(bytes.NewReader(body)),
		Header: http.Header{"Content-Type": {"application/json"}},
	}, nil
}

func (t *patientTransport) fetch(request *http.Request) ([]byte, error) {
	if !t.pace.Allow() {
		return nil, errors.New("it was asked a moment ago")
	}
	client := http.Client{Timeout: providerPatience}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The outer client adds the URL again.
	}
	defer response.Body.Close()
	if !isPrivateChannel(response.Request.URL.String()) {
		return nil, errors.New("it answered without TLS")
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err == nil && (response.StatusCode != http.StatusOK || !json.Valid(body)) {
		err = errors.New("it answered " + response.Status + ", and not with its settings or keys")
	}
	return body, err
}
