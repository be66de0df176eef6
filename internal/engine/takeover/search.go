package takeover

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
)

const listLimit = 30 * time.Second

// A place is a provider with at most one host, where machines may be.
type place struct {
	project string
	config  api.Provider
	// from is the record that named it, if any.
	from *store.Dossier
}

// expect adds a provider to those that the next search looks at.
func (r *run) expect(project string, config api.Provider, from *store.Dossier) {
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
			r.expected[key], r.places = true, append(r.places, place{project, one, from})
		}
	}
}

func (r *run) expectAll(d *store.Dossier) {
	for _, config := range d.Cluster.Target.Providers {
		r.expect(d.Project, opened(config, d), d)
	}
}

// search lists the machines in the places that have not been searched, by the ID of their cluster.
func (r *run) search(ctx context.Context) map[string][]sighting {
	places := r.places
	r.places = nil
	lists := make([][]string, len(places))
	errs := fanout.Each(places, parallelMachines, func(i int, at place) error {
		ctx, cancel := context.WithTimeout(r.reaching(ctx, at.project, at.from), listLimit)
		defer cancel()
		return r.Shared.WithProvider(ctx, model.Machine{Provider: at.config}, func(source provider.Provider, opened model.Machine) (err error) {
			lists[i], err = source.List(ctx, opened.Provider)
			return redact(opened.Provider, err)
		})
	})
	found := map[string][]sighting{}
	for i, at := range places {
		node := model.Node{Provider: at.config.Kind}
		for _, host := range at.config.AllHosts() {
			node.Host = host.ID()
		}
		if errs[i] != nil {
			r.note("Newer clusters were not looked for on %s: %s", strings.TrimSpace(fmt.Sprint(at.config.Kind, " ", node.Host)), api.AsError(errs[i]).Message)
		}
		for _, id := range lists[i] {
			node.Name = id
			cluster := id[strings.LastIndex(id, "-")+1:]
			found[cluster] = append(found[cluster], sighting{at.project, model.Machine{ID: id, Node: node, Provider: at.config, Created: true}})
		}
	}
	return found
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
