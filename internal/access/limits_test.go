package access_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/server"
)

// stillHandler serves the site behind a gate whose clock moves only when told to.
func (s *site) stillHandler(given settings.Access, now *time.Time) func(token, path, address string) *httptest.ResponseRecorder {
	gate, err := access.New(access.Options{Store: s.Engine.Store(), Settings: given, Now: func() time.Time { return *now }})
	must(s.t, err)
	handler := server.Of(server.Parts{Service: s.Engine, Access: gate})
	return func(token, path, address string) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		request.RemoteAddr = net.JoinHostPort(address, "1")
		handler.ServeHTTP(answer, request)
		return answer
	}
}

func TestEachCallerHasARateOfItsOwn(t *testing.T) {
	s, now := newSite(t, settings.Access{}), time.Now()
	call := s.stillHandler(settings.Access{Rate: 2}, &now)
	busy, quiet := s.token("busy", api.RoleViewer, ""), s.token("quiet", api.RoleViewer, "")
	for _, c := range []struct {
		token, path, wait string
		status            int
	}{{"", "/v1/whoami", "5", 401}, {"", "/readyz", "1", 200}, {busy, "/v1/whoami", "1", 200}} {
		for i := range 10 {
			if got := call(c.token, c.path, "2001:db8::1"); got.Code != c.status {
				t.Fatalf("request %d of %+v: %d", i, c, got.Code)
			}
		}
		if got := call(c.token, c.path, "2001:db8::2"); got.Code != http.StatusTooManyRequests || got.Header().Get("Retry-After") != c.wait {
			t.Errorf("one too many of %+v: %d %v", c, got.Code, got.Header())
		}
	}
	if got := call(quiet, "/v1/whoami", "2001:db8::1").Code; got != http.StatusOK {
		t.Errorf("another token at that address got %d", got)
	}
	if got := call("", "/v1/whoami", "192.0.2.1").Code; got != http.StatusUnauthorized {
		t.Errorf("another address got %d", got)
	}
	if now = now.Add(time.Second); call(busy, "/v1/whoami", "2001:db8::1").Code != http.StatusOK {
		t.Error("waiting did not help")
	}
}

func TestEachCallerHasOnlySoManyStreams(t *testing.T) {
	const project, events = "/v1/projects/default", "/v1/projects/default/events/stream"
	s := newSite(t, settings.Access{Rate: 2})
	busy := s.token("busy", api.RoleOperator, "")
	var open []io.Closer
	for range 2 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+events, nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+busy)
		stream, err := http.DefaultClient.Do(request)
		must(t, err)
		defer stream.Body.Close()
		if open = append(open, stream.Body); stream.StatusCode != http.StatusOK {
			t.Fatal(stream.Status)
		}
	}
	for path, method := range map[string]string{
		events: http.MethodGet, project + "/clusters/a/nodes/b/logs": http.MethodGet, project + "/clusters/a/nodes/b/shell": http.MethodPost,
	} {
		if got := s.call(busy, method, path, nil); got.status != http.StatusTooManyRequests || !strings.Contains(got.body, "busy has 2 streams open") {
			t.Errorf("%s: %+v", path, got)
		}
	}
	must(t, errorOf(s.client(busy).Names(t.Context())))
	if got := s.call(s.token("quiet", api.RoleViewer, ""), http.MethodGet, events, nil); got.status != http.StatusOK {
		t.Errorf("another token got %+v", got)
	}
	must(t, open[0].Close())
	// The server notices a moment later, and the client tries again until it has.
	_, err := s.client(busy).WithRetries(api.Retries{For: time.Minute}).Logs(t.Context(), api.LogQuery{Cluster: "a", Node: "b"})
	refused(t, err, api.CodeNotFound)
}

func TestAFloodCannotFillTheAuditLog(t *testing.T) {
	s, now := newSite(t, settings.Access{}), time.Now()
	call := s.stillHandler(settings.Access{}, &now)
	for range 300 {
		call("drv_guess", "/v1/whoami", "192.0.2.1")
	}
	if page, err := s.root.Audit(t.Context(), api.AuditQuery{Limit: 1000}); err != nil || len(page.Entries) != 100+1 {
		t.Errorf("it has %d entries; %v", len(page.Entries), err)
	}
}

func TestBodiesAreLimited(t *testing.T) {
	s := newSite(t, settings.Access{BodyMiB: 1, UploadMiB: 2})
	handler, token := server.Of(s.Parts), s.token("admin", api.RoleAdmin, "")
	post := func(token, path string, length int64, body io.Reader) int {
		request, answer := httptest.NewRequest(http.MethodPost, "/v1/projects/default"+path, body), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		request.ContentLength = length
		handler.ServeHTTP(answer, request)
		return answer.Code
	}
	unread, spaces := iotest.ErrReader(io.ErrClosedPipe), strings.Repeat(" ", 1<<20)
	for name, got := range map[string][2]int{
		"with no token":       {post("", "/plans", 1<<30, unread), 401},
		"declared":            {post(token, "/plans", 1<<20+1, unread), 413},
		"not declared":        {post(token, "/plans", -1, strings.NewReader(spaces+"{}")), 413},
		"within":              {post(token, "/plans", -1, strings.NewReader(spaces[9:]+"{}")), 422},
		"an upload, declared": {post(token, "/artifacts/import", 2<<20+1, unread), 413},
		"an upload, within":   {post(token, "/artifacts/import", 2<<20, strings.NewReader(spaces+spaces)), 422},
	} {
		if got[0] != got[1] {
			t.Errorf("%s: %d, want %d", name, got[0], got[1])
		}
	}
}

// writeCertificate makes one for 127.0.0.1, and returns a client's settings that trust it alone.
func writeCertificate(t *testing.T, files settings.Access) *tls.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	text, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	must(t, os.WriteFile(files.Certificate, text, 0o600))
	must(t, os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots}
}

func TestTLSFollowsItsFiles(t *testing.T) {
	files := settings.Access{Certificate: filepath.Join(t.TempDir(), "tls.crt"), Key: filepath.Join(t.TempDir(), "tls.key")}
	first := writeCertificate(t, files)
	s := newSite(t, files)
	token := s.token("v", api.RoleViewer, "")
	call := func(trusting *tls.Config) error {
		transport := &http.Transport{TLSClientConfig: trusting, ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		return errorOf(api.NewClient(s.URL, &http.Client{Transport: transport}).WithToken(token).Whoami(t.Context()))
	}
	must(t, call(first))
	must(t, os.WriteFile(files.Key, []byte("half written"), 0o600))
	must(t, call(first))
	must(t, call(writeCertificate(t, files)))
	if call(first) == nil {
		t.Error("the old certificate is still served")
	}
}

func TestOnlyLoopbackGoesWithoutTLS(t *testing.T) {
	listen := func(address string, files settings.Access) error {
		listener, _, err := access.Listen(address, files, slog.New(slog.DiscardHandler))
		if err == nil {
			listener.Close()
		}
		return err
	}
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		refused(t, listen(address, settings.Access{}), api.CodeInvalid, "not a loopback address", "--tls-cert")
	}
	must(t, listen("localhost:0", settings.Access{}))
	refused(t, listen("127.0.0.1:0", settings.Access{Key: "key"}), api.CodeInvalid, "go together")
	missing := filepath.Join(t.TempDir(), "missing")
	refused(t, listen("127.0.0.1:0", settings.Access{Certificate: missing, Key: missing}), api.CodeInvalid, missing)
}
