package amazon_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/amazon"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestMain(m *testing.M) {
	moto.Confine()
	m.Run()
}

func useProfiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	const profiles = `[profile work]
region = eu-west-1
aws_access_key_id = from-profile
aws_secret_access_key = secret
[profile garbled]
credential_process = echo marker-of-a-secret
`
	if err := os.WriteFile(path, []byte(profiles), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_CONFIG_FILE", path)
	t.Setenv("AWS_REGION", "")
}

func TestTheManifestComesBeforeTheEnvironment(t *testing.T) {
	useProfiles(t)
	for settings, want := range map[amazon.Settings]string{
		{DefaultRegion: "us-east-1"}:                                    "us-east-1 " + moto.AccessKey,
		{DefaultRegion: "us-east-1", Profile: "work"}:                   "eu-west-1 from-profile",
		{Region: "ap-south-1", AccessKey: "given", SecretKey: "secret"}: "ap-south-1 given",
	} {
		config, err := amazon.Load(t.Context(), settings)
		if err != nil {
			t.Fatal(err)
		}
		if keys, _ := config.Credentials.Retrieve(t.Context()); config.Region+" "+keys.AccessKeyID != want {
			t.Errorf("%+v gives %s %s, want %s", settings, config.Region, keys.AccessKeyID, want)
		}
	}
}

func TestErrorsSayWhatIsMissingAndNoSecret(t *testing.T) {
	useProfiles(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	for settings, want := range map[amazon.Settings]string{
		{}:                    "no AWS region",
		{Region: "us-east-1"}: "no AWS credentials",
		{Profile: "absent"}:   `no profile "absent"`,
		{Region: "us-east-1", Profile: "garbled"}: "credential_process failed",
		{SecretKey: "marker-of-a-secret"}:         "both accessKey and secretKey",
	} {
		_, err := amazon.Load(t.Context(), settings)
		if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	defer server.Close()
	config, err := amazon.Load(t.Context(), amazon.Settings{Endpoint: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, *config.BaseEndpoint, nil)
	reply, err := config.HTTPClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusTemporaryRedirect {
		t.Errorf("it ended with %s", reply.Status)
	}
}
