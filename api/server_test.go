package api_test

import (
	"context"
	"log"
	"os"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/sim/farm"
)

// exampleServer stands in for drover server and drover token create, on simulated machines.
func exampleServer(ctx context.Context) (url, token string, stop func()) {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	home, err := os.MkdirTemp("", "drover-example-")
	must(err)
	machines := farm.New()
	server, err := daemon.Start(ctx, daemon.Options{Engine: engine.Options{Home: home, Cache: home, Drivers: machines.Drivers(), Providers: machines.Providers()}})
	must(err)
	issued, err := server.Parts.Access.CreateToken(ctx, api.TokenRequest{Name: "example", Role: api.RoleAdmin})
	must(err)
	return server.URL, issued.Secret, func() {
		must(server.Close())
		must(os.RemoveAll(home))
	}
}
