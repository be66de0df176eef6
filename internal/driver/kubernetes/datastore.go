package kubernetes

import (
	"context"
	"crypto/tls"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

const (
	// etcdPurpose names etcd's own CAs, which let in no client of the API.
	etcdPurpose = "etcd"
	// etcdPrefix sets etcd's marks and resources apart from the cluster's own.
	etcdPrefix = "etcd-"
	// etcdStopTimeout is short because API servers never end their watches, so etcd would wait out
	// its own limit while it takes no new call. It has passed on its lead by then, and syncs each write.
	etcdStopTimeout = time.Second
)

// datastoreView returns the cluster as etcd's driver would see one of its own.
func datastoreView(view *model.View) *model.View {
	narrow := *view
	target, state, facts := &narrow.Target, &narrow.State, &narrow.Facts
	target.Spec = datastoreSpec(view.Target.Spec)
	target.Spec.Version = datastoreVersion(view).String()
	target.Nodes, target.FormerPools = controlNodes(target.Nodes), datastorePools(target.FormerPools)
	target.Restore.Backup.Version = "" // It is Kubernetes'.

	foreign := func(id model.MemberID) bool { return id.Name() != etcd.Role }
	state.Machines = filtered(state.Machines, func(_ string, machine model.Machine) bool { return isControl(machine.Node) })
	for name, machine := range state.Machines {
		machine.Location.Public = "" // Its only clients are the API servers.
		state.Machines[name] = machine
	}
	state.Members = filtered(state.Members, func(id model.MemberID, _ model.MemberMarks) bool { return !foreign(id) })
	state.Founders = slices.DeleteFunc(slices.Clone(state.Founders), foreign)
	state.Marks, state.Resources = unprefixed(state.Marks), unprefixed(state.Resources)
	for id, resource := range state.Resources {
		state.Resources[id] = datastoreResource(resource)
	}
	facts.Members = filtered(facts.Members, func(id model.MemberID, _ model.MemberFacts) bool { return !foreign(id) })
	facts.Groups = filtered(facts.Groups, func(role string, _ model.Group) bool { return role == etcd.Role })
	facts.Resources, facts.Warnings = unprefixed(facts.Resources), nil
	return &narrow
}

func datastoreSpec(spec api.Spec) api.Spec {
	return api.Spec{
		Kind: etcd.Role, Version: etcdFor(parseVersion(spec.Version).Minor).String(), Source: artifact.AccessorySource(spec.Source),
		Config: withPrefix(spec.Config, etcd.Role), Metrics: spec.Metrics, Pools: datastorePools(spec.Pools),
	}
}

func datastorePools(pools map[string]api.Pool) map[string]api.Pool {
	narrow := map[string]api.Pool{}
	for name, pool := range pools {
		if !slices.Contains(pool.Roles, node.ControlPlane) {
			continue
		}
		nodes := map[string]api.Tuning{}
		for name, tuning := range pool.Nodes {
			nodes[name] = api.Tuning{Config: withPrefix(tuning.Config, etcd.Role)}
		}
		narrow[name] = api.Pool{Count: pool.Count, Zones: pool.Zones, Env: pool.Env, Config: withPrefix(pool.Config, etcd.Role), Nodes: nodes}
	}
	return narrow
}

// datastoreVersion keeps the release that a cluster has for as long as Kubernetes needs no newer minor.
func datastoreVersion(view *model.View) model.Version {
	var given model.Version
	for id, marks := range view.State.Members {
		if id.Name() == etcd.Role {
			given = later(given, parseVersion(marks.Version))
		}
	}
	if wanted := etcdFor(parseVersion(view.Target.Spec.Version).Minor); given.Minor < wanted.Minor {
		return wanted
	}
	return given
}

// checkDatastore returns what etcd's driver finds, at the places in the cluster's own spec.
func (d *Driver) checkDatastore(spec api.Spec) []api.Problem {
	narrow := datastoreSpec(spec)
	paths := map[string]string{}
	note := func(path string, settings map[string]string) {
		for key := range settings {
			paths[path+"config."+key] = path + "config." + etcd.Role + "." + key
		}
	}
	note("", narrow.Config)
	for name, pool := range narrow.Pools {
		note("pools."+name+".", pool.Config)
		for member, tuning := range pool.Nodes {
			note("pools."+name+".nodes."+member+".", tuning.Config)
		}
	}
	_, problems := d.etcd.Complete(narrow)
	for i, problem := range problems {
		if path, isSetting := paths[problem.Path]; isSetting {
			problems[i].Path = path
		} else if problem.Warning {
			problems[i].Message = "each control node is a member of etcd, and " + problem.Message
		}
	}
	return problems
}

// datastoreGoal returns etcd's goal, with its marks and resources under their names in the cluster.
func (d *Driver) datastoreGoal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := d.etcd.Goal(datastoreView(view), model.Pass{Nodes: controlNodes(pass.Nodes), Trust: pass.Trust.For(etcdPurpose)})
	if err != nil {
		return goal, err
	}
	goal.Marks = prefixed(goal.Marks)
	for i, resource := range goal.Resources {
		goal.Resources[i] = renamed(resource, func(id string) string { return etcdPrefix + id })
	}
	for i := range goal.Members {
		goal.Members[i].Bundle.Run.StopTimeout = etcdStopTimeout
	}
	return goal, nil
}

// datastoreResource returns one of etcd's resources under the name that its driver knows.
func datastoreResource(resource model.Resource) model.Resource {
	return renamed(resource, func(id string) string { return strings.TrimPrefix(id, etcdPrefix) })
}

func renamed(resource model.Resource, rename func(string) string) model.Resource {
	resource.ID, resource.DependsOn = rename(resource.ID), slices.Clone(resource.DependsOn)
	for i, id := range resource.DependsOn {
		resource.DependsOn[i] = rename(id)
	}
	return resource
}

// adoptDatastoreFacts copies what etcd's session has observed into the whole cluster's facts.
func adoptDatastoreFacts(facts *model.Facts, seen model.Facts) {
	maps.Copy(facts.Members, seen.Members)
	maps.Copy(facts.Groups, seen.Groups)
	maps.Copy(facts.Resources, prefixed(seen.Resources))
	facts.Position, facts.Impaired, facts.Warnings = seen.Position, seen.Impaired, append(facts.Warnings, seen.Warnings...)
}

// datastoreNetwork gives etcd's session a certificate from etcd's own CA.
type datastoreNetwork struct{ driver.Network }

func (n datastoreNetwork) TLS(ctx context.Context, view *model.View) (*tls.Config, error) {
	return tlsAs(ctx, n.Network, view, etcdPurpose, driver.Identity{CommonName: "root"})
}

// Backup writes a snapshot of etcd, which holds every object. Secrets stay encrypted in it.
func (d *Driver) Backup(ctx context.Context, from driver.Session, view *model.View, to io.Writer) error {
	s, ok := from.(*session)
	if !ok {
		return api.Errorf(api.CodeInternal, "a backup of Kubernetes needs a session of its driver")
	}
	return d.etcd.Backup(ctx, s.datastore, datastoreView(view), to)
}

// Inspect checks a snapshot of etcd, which does not say what release of Kubernetes wrote it.
func (d *Driver) Inspect(path string) (driver.Contents, error) {
	contents, err := d.etcd.Inspect(path)
	if err != nil {
		return driver.Contents{}, err
	}
	if written, newest := parseVersion(contents.Version), etcdFor(newestMinor); written.Minor > newest.Minor {
		return driver.Contents{}, api.Errorf(api.CodeInvalid, "the snapshot is of etcd %s, and Kubernetes gets etcd %s, which cannot read it", written.Series(), newest.Series()).
			WithRemedy("Downgrade that etcd to %s, and take the snapshot again.", newest.Series())
	}
	return driver.Contents{Position: contents.Position}, nil
}

func filtered[K comparable, V any](all map[K]V, keep func(K, V) bool) map[K]V {
	kept := map[K]V{}
	for key, value := range all {
		if keep(key, value) {
			kept[key] = value
		}
	}
	return kept
}

func prefixed(own map[string]string) map[string]string {
	all := make(map[string]string, len(own))
	for key, value := range own {
		all[etcdPrefix+key] = value
	}
	return all
}

func unprefixed[V any](all map[string]V) map[string]V {
	own := map[string]V{}
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, etcdPrefix); ok {
			own[name] = value
		}
	}
	return own
}
