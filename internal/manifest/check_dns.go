package manifest

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

const (
	longestTTL = 24 * time.Hour
	// maxRecordName leaves room for the label of the record that says whose the name is.
	maxRecordName = maxHostName - len("_drover-any.")
)

func keyAlgorithms() []string {
	return []string{"hmac-sha1", "hmac-sha224", "hmac-sha256", "hmac-sha384", "hmac-sha512"}
}

// dnsNames checks the balancers' names, each of which one balancer in the manifest may have.
func (c *checker) dnsNames(manifest api.Manifest) {
	holders := map[string]string{}
	for cluster, spec := range inOrder(manifest.Clusters) {
		for name, balancer := range inOrder(spec.Balancers) {
			if balancer.DNS != nil {
				c.dns(join(join("clusters", cluster)+".balancers", name)+".dns", *balancer.DNS, holders)
			}
		}
	}
}

func (c *checker) dns(path string, dns api.DNS, holders map[string]string) {
	zone := api.PlainName(dns.Zone)
	if !isHostName(zone) || strings.HasPrefix(zone, "*") {
		c.failf(path+".zone", "%q is not a DNS zone, such as example.com", clip(dns.Zone))
	}
	for i, name := range dns.Names() {
		at := path + ".name"
		if i > 0 {
			at = path + ".aliases." + strconv.Itoa(i-1)
		}
		switch {
		case !isHostName(name) || len(name) > maxRecordName:
			c.failf(at, "%q is not a DNS name of up to %d characters; write it with no scheme and no port", clip(name), maxRecordName)
		case i == 0 && strings.HasPrefix(name, "*"):
			c.failf(at, "is what clients are given, so it cannot be a wildcard; put that in aliases")
		case name != zone && !strings.HasSuffix(name, "."+zone) && !c.faulted.touches(path+".zone"):
			c.failf(at, "%q is not in the zone %s; write the whole name, such as %s.%[2]s", clip(name), zone, strings.Split(name, ".")[0])
		case holders[name] != "":
			c.failf(at, "%s is also at %s; give it once, since it leads to every port of that pool's nodes", name, holders[name])
		default:
			holders[name] = at
		}
	}
	if ttl := dns.TTL.Or(api.DefaultTTL); ttl < time.Second || ttl > longestTTL || ttl%time.Second != 0 {
		c.failf(path+".ttl", "must be whole seconds, from 1s to 24h")
	}
	switch {
	case dns.RFC2136 != nil && dns.Route53 != nil:
		c.failf(path, "has both rfc2136 and route53; keep one")
	case dns.RFC2136 != nil:
		c.updateServer(path+".rfc2136", *dns.RFC2136)
	case dns.Route53 != nil:
		c.hostedZone(path+".route53", *dns.Route53)
	case !dns.Manual && !c.faulted.touches(path):
		c.failf(path, "needs the service that holds the zone; add rfc2136: {server, keyName, key} or route53: {}")
	}
}

// updateServer never quotes the server, which may have been written with a password.
func (c *checker) updateServer(path string, server api.RFC2136) {
	host, digits, _ := net.SplitHostPort(server.Address())
	_, notAddress := netip.ParseAddr(host)
	port, _ := strconv.Atoi(digits)
	if notAddress != nil && (!isHostName(api.PlainName(host)) || strings.HasPrefix(host, "*")) || port < 1 || port > maxPort {
		c.failf(path+".server", "is not ADDRESS[:PORT], such as ns1.example.com or 192.0.2.53:53")
	}
	if len(server.KeyName) > maxHostName || !aliasForm.MatchString(server.KeyName) || strings.Contains(server.KeyName, "..") {
		c.failf(path+".keyName", "is not the name of a key; write it as the server's settings do, such as drover")
	}
	c.oneOf(path+".algorithm", "algorithm", server.KeyAlgorithm(), keyAlgorithms())
	if server.Key == nil {
		c.failf(path+".key", "is required; write {file: PATH} or {env: NAME}")
	}
}

// hostedZone never quotes the endpoint, which may hold a password.
func (c *checker) hostedZone(path string, zone api.Route53) {
	address, err := url.Parse(zone.Endpoint)
	switch {
	case zone.Endpoint == "":
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		c.failf(path+".endpoint", "is not an http:// or https:// address")
	case address.User != nil || address.RawQuery != "":
		c.failf(path+".endpoint", "holds credentials or a query, which plans and history would show; use accessKey and secretKey")
	}
	if id := strings.TrimPrefix(zone.ZoneID, "/hostedzone/"); zone.ZoneID != "" && !zoneForm.MatchString(id) {
		c.failf(path+".zoneId", "%q is not a hosted zone's ID, such as Z0123456789ABCDEFGHIJ", clip(zone.ZoneID))
	}
	switch {
	case zone.AccessKey == nil && zone.SecretKey != nil:
		c.failf(path+".accessKey", "is required with secretKey; write {file: PATH} or {env: NAME}")
	case zone.SecretKey == nil && zone.AccessKey != nil:
		c.failf(path+".secretKey", "is required with accessKey; write {file: PATH} or {env: NAME}")
	case zone.AccessKey != nil && zone.Profile != "":
		c.failf(path, "has both profile and accessKey; keep one")
	}
}
