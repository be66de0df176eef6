package agent

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// fence holds the machine's cluster and the latest claim that it has seen.
func (m machine) fence() record[host.Claim] {
	return record[host.Claim]{path: m.path(fenceName), room: 512, durable: true}
}

// An agent acts on a machine under one claim.
type agent struct {
	machine
	claim host.Claim
}

// admitRead lets in any claim of the machine's cluster, and returns the machine's fence.
func (a agent) admitRead() (host.Claim, error) {
	fence, err := a.fence().read()
	switch {
	case err != nil:
		return fence, err
	case fence.Epoch == 0 && !exists(a.dir):
		return fence, host.ErrNoFolder
	case fence.Epoch != 0 && fence.Cluster != a.claim.Cluster:
		return fence, api.Errorf(api.CodeFailed, "the machine in %s belongs to cluster %s, not to %s", a.dir, fence.Cluster, a.claim.Cluster).
			WithRemedy("Destroy the cluster that has it, or give this node another machine.")
	}
	return fence, nil
}

// admit also refuses a claim whose epoch or connection has been passed.
func (a agent) admit() (host.Claim, error) {
	fence, err := a.admitRead()
	switch {
	case err != nil || a.claim.Epoch == 0:
	case a.claim.Epoch < fence.Epoch:
		err = model.ErrFenced
	case a.claim.Epoch == fence.Epoch && a.claim.Connection < fence.Connection:
		err = api.Errorf(api.CodeUnavailable, "a newer connection to the machine in %s has replaced this one", a.dir)
	}
	return fence, err
}

func (a agent) checkMayChange() error {
	if a.claim.Epoch <= 0 || a.claim.Cluster == "" {
		return api.Errorf(api.CodeInternal, "a connection without a cluster and an epoch cannot change the machine in %s", a.dir)
	}
	return nil
}

// change runs do under the machine's lock, once the fence stands at the claim.
func (a agent) change(ctx context.Context, do func() error) error {
	if err := a.checkMayChange(); err != nil {
		return err
	}
	held, err := a.lock(ctx)
	if err != nil {
		return explain(err)
	}
	defer held.release()
	fence, err := a.admit()
	if err == nil && fence != a.claim {
		err = a.fence().write(a.claim)
	}
	if err == nil {
		err = do()
	}
	return a.explain(err)
}

// changeMember is change, for a member and what was last asked of it.
func (a agent) changeMember(ctx context.Context, name string, do func(member, desired) error) error {
	m, err := a.member(name)
	if err != nil {
		return err
	}
	return a.change(ctx, func() error {
		want, err := m.desired().read()
		if err != nil {
			return err
		}
		return do(m, want)
	})
}

// Hello raises the fence. An owner also puts members that lost their supervisor under a new one,
// and clears away uploads that were cut short.
func (a agent) Hello(ctx context.Context) error {
	if a.claim.Epoch == 0 {
		_, err := a.admitRead()
		return explain(err)
	}
	return a.change(ctx, func() error {
		a.discardCutUploads()
		if exists(a.path(selfPath)) {
			_ = a.keepProgram() // The old one still works, and the next start tries again.
		}
		a.adoptOrphans()
		return nil
	})
}
