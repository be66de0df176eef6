package privilege

import (
	"cmp"
	"strings"

	"github.com/drover/drover/api"
)

// dnsUses lists the services that the balancers' names would have the server call. A key holds the
// names too, so that what an admin set up for some cannot be turned on others.
func (s Set) dnsUses(spec api.Spec) (uses []use) {
	for balancer, settings := range spec.Balancers {
		path, dns := "balancers."+balancer+".dns.", settings.DNS
		if dns == nil || dns.Manual {
			continue
		}
		for _, name := range dns.Names() {
			place := strings.Join([]string{"dns", name, api.PlainName(dns.Zone), ""}, " ")
			if server := dns.RFC2136; server != nil {
				uses = append(uses, use{path + "rfc2136.server", place + server.Address(), s.Address(server.Address())})
			}
			zone := dns.Route53
			if zone == nil {
				continue
			}
			if zone.Endpoint != "" {
				uses = append(uses, use{path + "route53.endpoint", place + zone.Endpoint, s.URL(zone.Endpoint)})
			}
			if zone.AccessKey == nil || zone.SecretKey == nil || zone.Profile != "" {
				account := strings.Join([]string{"cloud", zone.Profile, zone.ZoneID, cmp.Or(zone.Endpoint, "aws")}, " ")
				uses = append(uses, use{path + "route53", place + account, s.Cloud()})
			}
		}
	}
	return uses
}
