package haproxy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestAPublicAddressThatTheFirewallClosesIsWarnedOf(t *testing.T) {
	warning := func(source string, firewall *api.Firewall) string {
		view := &model.View{Target: model.Target{Spec: api.Spec{Firewall: firewall}}, State: model.State{Grounds: map[string]model.Site{
			"cloud": {Grounds: model.Grounds{Rules: []model.Rule{{Protocol: "tcp", Port: 7000, Sources: []string{source}}}}},
		}}}
		return fmt.Sprint(walledOff(view, model.Node{Provider: "cloud"}, Listener{Balancer: "front", Address: "10.42.0.4", Outward: "192.0.2.1", Port: 7000}))
	}
	for _, word := range []string{"192.0.2.1:7000", "firewall.clients", "10.42.0.4:7000"} {
		if got := warning("10.42.0.0/16", nil); !strings.Contains(got, word) {
			t.Errorf("%q is missing from %s", word, got)
		}
	}
	if got := warning("0.0.0.0/0", nil) + warning("198.51.100.0/24", &api.Firewall{Clients: []string{"198.51.100.0/24"}}); got != "[][]" {
		t.Errorf("an open balancer gives %s", got)
	}
}
