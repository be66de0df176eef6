package ssh

import (
	"context"
	"path"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
)

// Ensure claims the host, installs the agent and makes the machine's folder, unless that is done.
// It changes nothing on a host that it refuses.
func (p *Provider) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	s, err := p.siteOf(ctx, machine)
	if err != nil {
		return model.Location{}, err
	}
	talk, err := s.begin(ctx)
	if err != nil {
		return model.Location{}, err
	}
	defer talk.Close()
	location, err := s.ensure(ctx, talk)
	return location, s.explain(err)
}

func (s site) ensure(ctx context.Context, talk *script.Talk) (location model.Location, err error) {
	answer, err := talk.Ask(ctx, script.Call("tell_platform").Then("tell_addresses").Then("tell_content", s.folder).Then("tell_claim"), nil)
	if err != nil {
		return location, err
	}
	address, refusal := s.clusterAddress(answer)
	if refusal != nil {
		return location, refusal
	}
	location = model.Location{Address: address.String(), Platform: platformOf(answer)}
	program, err := s.buildFor(location.Platform)
	if err != nil {
		return location, err
	}
	found, err := s.take(ctx, talk, answer)
	if err != nil {
		return location, err
	}
	if !slices.Contains(found.agents, program.Name) {
		if err := s.install(ctx, talk, program); err != nil {
			return location, err
		}
	}
	location.Folder = path.Join(found.folder, s.machineID)
	job := s.whileOurs().Then("make_machine").Then("serve", s.owner, s.machineID, program.Name)
	client, _, err := s.serve(ctx, talk, job, host.Claim{Cluster: found.cluster}, func(client *host.Client) (err error) {
		location.Traits, err = client.Traits(ctx)
		return err
	})
	if err != nil {
		return location, err
	}
	return location, client.Close()
}

// take returns the machine's claim, and makes it if the host is free.
func (s site) take(ctx context.Context, talk *script.Talk, answer script.Answer) (found claim, err error) {
	if !answer.Has("state") {
		if refusal := s.folderInUse(answer); refusal != nil {
			return found, refusal
		}
		job := script.Call("take", s.owner, provider.ClusterOf(s.machineID), s.machineID, s.folder).Then("tell_claim")
		if answer, err = talk.Ask(ctx, job, nil); err != nil {
			return found, err
		}
	}
	switch found, err = s.claimIn(answer); {
	case err != nil:
		return found, err
	case !s.holds(found):
		return found, s.taken(found)
	case found.state == leaving:
		return found, api.Errorf(api.CodeFailed, "the machine %s is being deleted from %s", s.machineID, s).WithRemedy("Replace the node.")
	}
	return found, nil
}
