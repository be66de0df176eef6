package engine

import (
	"context"
	"io"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine/takeover"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

var _ api.AdminService = (*Engine)(nil)

// BackUpDatabase implements api.AdminService. It goes through a file, so that a slow reader does
// not keep the database's snapshot open.
func (e *Engine) BackUpDatabase(ctx context.Context) (io.ReadCloser, error) {
	return e.store.Spool(ctx)
}

// TakeOver implements api.AdminService.
func (e *Engine) TakeOver(ctx context.Context, request api.TakeoverRequest) (api.Takeover, error) {
	providers := map[string]api.Provider{}
	for i, config := range request.Providers {
		// Each is checked alone, since two manifests may list one host.
		clear(providers)
		providers["given-"+strconv.Itoa(i+1)] = config
		if err := e.checkProviderList(providers); err != nil {
			return api.Takeover{}, err
		}
	}
	trusting := func(ctx context.Context, keys []api.HostKey) context.Context {
		return context.WithValue(ctx, acceptedKeysKey{}, keys)
	}
	return takeover.Means{Shared: e.shared, Drivers: e.drivers, Trusting: trusting}.Run(ctx, request)
}

// checkThawed refuses changes while the database awaits takeover, or one of the clusters does.
// Abandoning touches no machine, and is the way out for a cluster that cannot be taken over.
func (p *planning) checkThawed(ctx context.Context, changes []*change) error {
	origin, err := p.store.Restored(ctx)
	if err != nil {
		return err
	}
	// Whoever puts the last good copy back goes on with their next command, so that takes over first.
	if origin == store.OriginLastGood && caller.Of(ctx).Name == "" && p.terms.Cause == "" && !p.terms.Upkeep {
		if _, err := p.TakeOver(ctx, api.TakeoverRequest{}); err != nil {
			return err
		}
		return model.ErrRetargeted
	}
	frozen, err := p.store.Frozen(ctx)
	if err != nil {
		return err
	}
	for _, c := range changes {
		id := c.record.Cluster.ID
		abandons := c.ask.Command != nil && c.ask.Command.Verb == api.VerbAbandon
		if origin != "" || frozen[id] != "" && !abandons {
			return p.store.CheckMayAct(ctx, id)
		}
	}
	return nil
}

// describeSafety adds to a status why nothing acts on the cluster, and how its backups stand.
func (e *Engine) describeSafety(ctx context.Context, cluster model.Cluster, status *api.Status) error {
	if err := e.store.CheckMayAct(ctx, cluster.ID); api.HasCode(err, api.CodeBusy) {
		status.Warnings = append(status.Warnings, api.AsError(err).Message+"; see drover admin takeover --dry-run")
	} else if err != nil {
		return err
	}
	return e.describeBackups(ctx, cluster, status)
}
