package fakehetzner

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/hetzner"
)

// Tick is the unit of waiting for a client of the fake in the same process.
const Tick = 10 * time.Millisecond

// Start is a cloudtest.Start, with actions that take a few milliseconds.
func Start(t testing.TB, machines backing.Backing, trap *cloudtest.Trap) cloudtest.Subject {
	// The crash tests make thousands of requests in seconds, as a project with a raised limit may.
	_, subject := Serve(t, machines, Settings{Action: 2 * time.Millisecond, Hourly: 360_000}, trap.Wrap)
	return subject
}

// Serve runs a fake on loopback until the test ends, behind wrap. Each exchange with it must
// match the specification, if that can be had.
func Serve(t testing.TB, machines backing.Backing, settings Settings, wrap func(http.Handler) http.Handler) (*Fake, cloudtest.Subject) {
	fake := New(machines, settings)
	var handler http.Handler = fake
	if spec, err := Published(); err == nil {
		handler = spec.Guard(fake, func(err error) { t.Error(err) })
	} else {
		t.Logf("not checked against the specification: %v", err)
	}
	web := httptest.NewServer(wrap(handler))
	t.Cleanup(func() {
		web.Close()
		fake.Close()
	})
	config := func(token string) api.Provider {
		return api.Provider{Kind: api.HetznerProvider, Endpoint: web.URL + "/v1", Token: &api.Secret{Value: []byte(token)}}
	}
	types := [2]string{"cx23", "cx33"}
	if runtime.GOARCH == "arm64" {
		types = [2]string{"cax11", "cax21"}
	}
	return fake, cloudtest.Subject{
		New:    func() cloud.Cloud { return hetzner.New(hetzner.Options{Tick: Tick}) },
		Config: config(Token), Refused: config("marker0of0a0revoked0token"),
		Zones: [2]string{"fsn1", "nbg1"}, Types: types, Images: [2]string{"debian-12", "debian-13"},
		Count: fake.Count,
		Limit: func(machines int) { fake.Change(func(settings *Settings) { settings.MostServers = machines }) },
	}
}
