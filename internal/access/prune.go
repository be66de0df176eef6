package access

import (
	"context"
	"errors"
	"time"
)

// endedTokenAge is how long a token that has ended is still listed, and its holder told why it fails.
const endedTokenAge = 30 * 24 * time.Hour

// Run prunes every hour, until ctx ends.
func (g *Gate) Run(ctx context.Context) error {
	for hours := time.Tick(time.Hour); ; {
		if err := g.Prune(ctx); err != nil && ctx.Err() == nil {
			g.Logger.WarnContext(ctx, "cannot drop old audit entries and tokens", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-hours:
		}
	}
}

// Prune drops old entries of the audit log, and tokens that ended long ago.
func (g *Gate) Prune(ctx context.Context) error {
	now := g.Now()
	return errors.Join(g.Store.PruneAudit(ctx, now.Add(-g.Settings.AuditAge.Or(0))), g.Store.PruneTokens(ctx, now.Add(-endedTokenAge)))
}
