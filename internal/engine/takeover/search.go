package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const listLimit = 30 * time.Second

// A place is a provider with at most one host, where machines may be.
type place struct {
	project string
	// name is the provider's in a manifest, or its kind if that is not known.
	name   string
	config api.Provider
	// from is the record that named it, if any.
	from *store.Dossier
}

// expect adds a provider to those that the next search looks at.
func (r *run) expect(project, name string, config api.Provider, from *store.Dossier) {
	configs := []api.Provider{config}
	if hosts := config.AllHosts(); len(hosts) > 0 {
		configs = nil
		for _, host := range hosts {
			configs = append(configs, config.WithHosts(host))
		}
	}
	for _, one := range configs {
		key := model.Digest(one)
		if _, built := r.Shared.Providers[one.Kind]; built && !r.expected[key] {
			r.expected[key], r.places = true, append(r.places, place{project, name, one, from})
		}
	}
}

func (r *run) expectAll(d *store.Dossier) {
	for name, config := range d.Cluster.Target.Providers {
		r.expect(d.Project, name, opened(config, d), d)
	}
}

// search lists the machines in the places that have not been searched, by the ID of their cluster.
func (r *run) search(ctx context.Context) map[string][]sighting {
	places := r.places
	r.places = nil
	lists := make([][]model.Machine, len(places))
	errs := together.Each(places, parallelMachines, func(i int, at place) error {
		ctx, cancel := context.WithTimeout(r.reaching(ctx, at.project, at.from), listLimit)
		defer cancel()
		return r.Shared.WithProvider(ctx, model.Machine{Provider: at.config}, func(source provider.Provider, opened model.Machine) (err error) {
			lists[i], err = at.list(ctx, source, opened.Provider)
			return redact(opened.Provider, err)
		})
	})
	found := map[string][]sighting{}
	for i, at := range places {
		if errs[i] != nil {
			r.note("Newer clusters were not looked for on %s: %s", strings.TrimSpace(fmt.Sprint(at.config.Kind, " ", at.host())), api.AsError(errs[i]).Message)
		}
		for _, machine := range lists[i] {
			cluster := provider.ClusterOf(machine.ID)
			found[cluster] = append(found[cluster], sighting{at.project, machine})
		}
	}
	return found
}

func (at place) host() string {
	if hosts := at.config.AllHosts(); len(hosts) > 0 {
		return hosts[0].ID()
	}
	return ""
}

func (at place) machine(id, providerName string) model.Machine {
	return model.Machine{ID: id, Node: model.Node{Name: id, Provider: providerName, Host: at.host()}, Provider: at.config, Created: true}
}

// list returns the ways to the place's machines. In a cloud the login depends on the name that the
// machine's own manifest gave the provider, so there is one for each name that it may be.
func (at place) list(ctx context.Context, source provider.Provider, config api.Provider) (machines []model.Machine, _ error) {
	cloud, onDemand := source.(provider.OnDemand)
	if !onDemand {
		ids, err := source.List(ctx, config)
		for _, id := range ids {
			machines = append(machines, at.machine(id, config.Kind))
		}
		return machines, err
	}
	items, err := cloud.Inventory(ctx, config)
	names := map[string][]string{}
	for _, item := range items {
		if item.Grounds != "" && !slices.Contains(names[item.ClusterID], item.Grounds) {
			names[item.ClusterID] = append(names[item.ClusterID], item.Grounds)
		}
	}
	for _, item := range items {
		if item.Kind != api.ItemMachine || item.MachineID == "" {
			continue
		}
		if names[item.ClusterID] == nil {
			names[item.ClusterID] = []string{at.name}
		}
		for _, name := range names[item.ClusterID] {
			machines = append(machines, at.machine(item.MachineID, name))
		}
	}
	return machines, err
}

// redact leaves alone an error that holds no secret, so that its sort can still be told.
func redact(config api.Provider, err error) error {
	var values [][]byte
	for _, secret := range config.Secrets() {
		values = append(values, secret.Value)
	}
	if err == nil {
		return nil
	}
	if clean := keys.NewRedactor(values).Error(err); clean.Error() != err.Error() {
		return clean
	}
	return err
}
