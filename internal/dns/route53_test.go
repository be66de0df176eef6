package dns

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libdns/libdns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv/moto"
)

// hostedAt returns a zone at a server that answers as the handler does, which moto never would.
func hostedAt(t *testing.T, handler http.HandlerFunc) *hostedZone {
	t.Helper()
	for _, entry := range append(moto.Environment(), "AWS_MAX_ATTEMPTS=1") {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	settings := api.Route53{ZoneID: "Z1", Endpoint: server.URL, AccessKey: &api.Secret{}, SecretKey: &api.Secret{}}
	service, err := Open(t.Context(), api.DNS{Route53: &settings}, func(context.Context, *api.Secret) (string, error) { return "hush", nil })
	if err != nil {
		t.Fatal(err)
	}
	return service.(*hostedZone)
}

func TestAChangeIsInSyncOnlyWhenRoute53SaysSo(t *testing.T) {
	var status atomic.Value
	zone := hostedAt(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<Response><ChangeInfo><Id>/change/C1</Id><Status>%s</Status></ChangeInfo></Response>", status.Load())
	})
	status.Store("PENDING")
	if _, err := zone.SetRecords(t.Context(), "example.com.", []libdns.Record{libdns.RR{Name: "api", Type: typeA, Data: "192.0.2.1"}}); err != nil {
		t.Fatal(err)
	}
	for _, now := range []string{"PENDING", "INSYNC"} {
		status.Store(now)
		zone.asked = time.Time{}
		if synced, err := zone.InSync(t.Context()); err != nil || synced != (now == "INSYNC") {
			t.Errorf("%s gives %t, %v", now, synced, err)
		}
	}
}

func TestRefusalsNameRoute53AndRepeatNoRequest(t *testing.T) {
	for code, want := range map[string]api.Code{"Throttling": api.CodeUnavailable, "SignatureDoesNotMatch": api.CodeFailed} {
		zone := hostedAt(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, r.Header.Get("Authorization"))
		})
		_, err := zone.Lookup(t.Context(), "example.com.", "api", true, typeA)
		if !api.HasCode(err, want) || !strings.Contains(err.Error(), "Route 53 at http://127.0.0.1") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v", code, err)
		}
	}
}

func TestALongNoteSurvivesRoute53sQuoting(t *testing.T) {
	text := Entry{Owner: "c1", Records: Records{Out: strings.Fields(strings.Repeat("edge-123456 ", 50))}}.writeNote()
	encoded := encode(libdns.RR{Type: typeTXT, Data: text})
	if got := decode(typeTXT, encoded); got != text || strings.Count(*encoded.Value, `" "`) != 2 {
		t.Errorf("%s came back as %s", *encoded.Value, got)
	}
}
