package cli

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/trust"
)

// carryKnownHosts reads a manifest's files of host keys, if it is bound for a server.
func (a *app) carryKnownHosts(manifest *api.Manifest) (err error) {
	if server, _ := a.LookupEnv("DROVER_SERVER"); server == "" {
		return nil
	}
	for name, provider := range manifest.Providers {
		if manifest.Providers[name], err = trust.Carry(provider); err != nil {
			return err
		}
	}
	return nil
}
