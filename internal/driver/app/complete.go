package app

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

const defaultPool = "main"

// A review collects the problems of one spec.
type review struct {
	driver.Review
	pkg *pack.Package
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Complete fills in pools, roles and volumes, and checks the spec against its package. It leaves
// the defaults of settings out, so that a package's next version can change them.
func (d *Driver) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	if spec.Package == nil {
		return spec, []api.Problem{{Path: "package", Message: "is required for the kind app; name a built-in package, a folder or a .tgz"}}
	}
	pkg, err := d.find(*spec.Package)
	if err != nil {
		return spec, []api.Problem{{Path: "package", Message: err.Error()}}
	}
	if pkg == nil {
		return spec, nil
	}
	r := review{pkg: pkg}
	r.checkSoftware(spec)
	r.checkSettings("config", spec.Config)
	r.checkSecrets(spec)
	r.checkLinks(spec)
	if spec.Pools = maps.Clone(spec.Pools); len(spec.Pools) == 0 {
		spec.Pools = defaultPools(pkg)
	}
	for _, name := range sortedKeys(spec.Pools) {
		spec.Pools[name] = r.completePool("pools."+name, spec.Pools[name])
	}
	r.checkRequired(spec)
	r.checkCounts(spec.Pools)
	if len(r.Problems) == 0 {
		r.checkPorts(spec)
	}
	r.checkQuorums(spec.Pools)
	return spec, r.Problems
}

func (r *review) checkSoftware(spec api.Spec) {
	if version, err := model.ParseVersion(spec.Version); err == nil && !r.pkg.Software.Runs(version) {
		r.Refuse("version", "the package %s does not run %s; choose from %s", r.pkg.Name, version, strings.Join(r.pkg.Software.Versions, ", "))
	}
	if spec.Kafka != nil {
		r.Refuse("kafka", "is for the kind kafka, and this cluster is of kind app")
	}
	serves := false
	for _, role := range r.pkg.Roles.All {
		serves = serves || role.Ports.ByName[pack.MetricsPort] != nil
	}
	if spec.Metrics != nil && !serves {
		r.Refuse("metrics", "the package %s has no port named %s; remove this", r.pkg.Name, pack.MetricsPort)
	}
}

func (r *review) checkSettings(path string, config map[string]string) {
	for _, name := range sortedKeys(config) {
		if err := r.pkg.Settings.Check(name, config[name]); err != nil {
			r.Refuse(path+"."+name, "%v", err)
		} else if setting := r.pkg.Settings.Properties[name]; setting != nil && setting.Change == pack.ChangeNever && path != "config" {
			r.Refuse(path+"."+name, "is fixed for the whole cluster; set it in the cluster's own config")
		}
	}
}

func (r *review) checkSecrets(spec api.Spec) {
	for _, name := range sortedKeys(spec.SecretConfig) {
		if known := secretNames(r.pkg); !slices.Contains(known, name) {
			r.Refuse("secrets."+name, "the package has no such secret; %s", model.Suggest(name, known))
		} else if spec.SecretConfig[name] == nil {
			r.Refuse("secrets."+name, "is empty; write {file: PATH} or {env: NAME}")
		}
	}
}

func (r *review) checkRequired(spec api.Spec) {
	for _, name := range r.pkg.Settings.Required {
		if r.pkg.Settings.Properties[name].Secret {
			if spec.SecretConfig[name] == nil {
				r.Refuse("secrets."+name, "is required by the package; write {file: PATH} or {env: NAME}")
			}
			continue
		}
		for _, pool := range spec.Pools {
			if _, set := r.pkg.Settings.Resolve(spec.Config, pool.Config)[name]; !set {
				r.Refuse("config."+name, "is required by the package")
				break
			}
		}
	}
}

// CheckSecrets implements driver.SecretChecker.
func (d *Driver) CheckSecrets(spec api.Spec) []api.Problem {
	if len(spec.SecretConfig) == 0 {
		return nil
	}
	pkg, err := d.packageOf(spec)
	if err != nil {
		return nil // Complete says so.
	}
	var r review
	for _, name := range sortedKeys(spec.SecretConfig) {
		secret, setting := spec.SecretConfig[name], pkg.Settings.Properties[name]
		if secret == nil || secret.Value == nil || setting == nil || !setting.Secret {
			continue
		}
		if err := setting.Check(strings.TrimRight(string(secret.Value), "\r\n")); err != nil {
			r.Refuse("secrets."+name, "%v", err)
		}
	}
	return r.Problems
}

func (r *review) checkLinks(spec api.Spec) {
	for _, name := range sortedKeys(r.pkg.Links) {
		if _, linked := spec.Links[name]; !linked && !r.pkg.Links[name].Optional {
			r.Refuse("links."+name, "is required by the package; write links: {%s: CLUSTER}", name)
		}
	}
	for _, name := range sortedKeys(spec.Links) {
		if _, known := r.pkg.Links[name]; !known {
			r.Refuse("links."+name, "the package has no such link; %s", model.Suggest(name, sortedKeys(r.pkg.Links)))
		}
	}
}

// defaultPools puts all roles on the same nodes if they want as many, and else each in a pool of its own.
func defaultPools(pkg *pack.Package) map[string]api.Pool {
	pools, counts := map[string]api.Pool{}, map[int]bool{}
	for name, role := range pkg.Roles.All {
		pools[name], counts[*role.Count.Default] = api.Pool{Count: *role.Count.Default, Roles: []string{name}}, true
	}
	if len(counts) == 1 {
		return map[string]api.Pool{defaultPool: {Count: pools[pkg.Roles.Names[0]].Count}}
	}
	return pools
}

func (r *review) completePool(path string, pool api.Pool) api.Pool {
	if pool.Heap != "" || len(pool.JVMOptions) > 0 {
		r.Refuse(path, "heap and jvmOptions are for the kind kafka; a package takes its settings under config")
	}
	if len(pool.Roles) == 0 {
		pool.Roles = slices.Clone(r.pkg.Roles.Names)
	}
	volumes := map[string]api.Volume{}
	for i, name := range pool.Roles {
		role := r.pkg.Roles.ByName[name]
		if role == nil {
			r.Refuse(fmt.Sprintf("%s.roles.%d", path, i), "the package has no role %q; %s", name, model.Suggest(name, r.pkg.Roles.Names))
			continue
		}
		for _, volume := range role.Volumes {
			volumes[volume] = pool.Volumes[volume]
		}
	}
	for _, name := range sortedKeys(pool.Volumes) {
		if _, known := volumes[name]; !known {
			r.Refuse(path+".volumes."+name, "the pool's roles have no such volume; %s", model.Suggest(name, sortedKeys(volumes)))
		}
	}
	pool.Volumes = volumes
	r.checkSettings(path+".config", pool.Config)
	for _, node := range sortedKeys(pool.Nodes) {
		r.checkSettings(path+".nodes."+node+".config", pool.Nodes[node].Config)
	}
	return pool
}

// size returns how many members a role has, and the field that says so.
func size(pools map[string]api.Pool, role string) (total int, path string) {
	var paths []string
	for name, pool := range pools {
		if slices.Contains(pool.Roles, role) {
			total, paths = total+max(pool.Count, 0), append(paths, "pools."+name+".count")
		}
	}
	if len(paths) != 1 {
		return total, "pools"
	}
	return total, paths[0]
}

func (r *review) checkCounts(pools map[string]api.Pool) {
	for name, role := range r.pkg.Roles.All {
		switch total, path := size(pools, name); {
		case total < *role.Count.Min:
			r.Refuse(path, "the role %s needs at least %d, and would have %d", name, *role.Count.Min, total)
		case total > role.Count.Max:
			r.Refuse(path, "the role %s allows at most %d, and would have %d", name, role.Count.Max, total)
		}
	}
}

func (r *review) checkQuorums(pools map[string]api.Pool) {
	for name, role := range r.pkg.Roles.All {
		if role.Guard == pack.Quorum {
			r.Add(driver.CheckVoters(pools, name)...)
		}
		if total, path := size(pools, name); role.Guard == pack.Quorum && total > 0 && total%2 == 0 {
			r.Warn(path, "%d members survive no more failures than %d; use an odd number", total, total-1)
		}
	}
}
