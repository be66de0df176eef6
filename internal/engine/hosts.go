package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
)

var _ api.HostService = (*Engine)(nil)

// Hosts implements api.HostService.
func (e *Engine) Hosts(ctx context.Context) (api.HostList, error) {
	records, err := e.store.AllRecords(ctx)
	if err != nil {
		return api.HostList{}, err
	}
	hosts := knownHosts(records)
	list := api.HostList{Hosts: make([]api.HostStatus, 0, len(hosts))}
	for _, id := range slices.Sorted(maps.Keys(hosts)) {
		list.Hosts = append(list.Hosts, hosts[id])
	}
	list.Keys, err = e.store.HostKeys(ctx)
	return list, err
}

// knownHosts returns, by ID, those that clusters list or hold.
func knownHosts(records []model.Record) map[string]api.HostStatus {
	hosts := map[string]api.HostStatus{}
	for _, record := range records {
		providers := record.Cluster.Target.Providers
		for _, name := range slices.Sorted(maps.Keys(providers)) {
			for _, host := range providers[name].AllHosts() {
				hosts[host.ID()] = api.HostStatus{Address: host.ID(), Provider: name, Zone: host.Zone, Labels: host.Labels, State: api.HostFree}
			}
		}
	}
	for _, record := range records {
		cluster := &record.Cluster
		hold := func(node model.Node, use api.HostUse) {
			if slices.Contains(cluster.Target.Out, node.Name) && use == api.HostInUse {
				use = api.HostOut
			}
			hosts[node.Host] = api.HostStatus{
				Address: node.Host, Provider: node.Provider, Zone: node.Zone, Labels: hosts[node.Host].Labels,
				State: use, Cluster: cluster.Name, Node: node.Name,
			}
		}
		for _, stray := range cluster.State.Strays {
			hold(stray.Node, api.HostStray)
		}
		for _, machine := range cluster.State.Machines {
			hold(machine.Node, api.HostLeaving)
		}
		for _, node := range cluster.Target.Nodes {
			hold(node, api.HostInUse)
		}
	}
	delete(hosts, "")
	return hosts
}

// ReleaseHost implements api.HostService.
func (e *Engine) ReleaseHost(ctx context.Context, release api.Release) (api.Released, error) {
	config := release.Provider
	err := e.checkProviderList(map[string]api.Provider{"given": config})
	if err != nil {
		return api.Released{}, err
	}
	releaser, ok := e.shared.Providers[config.Kind].(provider.Releaser)
	if !ok || len(config.AllHosts()) != 1 {
		return api.Released{}, api.Errorf(api.CodeInvalid, "a release needs a provider that lists exactly one host")
	}
	if config, err = e.admitRelease(ctx, config); err != nil {
		return api.Released{}, err
	}
	if ctx, err = e.accepting(ctx, release.HostKeys); err != nil {
		return api.Released{}, err
	}
	released := api.Released{Address: config.AllHosts()[0].ID()}
	if released.Machine, err = e.release(ctx, releaser, config); err != nil {
		return api.Released{}, redactorOf(config).Error(err)
	}
	if len(release.HostKeys) > 0 {
		err = e.store.Update(ctx, func(tx *store.Tx) error { return pinAccepted(ctx, tx) })
	}
	return released, err
}

func (e *Engine) release(ctx context.Context, releaser provider.Releaser, config api.Provider) (string, error) {
	id, source := config.AllHosts()[0].ID(), e.shared.Providers[config.Kind]
	if err := e.store.CheckMayAct(ctx, ""); err != nil {
		return "", err
	}
	if err := e.checkUnused(ctx, id, nil); err != nil {
		return "", err
	}
	if checker, ok := source.(provider.Preflighter); ok {
		limited, cancel := context.WithTimeout(ctx, preflightLimit)
		defer cancel()
		demand := model.Demand{Machine: model.Machine{Node: model.Node{Host: id}, Provider: config}}
		if key := checker.Preflight(limited, "", demand).Unknown; key != nil {
			return "", keysNeedConsent([]api.Problem{unknownKey("", key)})
		}
	}
	machines, err := source.List(ctx, config)
	if err != nil {
		return "", err
	}
	return releaser.Release(ctx, config, func(cluster string) error {
		return cmp.Or(e.checkOurs(ctx, id, cluster), e.checkUnused(ctx, id, machines))
	})
}

// checkUnused refuses a host that has a node. The IDs of the machines on it give away a host that
// its cluster knows by another address.
func (e *Engine) checkUnused(ctx context.Context, id string, machines []string) error {
	records, err := e.store.AllRecords(ctx)
	if err != nil {
		return err
	}
	held := knownHosts(records)[id]
	for _, record := range records {
		for node, machine := range record.Cluster.State.Machines {
			if slices.Contains(machines, machine.ID) {
				held = api.HostStatus{State: api.HostInUse, Cluster: record.Cluster.Name, Node: node}
			}
		}
	}
	if held.Node == "" || held.State == api.HostStray {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s holds %s of the cluster %s, so it is left as it is", id, held.Node, held.Cluster).
		WithRemedy("To move the node off it, drop the host from the manifest and apply that.")
}

func redactorOf(config api.Provider) *keys.Redactor {
	var values [][]byte
	for _, secret := range config.Secrets() {
		values = append(values, secret.Value)
	}
	return keys.NewRedactor(values)
}

// Shell runs a session on a node, named or by its host's address, and returns its exit status.
func (e *Engine) Shell(ctx context.Context, cluster, node string, session provider.Session) (status int, err error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return 0, err
	}
	machine, err := world.MachineOf(viewOf(record), node)
	if err != nil {
		return 0, err
	}
	if err := e.admitShell(ctx, machine); err != nil {
		return 0, err
	}
	err = e.shared.WithProvider(ctx, machine, func(source provider.Provider, machine model.Machine) (err error) {
		shell, ok := source.(provider.Shell)
		if !ok {
			return api.Errorf(api.CodeInvalid, "%s is a %s machine, with no login of its own", machine.Node.Name, machine.Provider.Kind).
				WithRemedy("Its files are in %s", machine.Location.Folder)
		}
		if status, err = shell.Shell(ctx, machine, session); err != nil {
			return redactorOf(machine.Provider).Error(err)
		}
		return nil
	})
	return status, err
}
