package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// listsHosts reports whether a change could put a node on one of the user's hosts.
func (c *change) listsHosts() bool {
	for _, providers := range []map[string]api.Provider{c.ask.Providers, c.record.Cluster.Target.Providers} {
		for _, config := range providers {
			if config.Hosts != nil {
				return true
			}
		}
	}
	return false
}

// takenHosts names, by host, the cluster that holds it.
func takenHosts(ctx context.Context, from store.Reader) (map[string]string, error) {
	records, err := from.AllRecords(ctx)
	taken := map[string]string{}
	for _, record := range records {
		for _, host := range plan.Hosts(record.Cluster) {
			taken[host] = record.Cluster.Name
		}
	}
	return taken, err
}

// place proposes the changes that wait for hosts one after another, so that each knows which
// hosts the earlier ones take.
func (p *planning) place(ctx context.Context, changes []*change) error {
	waits := func(c *change) bool { return p.live && c.fault == nil && c.listsHosts() }
	if !slices.ContainsFunc(changes, waits) {
		return nil
	}
	taken, err := takenHosts(ctx, p.store.Reader)
	if err != nil {
		return err
	}
	for host, cluster := range changes[0].reserved {
		taken[host] = cmp.Or(taken[host], cluster)
	}
	for _, c := range changes {
		if !waits(c) {
			continue
		}
		c.ask.Taken = taken
		c.fault = together.Contain(func() error { return p.propose(c) })
		for _, host := range c.newHosts() {
			taken[host] = c.name()
		}
	}
	return nil
}

// newHosts returns those that a change's proposal takes.
func (c *change) newHosts() []string {
	held := plan.Hosts(c.record.Cluster)
	return slices.DeleteFunc(plan.Hosts(model.Cluster{Target: c.proposal.Target}), func(host string) bool {
		_, had := slices.BinarySearch(held, host)
		return had
	})
}

// checkHostsFree fails with model.ErrRetargeted if another submission has taken a host since the
// changes were planned. It runs in the transaction that stores them.
func checkHostsFree(ctx context.Context, tx *store.Tx, changes []*change) error {
	if !slices.ContainsFunc(changes, (*change).listsHosts) {
		return nil
	}
	taken, err := takenHosts(ctx, tx.Reader)
	if err != nil {
		return err
	}
	for _, c := range changes {
		for _, host := range plan.Hosts(model.Cluster{Target: c.proposal.Target}) {
			if holder := taken[host]; holder != "" && holder != c.name() {
				return model.ErrRetargeted
			}
		}
	}
	return nil
}

func checkApprovedHosts(submission api.Submission, changes []*change) error {
	for _, c := range changes {
		approved, listed := submission.Hosts[c.name()]
		if !listed {
			continue
		}
		for _, host := range c.newHosts() {
			if !slices.Contains(approved, host) {
				return stale("%s would now take the host %s, which the plan did not show", c.name(), host)
			}
		}
	}
	return nil
}
