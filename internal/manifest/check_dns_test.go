package manifest

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestDNSFields(t *testing.T) {
	key := &api.Secret{Env: "KEY"}
	route53 := func(zone api.Route53) func(*api.DNS) { return func(d *api.DNS) { d.RFC2136, d.Route53 = nil, &zone } }
	for _, test := range []struct {
		want string
		edit func(*api.DNS)
	}{
		{"", func(d *api.DNS) {
			d.Name, d.Aliases = "API.Example.com.", []string{"example.com", "*.apps.example.com"}
		}},
		{"", func(d *api.DNS) { d.RFC2136.Server, d.RFC2136.Algorithm = "2001:db8::53", "HMAC-SHA512." }},
		{"", func(d *api.DNS) { d.RFC2136, d.Manual = nil, true }},
		{"", route53(api.Route53{})},
		{`.name: "api" is not in the zone example.com; write the whole name, such as api.example.com`, func(d *api.DNS) { d.Name = "api" }},
		{`.name: "notexample.com" is not in the zone`, func(d *api.DNS) { d.Name = "notexample.com" }},
		{`.name: "api.example.com:443" is not a DNS name`, func(d *api.DNS) { d.Name += ":443" }},
		{".name: is what clients are given", func(d *api.DNS) { d.Name = "*.example.com" }},
		{".aliases.0: api.example.com is also at", func(d *api.DNS) { d.Aliases = []string{"api.example.com."} }},
		{`.zone: "" is not a DNS zone`, func(d *api.DNS) { d.Zone = "" }},
		{".ttl: must be whole seconds", func(d *api.DNS) { d.TTL = "1500ms" }},
		{".ttl: must be whole seconds", func(d *api.DNS) { d.TTL = "0s" }},
		{": needs the service", func(d *api.DNS) { d.RFC2136 = nil }},
		{": has both", func(d *api.DNS) { d.Route53 = &api.Route53{} }},
		{".rfc2136.server: is not ADDRESS", func(d *api.DNS) { d.RFC2136.Server = "tcp://ns1" }},
		{".rfc2136.keyName: is not", func(d *api.DNS) { d.RFC2136.KeyName = "" }},
		{".rfc2136.algorithm: unknown", func(d *api.DNS) { d.RFC2136.Algorithm = "hmac-md5" }},
		{".rfc2136.key: is required", func(d *api.DNS) { d.RFC2136.Key = nil }},
		{".route53.secretKey: is required", route53(api.Route53{AccessKey: key})},
		{".route53.endpoint: holds credentials", route53(api.Route53{Endpoint: "http://a:b@127.0.0.1"})},
	} {
		dns := &api.DNS{Name: "api.example.com", Zone: "example.com", RFC2136: &api.RFC2136{Server: "ns1.example.com", KeyName: "drover", Key: key}}
		test.edit(dns)
		spec := api.Spec{Kind: "etcd", Version: "3.6.17", Balancers: map[string]api.Balancer{"front": {DNS: dns}}}
		var got []string
		for _, problem := range Check(api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{"a": spec}}, testOptions()) {
			got = append(got, strings.TrimPrefix(problem.Path, "clusters.a.balancers.front.dns")+": "+problem.Message)
		}
		if len(got) != min(len(test.want), 1) || test.want != "" && !strings.HasPrefix(got[0], test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
