package privilege

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestADNSNameTakesNothingOfTheServersUnasked(t *testing.T) {
	own := &api.Secret{Ref: "own"}
	tenant := Set{remote: true, project: "shop"}
	trusted := Set{remote: true, allowed: api.Allowances{Addresses: []string{"127.0.0.1"}, Cloud: true}}
	named := func(dns api.DNS, name string) api.Spec {
		dns.Name, dns.Aliases, dns.Zone = name, []string{"www.example.com"}, "example.com"
		return api.Spec{Balancers: map[string]api.Balancer{"front": {DNS: &dns}, "plain": {}}}
	}
	for _, test := range []struct {
		dns   api.DNS
		needs string
	}{
		{api.DNS{Route53: &api.Route53{AccessKey: own, SecretKey: own}}, ""},
		{api.DNS{Route53: &api.Route53{}, Manual: true}, ""},
		{api.DNS{Route53: &api.Route53{}}, "--allow-cloud"},
		{api.DNS{Route53: &api.Route53{Profile: "work"}}, "--allow-cloud"},
		{api.DNS{Route53: &api.Route53{AccessKey: own, SecretKey: own, Endpoint: "http://127.0.0.1:4000"}}, "--allow-address 127.0.0.1:4000"},
		{api.DNS{RFC2136: &api.RFC2136{Server: "127.0.0.1", Key: own}}, "--allow-address 127.0.0.1:53"},
	} {
		spec := named(test.dns, "api.example.com")
		refused := tenant.Reach(spec, nil)
		if len(refused) != min(len(test.needs), 1) || test.needs != "" && !strings.Contains(refused[0].Cause.Error(), test.needs) {
			t.Errorf("got %v, want a need of %q", refused, test.needs)
		}
		if refused := append(trusted.Reach(spec, nil), tenant.Reach(spec, []api.Spec{spec})...); len(refused) > 0 {
			t.Errorf("refused though allowed or held: %v", refused)
		}
		if other := tenant.Reach(named(test.dns, "other.example.com"), []api.Spec{spec}); len(other) != len(refused) {
			t.Errorf("another name at a service that is held gives %v, want a need of %q", other, test.needs)
		}
	}
}
