// Package dns keeps the address records of names that a cluster owns, through libdns.
package dns

import (
	"context"

	"github.com/libdns/libdns"

	"github.com/drover/drover/api"
)

// The types of record that matter here.
const (
	typeA, typeAAAA, typeCNAME, typeTXT = "A", "AAAA", "CNAME", "TXT"
	// typeRouted stands for Route 53's aliases and routing policies.
	typeRouted = "alias or routed"
)

// A Service holds zones. One call of SetRecords or DeleteRecords is one transaction. Errors are
// *api.Error that name the service and hold no secret, and CodeUnavailable is worth retrying.
type Service interface {
	libdns.RecordSetter
	libdns.RecordDeleter
	// Lookup returns a name's records of the types. It takes the place of libdns.RecordGetter, which
	// reads a whole zone and needs leave to transfer it. Unless exact is set, a wildcard's may be among them.
	Lookup(ctx context.Context, zone, name string, exact bool, types ...string) ([]libdns.RR, error)
	// InSync reports whether all of the service's own servers have the last change made through this value.
	InSync(ctx context.Context) (bool, error)
}

// A Reveal returns the value of one of a spec's secrets.
type Reveal func(ctx context.Context, secret *api.Secret) (string, error)

// Open returns the service that the settings name.
func Open(ctx context.Context, settings api.DNS, reveal Reveal) (Service, error) {
	switch {
	case settings.RFC2136 != nil:
		return openUpdates(ctx, *settings.RFC2136, reveal)
	case settings.Route53 != nil:
		return openRoute53(ctx, *settings.Route53, reveal)
	}
	return nil, api.Errorf(api.CodeInvalid, "no service is named for %s", settings.Name)
}
