package engine

import (
	"context"
	"maps"
	"runtime"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
)

// sealedProviders are a manifest's, with their secrets named by ref.
type sealedProviders struct {
	byName map[string]api.Provider
	// values are by ref. They are stored if a cluster that names them is.
	values map[string][]byte
}

func (e *Engine) checkProviderList(providers map[string]api.Provider) error {
	return e.checkManifest(api.Manifest{APIVersion: api.Version, Name: "given", Clusters: map[string]api.Spec{}, Providers: providers})
}

// attachLogins gives each destroy the providers of its request. With the home's key lost their
// secrets could not be stored, and a destroy must work even then, so it goes without.
func (e *Engine) attachLogins(ctx context.Context, changes []*change, providers map[string]api.Provider) error {
	if len(providers) == 0 {
		return nil
	}
	if err := e.checkProviderList(providers); err != nil {
		return err
	}
	storable := e.store.CheckKey(ctx) == nil
	for _, c := range changes {
		if storable && c.ask.Command.Verb == api.VerbDestroy {
			c.ask.Providers = providers
		}
	}
	return nil
}

// bringsProviders is false for a restore, whose providers are its backup's and sealed already.
func (c *change) bringsProviders() bool { return c.ask.Providers != nil && c.ask.Backup == nil }

// sealProviders seals those that a request brings. It stores nothing.
func (p *planning) sealProviders(ctx context.Context, changes []*change) error {
	at := slices.IndexFunc(changes, (*change).bringsProviders)
	if at < 0 {
		return nil
	}
	sealed := sealedProviders{byName: model.Clone(changes[at].ask.Providers), values: map[string][]byte{}}
	var problems []api.Problem
	for _, name := range slices.Sorted(maps.Keys(sealed.byName)) {
		secrets := sealed.byName[name].Secrets()
		for _, path := range slices.Sorted(maps.Keys(secrets)) {
			secret := secrets[path]
			if len(secret.Value) == 0 {
				problems = append(problems, api.Problem{Path: "providers." + name + "." + path,
					Message: "has no value; its file or variable is empty, or the caller did not read it"})
				continue
			}
			ref, err := p.store.SecretRef(ctx, secret.Value)
			if err != nil {
				return err
			}
			sealed.values[ref], secret.Ref, secret.Value = secret.Value, ref, nil
		}
	}
	if problems != nil {
		return &api.Error{Code: api.CodeInvalid, Message: "a provider's secrets cannot be used", Problems: problems}
	}
	for _, c := range changes {
		if c.bringsProviders() {
			c.ask.Providers, c.providers = sealed.byName, sealed
		}
	}
	return nil
}

// opened returns a machine with the values of those secrets that are not stored yet.
func (s sealedProviders) opened(machine model.Machine) model.Machine {
	machine.Provider = model.OwnSecrets(machine.Provider)
	for _, secret := range machine.Provider.Secrets() {
		secret.Value = s.values[secret.Ref]
	}
	return machine
}

// reaching returns a record, for observing only, whose machines are reached as the manifest says.
// So a key that the hosts no longer take cannot keep its successor from being applied.
func (s sealedProviders) reaching(record model.Record) model.Record {
	state := &record.Cluster.State
	for _, machines := range []*map[string]model.Machine{&state.Machines, &state.Strays} {
		*machines = maps.Clone(*machines)
		for node, machine := range *machines {
			(*machines)[node] = s.opened(machine.Through(s.byName))
		}
	}
	return record
}

// bringsSecrets reports whether a change would store any.
func (c *change) bringsSecrets() bool {
	return c.ask.File != nil && len(c.ask.File.Secrets()) > 0 || len(store.ProviderSecrets(c.ask.Providers, model.State{})) > 0
}

// checkProviders asks each pool's provider, and notes the platforms of the target's machines.
func (p *planning) checkProviders(ctx context.Context, c *change) error {
	target := &c.proposal.Target
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(target.Spec.Pools)) {
		pool := target.Spec.Pools[name]
		config, ok := target.Providers[pool.Provider]
		if !ok {
			config = api.Provider{Kind: api.LocalProvider}
		}
		c.remote = c.remote || config.Kind != api.LocalProvider
		if err := c.checkReach(config); err != nil {
			faults = append(faults, at("pools."+name+".provider", err))
			continue
		}
		source, ok := p.shared.Providers[config.Kind]
		if !ok {
			faults = append(faults, at("pools."+name+".provider", api.Errorf(api.CodeInvalid, "this build of Drover has no provider of kind %q", config.Kind)))
			continue
		}
		if config.OnDemand() {
			if err := p.checkCloud(ctx, c, name, config); err != nil {
				faults = append(faults, at("pools."+name+".provider", err))
			}
			continue
		}
		platform, err := source.Check(ctx, config, pool)
		if err != nil {
			faults = append(faults, at("pools."+name+".provider", err))
		} else if _, hostsSay := source.(provider.Preflighter); !hostsSay {
			c.addPlatform(platform)
		}
	}
	for _, node := range target.Nodes {
		c.addPlatform(c.record.Cluster.State.Machines[node.Name].Location.Platform)
	}
	if len(c.platforms) == 0 && !p.live {
		c.addPlatform("linux/" + runtime.GOARCH) // No host has been asked.
	}
	return merge(faults)
}

// checkReach refuses a move to or from local, in which new nodes would have to join old ones that
// they cannot reach.
func (c *change) checkReach(config api.Provider) error {
	state := &c.record.Cluster.State
	if state.Life != c.proposal.Target.Life || !state.Bootstrapped {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(state.Machines)) {
		machine := state.Machines[node]
		if machine.Created && (machine.Provider.Kind == api.LocalProvider) != (config.Kind == api.LocalProvider) {
			return api.Errorf(api.CodeInvalid, "is %s and %s is %s, and local nodes have loopback addresses that no other machine can reach",
				config.Kind, node, machine.Provider.Kind).WithRemedy("Make a new cluster there, and move the data to it, as by a backup.")
		}
	}
	return nil
}

func (c *change) addPlatform(platform string) {
	if platform != "" && !slices.Contains(c.platforms, platform) {
		c.platforms = append(c.platforms, platform)
	}
}

// declared returns the providers that a manifest must list.
func declared(providers map[string]api.Provider) map[string]api.Provider {
	listed := maps.Clone(providers)
	for _, builtIn := range []string{api.LocalProvider, api.SandboxProvider} {
		if listed[builtIn] == (api.Provider{Kind: builtIn}) {
			delete(listed, builtIn)
		}
	}
	return listed
}

// exported is declared without the refs, which mean nothing to another home.
func exported(providers map[string]api.Provider) map[string]api.Provider {
	listed := model.Clone(declared(providers))
	for name, config := range listed {
		config.Isolated, config.KnownKeys = false, ""
		listed[name] = config
		for _, secret := range config.Secrets() {
			secret.Ref = ""
		}
	}
	return listed
}
