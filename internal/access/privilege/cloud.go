package privilege

import (
	"cmp"

	"github.com/drover/drover/api"
)

// cloudProvider checks what a provider on demand takes from the server, but for the endpoint of
// the one that the cluster holds. A tenant's own credential at a cloud's usual address takes nothing.
func (s Set) cloudProvider(given, held api.Provider) error {
	var endpoint, chain, bastion error
	if given.Endpoint != "" && (given.Endpoint != held.Endpoint || given.Kind != held.Kind) {
		endpoint = s.URL(given.Endpoint)
	}
	if given.Kind == api.EC2Provider && (given.AccessKey == nil || given.SecretKey == nil || given.Profile != "") {
		chain = s.Cloud()
	}
	if len(calledBy(given)) > 0 {
		bastion = cmp.Or(s.addresses(given, nil), s.SSH())
	}
	return cmp.Or(s.Provider(given.Kind), endpoint, chain, bastion)
}
