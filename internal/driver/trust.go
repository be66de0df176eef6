package driver

import (
	"slices"

	"github.com/drover/drover/api"
)

// TrustedClients names the secrets under tls.trust, sorted so that their order changes no bundle.
func TrustedClients(tls *api.TLS) []string {
	if tls == nil {
		return nil
	}
	var refs []string
	for _, secret := range tls.Trust {
		if secret != nil {
			refs = append(refs, secret.Ref)
		}
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}
