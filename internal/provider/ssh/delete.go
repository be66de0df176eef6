package ssh

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
	"github.com/drover/drover/internal/together"
)

// listAtOnce bounds the hosts that List asks at a time.
const listAtOnce = 32

// Delete wipes the machine, and then removes the agent, the folders that Drover made and the claim.
// It leaves alone a host that is not the machine's.
func (p *Provider) Delete(ctx context.Context, machine model.Machine, fence host.Claim) error {
	s, err := p.siteOf(ctx, machine)
	if err != nil {
		return err
	}
	return s.delete(ctx, fence, machine.Location.Platform, provider.VolumePaths(machine))
}

func (s site) delete(ctx context.Context, fence host.Claim, platform string, volumePaths []string) error {
	visit := visit{site: s, fence: fence, platform: platform, first: func(client *host.Client) error { return client.Wipe(ctx, volumePaths) }}
	client, found, err := visit.start(ctx, true)
	switch declined := errors.Is(err, errDeclined); {
	case declined && !s.holds(found):
		_, err = s.ask(ctx, script.Call("drop_drafts", s.machineID))
		return err
	case declined && found.state != made:
	default:
		if err != nil {
			if client, err = visit.recover(ctx, found, err); err != nil {
				return err
			}
		}
		client.Close()
	}
	_, err = s.ask(ctx, s.whileOurs().Then("leave"))
	return err
}

// Release implements provider.Releaser. It refuses a host that another installation has claimed.
func (p *Provider) Release(ctx context.Context, config api.Provider, allow func(cluster string) error) (string, error) {
	s, found, err := p.claimOn(ctx, config)
	switch {
	case err != nil || found.state == unclaimed:
		return "", err
	case found.installation != s.owner:
		return "", s.taken(found)
	}
	if err := allow(found.cluster); err != nil {
		return "", err
	}
	s.machineID = found.machine
	// The machine has no owner left whose epoch could count.
	return found.machine, s.delete(ctx, host.Claim{Cluster: found.cluster, Epoch: math.MaxInt64}, "", nil)
}

// List returns the IDs of this installation's machines on the provider's hosts. It fails unless
// every host answers.
func (p *Provider) List(ctx context.Context, config api.Provider) ([]string, error) {
	ids := make([]string, len(config.AllHosts()))
	var group together.ErrGroup
	group.SetLimit(listAtOnce)
	for i, listed := range config.AllHosts() {
		group.Go(func() error {
			s, found, err := p.claimOn(ctx, config.WithHosts(listed))
			if err == nil && found.installation == s.owner {
				ids[i] = found.machine
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" }), nil
}

func (p *Provider) claimOn(ctx context.Context, config api.Provider) (site, claim, error) {
	s, err := p.onlyHost(ctx, config)
	if err != nil {
		return s, claim{}, err
	}
	answer, err := s.ask(ctx, script.Call("tell_claim"))
	if err != nil {
		return s, claim{}, err
	}
	found, err := s.claimIn(answer)
	return s, found, err
}
