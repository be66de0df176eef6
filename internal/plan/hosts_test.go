package plan

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestOnlyAnotherClusterAddressMovesANode(t *testing.T) {
	for _, c := range []struct {
		written, serves string
		stays           bool
	}{
		{"2001:DB8:0:0::1", "2001:db8::1", true},
		{"::ffff:192.0.2.1", "192.0.2.1", true},
		{"", "192.0.2.1", true},
		{"2001:db8::2", "2001:db8::1", false},
	} {
		rack := api.Provider{Kind: api.SSHProvider}.WithHosts(api.Host{Address: "h1", ClusterAddress: c.written})
		machine := model.Machine{Created: true, Location: model.Location{Address: c.serves}}
		if newRoster(map[string]api.Provider{"rack": rack}).keeps(&model.Node{Provider: "rack", Host: "h1"}, api.Pool{}, machine) != c.stays {
			t.Errorf("a node at %s whose host has the clusterAddress %q: staying should be %t", c.serves, c.written, c.stays)
		}
	}
}
