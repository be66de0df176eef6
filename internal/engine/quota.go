package engine

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/quota"
	"github.com/drover/drover/internal/store"
)

// growing returns, by name, the nodes of the clusters that are new or get more.
func growing(changes []*change) map[string]int {
	wanted := map[string]int{}
	for _, c := range changes {
		target, had := &c.proposal.Target, &c.record.Cluster.Target
		if c.fault == nil && !target.Delete && (!c.exists() || had.Delete || len(target.Nodes) > len(had.Nodes)) {
			wanted[c.name()] = len(target.Nodes)
		}
	}
	return wanted
}

// showQuota warns in a plan of what checkQuota would refuse.
func (p *planning) showQuota(ctx context.Context, changes []*change) error {
	wanted := growing(changes)
	err := quota.Check(ctx, p.store.Reader, wanted)
	if !api.HasCode(err, api.CodeQuota) {
		return err
	}
	for _, c := range changes {
		if _, grows := wanted[c.name()]; grows {
			c.warn("this would be refused: " + sentence(api.AsError(err)))
		}
	}
	return nil
}

// checkQuota runs in the transaction that stores the changes, so no two can take the same room.
func checkQuota(ctx context.Context, tx *store.Tx, changes []*change) error {
	return quota.Check(ctx, tx.Reader, growing(changes))
}
