package moto_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/internal/testenv/moto"
)

func TestTheEmulatorAnswersOnLoopback(t *testing.T) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, moto.URL(t)+"/2013-04-01/hostedzone", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+moto.AccessKey+"/20260101/us-east-1/route53/aws4_request")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); !strings.Contains(string(body), "ListHostedZonesResponse") {
		t.Errorf("it answered %s: %s", reply.Status, body)
	}
}
