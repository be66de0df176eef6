package hetzner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
)

func TestTokens(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	use := func(token string) { r.account.Config.Token = &api.Secret{Value: []byte(token)} }
	for _, token := range []string{"", "\n", "two words", "a\x00b"} {
		use(token)
		wantError(t, r.ensureGrounds(), api.CodeInvalid, "the token is empty, or")
	}
	if r.fake.Requests("") > 0 {
		t.Error("what is no token was sent")
	}
	use("revoked-token")
	wantError(t, r.ensureGrounds(), api.CodeInvalid, "the token was refused", "Read & Write")
	use(fakehetzner.ReadOnlyToken)
	_, err := r.Check(r.ctx, r.account, "", model.Shape{})
	must(t, err)
	wantError(t, r.ensureGrounds(), api.CodeInvalid, "token_readonly", "Read & Write")
	use(fakehetzner.Token + "\r\n")
	must(t, r.ensureGrounds())
}

func TestOddRepliesAreClearAndShowNoSecret(t *testing.T) {
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	refusal := func(message string) string { return fmt.Sprintf(`{"error": {"code": "odd", "message": %q}}`, message) }
	for _, test := range []struct {
		status int
		body   string
		code   api.Code
		want   string
	}{
		{http.StatusBadRequest, refusal("bad header Bearer " + fakehetzner.Token), api.CodeFailed, "Bearer [token]"},
		{http.StatusBadRequest, refusal("bad body #cloud-config\n# secret"), api.CodeFailed, "bad body [user data]"},
		{http.StatusBadRequest, refusal(strings.Repeat("é", 5000)), api.CodeFailed, "é..."},
		{http.StatusOK, "<html>", api.CodeFailed, "usually ends in /v1"},
		{http.StatusNotFound, "no such page", api.CodeFailed, "usually ends in /v1"},
		{http.StatusUnauthorized, "", api.CodeInvalid, "the token was refused"},
		{http.StatusTemporaryRedirect, "", api.CodeFailed, "redirects"},
		{http.StatusServiceUnavailable, "", api.CodeUnavailable, "503"},
	} {
		r := rigBehind(t, fakehetzner.Settings{}, func(http.Handler) http.Handler {
			return http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
				if strings.HasPrefix(test.body, "{") {
					out.Header().Set("Content-Type", "application/json")
				}
				out.Header().Set("Location", elsewhere.URL)
				out.WriteHeader(test.status)
				fmt.Fprint(out, test.body)
			})
		})
		_, err := r.Check(r.ctx, r.account, "", model.Shape{})
		wantError(t, err, test.code, test.want)
		if text := err.Error(); strings.Contains(text, fakehetzner.Token) || strings.Contains(text, "secret") || followed.Load() {
			t.Errorf("a secret got out: %s", text)
		}
	}
}

func TestAnExhaustedLimitSlowsRequestsDown(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{Hourly: 100 * 3600})
	must(t, r.ensureGrounds())
	r.fake.Exhaust()
	for number := 1; number <= 5; number++ {
		must(t, r.ensure(r.order(number)))
	}
	if got := r.fake.Refusals("rate_limit_exceeded"); got > 1 {
		t.Errorf("%d requests were refused, want at most the one that found the limit used up", got)
	}
}

// A plain mock ignores filters, has only some routes, and throttles and fails with no body or headers.
func TestAPlainMockIsEnough(t *testing.T) {
	var requests atomic.Int64
	r := rigBehind(t, fakehetzner.Settings{}, func(fake http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			if !strings.HasPrefix(request.UserAgent(), "drover") {
				fake.ServeHTTP(out, request)
				return
			}
			request.URL.RawQuery = ""
			switch path, number := request.URL.Path, requests.Add(1); {
			case number%7 == 0:
				out.WriteHeader(http.StatusTooManyRequests)
			case number%11 == 0:
				out.WriteHeader(http.StatusBadGateway)
			case path == "/v1/actions", path == "/v1/locations", path == "/v1/images", strings.HasSuffix(path, "/shutdown"):
				http.NotFound(out, request)
			default:
				fake.ServeHTTP(out, request)
			}
		})
	})
	r.strangersServer("stranger")
	order, other := r.withDisk(), r.order(2)
	r.raise(order)
	r.raise(other)
	order.Shape.Type = "cx33"
	must(t, r.reshape(order))
	must(t, r.Delete(r.ctx, r.account, order.Ref))
	r.wantMachines(2, 0)
	must(t, r.Delete(r.ctx, r.account, other.Ref))
	must(t, r.deleteGrounds())
	r.wantCount(map[string]int{api.ItemMachine: 1})
}
