package app_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/drover/drover/internal/model"
)

// detour sends every connection to one test server.
type detour struct{ *httptest.Server }

func (d detour) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", d.Listener.Addr().String())
}

func (d detour) TLS(context.Context, *model.View) (*tls.Config, error) {
	return d.Client().Transport.(*http.Transport).TLSClientConfig, nil
}

func TestProbesJudgeHealth(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/no" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "version 1.2.3")
	}))
	defer server.Close()
	const yes, no = "{tls: true, http: /yes}", "{tls: true, http: /no}"
	for _, c := range []struct {
		probes string
		health model.Health
		detail string
	}{
		{"ready: " + yes + ", health: " + yes, model.Healthy, ""},
		{"ready: " + no + ", health: " + yes, model.Recovering, "503"},
		{"ready: " + yes + ", health: " + no, model.Unhealthy, "health probe"},
		{"ready: " + no, model.Unhealthy, "503"},
		{`ready: {tls: true, send: "GET /yes HTTP/1.0\r\n\r\n", expect: "200 OK"}`, model.Healthy, ""},
		{`ready: {tls: true, send: "GET /no HTTP/1.0\r\n\r\n", expect: "200 OK"}`, model.Unhealthy, "expects 200 OK"},
		{`ready: {expect: greeting, timeout: 50ms}`, model.HealthUnknown, "no answer"},
	} {
		r := newRig(t, inline(`roles: {server: {run: [demo], tls: true, ports: {web: 443}, probes: {version: {tls: true, http: /, expect: ' (\S+)'}, `+c.probes+"}}}"), 1)
		if err := r.Open(detour{server}).Observe(t.Context(), &r.view); err != nil {
			t.Fatal(err)
		}
		if got := r.view.Facts.Members["main-1/server"]; got.Health != c.health || !strings.Contains(got.Detail, c.detail) || got.Version != "1.2.3" {
			t.Errorf("%s: got %q (%s) at version %q", c.probes, got.Health, got.Detail, got.Version)
		}
	}
}
