package api

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"
)

// DefaultTTL is the time to live of a name that gives none.
const DefaultTTL = time.Minute

// A DNS is a balancer's name, and the service that holds its records.
type DNS struct {
	Name    string   `json:"name" doc:"The whole name, such as api.example.com."`
	Aliases []string `json:"aliases,omitempty" doc:"More names in the same zone. One may begin with *."`
	Zone    string   `json:"zone" doc:"The zone that holds it, such as example.com."`
	TTL     Duration `json:"ttl,omitempty" doc:"How long resolvers may keep an answer. An old address serves for this long after it is withdrawn. Default 60s."`
	RFC2136 *RFC2136 `json:"rfc2136,omitempty" doc:"Keeps the records by dynamic updates, as BIND takes them."`
	Route53 *Route53 `json:"route53,omitempty" doc:"Keeps the records in Amazon Route 53."`
	Manual  bool     `json:"manual,omitempty" doc:"Leaves the records as they are, for you to keep. The name stays in certificates and in env."`
}

// Names returns the name and then its aliases, each as PlainName gives it. A nil DNS has none.
func (d *DNS) Names() []string {
	if d == nil {
		return nil
	}
	names := slices.Concat([]string{d.Name}, d.Aliases)
	for i, name := range names {
		names[i] = PlainName(name)
	}
	return names
}

// PlainName writes a DNS name in lower case, with no dot at its end.
func PlainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// RFC2136 names a server that takes signed updates.
type RFC2136 struct {
	Server    string  `json:"server" doc:"The zone's primary server, as ADDRESS[:PORT]."`
	KeyName   string  `json:"keyName" doc:"The name of the TSIG key."`
	Algorithm string  `json:"algorithm,omitempty" doc:"The key's algorithm. Default hmac-sha256."`
	Key       *Secret `json:"key" doc:"The key's secret, in base64."`
}

// Address returns the server's HOST:PORT.
func (r RFC2136) Address() string {
	if _, _, err := net.SplitHostPort(r.Server); err == nil {
		return r.Server
	}
	return net.JoinHostPort(strings.Trim(r.Server, "[]"), "53")
}

// KeyAlgorithm returns the algorithm, or its default.
func (r RFC2136) KeyAlgorithm() string { return cmp.Or(PlainName(r.Algorithm), "hmac-sha256") }

// Route53 says how to reach a hosted zone.
type Route53 struct {
	ZoneID    string  `json:"zoneId,omitempty" doc:"The hosted zone's ID, where several have its name."`
	Profile   string  `json:"profile,omitempty" doc:"A profile in your AWS settings."`
	AccessKey *Secret `json:"accessKey,omitempty" doc:"An access key's ID. Without it the usual AWS credential chain is used."`
	SecretKey *Secret `json:"secretKey,omitempty" doc:"The secret of accessKey."`
	Endpoint  string  `json:"endpoint,omitempty" doc:"The URL of the API, in place of the usual one."`
}

// secrets gives them by field path. Those that are unset are nil.
func (d *DNS) secrets() map[string]*Secret {
	if d == nil {
		return nil
	}
	found := map[string]*Secret{}
	if d.RFC2136 != nil {
		found["rfc2136.key"] = d.RFC2136.Key
	}
	if d.Route53 != nil {
		found["route53.accessKey"], found["route53.secretKey"] = d.Route53.AccessKey, d.Route53.SecretKey
	}
	return found
}
