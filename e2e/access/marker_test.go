//go:build e2e

package access_test

import (
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// spellings are the ways in which a secret could be written down.
func spellings(secret string) []string {
	return append(harness.InBase64(secret), secret, hex.EncodeToString([]byte(secret)))
}

func fetch(t *testing.T, server *harness.Server, path string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
	harness.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+server.Token)
	response, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

func TestShortAMarkerSecretShowsNowhereOnSQLite(t *testing.T) {
	h := harness.New(t)
	hideMarkers(t, h, nil, func() string {
		files, _ := filepath.Glob(filepath.Join(h.Dir, "*.db*"))
		var all []byte
		for _, file := range files {
			all = append(all, h.Read(file)...)
		}
		return string(all)
	})
}

func TestAMarkerSecretShowsNowhereOnPostgreSQL(t *testing.T) {
	database := testenv.Postgres(t) // It must outlast the home.
	h := harness.New(t)
	h.Setenv("DROVER_DATABASE", database)
	hideMarkers(t, h, []string{testenv.PostgresPassword}, func() string {
		dump, err := exec.Command(testenv.PostgresProgram("pg_dump"), database).Output()
		harness.Must(t, err)
		return string(dump)
	})
}

// hideMarkers takes a cluster with secrets through a server, with failures and refusals on the
// way, and then looks for them, and for the tokens, wherever anything was written.
func hideMarkers(t *testing.T, h *harness.Home, markers []string, dump func() string) {
	const bucketKey = "MARKER-of-the-bucket-7f3a9c"
	c, authority := etcd(h), harness.NewAuthority(t, "own")
	commandLines := h.SampleCommandLines()
	server := h.StartServer("--log-level", "debug")
	operator := token(h, "deploy", "--role", "operator")
	private, _ := pem.Decode(authority.KeyPEM)
	// The key's first bytes are the same in every key, and its last are its public half.
	markers = append(markers, bucketKey, server.Token, operator, string(private.Bytes[36:68]), strings.Split(string(authority.KeyPEM), "\n")[2])

	// Only the client has the variables.
	h.Setenv("CA_KEY", string(authority.KeyPEM))
	h.Setenv("BUCKET_KEY", bucketKey)
	c.Spec.TLS = &api.TLS{CA: &api.CA{Cert: &api.Secret{File: h.Write("ca.crt", authority.CertPEM)}, Key: &api.Secret{Env: "CA_KEY"}}}
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer bucket.Close()
	c.Spec.Backups = &api.Backups{S3: &api.S3{
		Endpoint: bucket.URL, Bucket: "backups", Region: "here", AccessKey: &api.Secret{File: h.Write("id", []byte("id"))}, SecretKey: &api.Secret{Env: "BUCKET_KEY"},
	}}
	c.Set("log-level", "debug")
	h.Setenv("DROVER_TOKEN", operator)
	h.Try(c.Applying()...).Complains(harness.Failed, "only an admin")
	server.Use()
	h.Run("plan", "-f", c.File(), "--out", "saved.plan")
	h.Run("apply", "--plan", "saved.plan", "--yes")
	h.Try("backup", "create", c.Name).Exits(harness.Failed)
	c.Spec.TLS.CA.Cert = &api.Secret{Env: "BUCKET_KEY"}
	h.Try(c.Applying()...).Complains(harness.BadInput, "tls.ca")
	h.Setenv("DROVER_TOKEN", bucketKey)
	h.Try("status").Exits(harness.Failed)
	server.Use()
	c.Do("restart", "--allow", "outage")

	for _, question := range []string{"status coord", "why coord", "events", "history coord", "export coord", "logs coord main-1", "operation list", "audit", "token list"} {
		h.Run(strings.Fields(question)...)
		h.Run(append(strings.Fields(question), "-o", "json")...)
	}
	h.Run("support", c.Name)
	// Making a token shows it once.
	output := strings.Replace(strings.Replace(h.Transcript(), server.Token, "", 1), operator, "", 1)
	// Each place comes with something that it must show, so that an empty one cannot pass.
	for place, found := range map[string][2]string{
		"the output":           {output, "create-token"},
		"the server's log":     {server.Log(), "coord"},
		"the saved plan":       {string(h.Read(h.Path("saved.plan"))), "BUCKET_KEY"},
		"the support bundle":   {fmt.Sprint(unzip(t, h.Path("coord-support.zip"))), "logs/main-1/etcd.log:"},
		"the metrics":          {fetch(t, server, "/metrics"), "drover_clusters"},
		"the spec":             {fetch(t, server, "/v1/projects/default/clusters/coord/spec"), "BUCKET_KEY"},
		"the member's environ": {string(h.Read(fmt.Sprintf("/proc/%d/environ", c.PIDs()["main-1"]))), "="},
		"the command lines":    {commandLines(), "--log-level=debug"},
		"the database":         {dump(), "BUCKET_KEY"},
	} {
		harness.Equal(h, place+" shows "+found[1], strings.Contains(found[0], found[1]), true)
		for _, marker := range markers {
			for _, spelling := range spellings(marker) {
				if at := strings.Index(found[0], spelling); at >= 0 {
					t.Errorf("a secret is in %s: %q", place, found[0][max(0, at-100):at+len(spelling)])
				}
			}
		}
	}
}
