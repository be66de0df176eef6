//go:build e2e

package replicas_test

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// The dead server's lease still stands, so the work is dealt to it first.
func TestACommandFinishesWhatItDealtToADeadServer(t *testing.T) {
	database := testenv.Postgres(t)
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 1}},
	}}
	c.Setenv("DROVER_DATABASE", database)
	c.Fetch(c.Spec)
	server := c.StartServer()
	c.Apply()
	server.Kill()
	c.Direct()
	c.Do("stop")
	harness.Equal(c.Home, "state", c.Status().State, api.Stopped)
}
