package trial

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// etcdVersion is that of the cluster that is made for a package that must link to one.
const etcdVersion = "3.6"

// DefaultManifest returns one that runs the package with its defaults.
// It fails for a package that needs more than that.
func DefaultManifest(p *pack.Package) (api.Manifest, error) {
	needs := func(what string) error {
		return api.Errorf(api.CodeInvalid, "%s needs %s, so it cannot be tested with its defaults", p.Name, what).
			WithRemedy("Name a manifest that runs it, with -f FILE.")
	}
	file := api.Manifest{APIVersion: api.Version, Name: "test", Clusters: map[string]api.Spec{}}
	first, _ := upgradePath(p)
	spec := api.Spec{Kind: api.AppKind, Version: first, Package: &api.PackageRef{Name: p.Name}, Links: map[string]api.Link{}}
	for _, name := range p.Settings.Required {
		if setting := p.Settings.Properties[name]; setting == nil || setting.Default == nil {
			return file, needs("the setting " + name)
		}
	}
	for name, link := range p.Links {
		if link.Optional {
			continue
		}
		if link.Kind != "etcd" {
			return file, needs("the link " + name)
		}
		spec.Links[name] = api.Link{Cluster: "linked-etcd"}
		file.Clusters["linked-etcd"] = api.Spec{Kind: link.Kind, Version: etcdVersion, Pools: map[string]api.Pool{"main": {Count: 1}}}
	}
	file.Clusters[p.Name] = spec
	return file, nil
}

// upgradePath returns the oldest version from which a newer one can be reached, and that one.
// With no such pair it returns the newest and nothing.
func upgradePath(p *pack.Package) (from, to string) {
	versions := slices.Clone(p.Software.Versions)
	slices.SortFunc(versions, func(a, b string) int { return parsed(a).Compare(parsed(b)) })
	for _, version := range versions {
		if next := upgradeFrom(p, version); next != "" {
			return version, next
		}
	}
	return versions[len(versions)-1], ""
}

// upgradeFrom returns the newest version that members can roll to, or nothing.
func upgradeFrom(p *pack.Package, from string) (to string) {
	for _, version := range p.Software.Versions {
		if parsed(version).Compare(parsed(cmp.Or(to, from))) > 0 && p.Software.Allows(parsed(from), parsed(version)) {
			to = version
		}
	}
	return to
}

func parsed(text string) model.Version {
	version, _ := model.ParseVersion(text) // The package and the manifest have been checked.
	return version
}

// otherSetting finds a setting that may change, and a value that its schema accepts. The author's
// own examples come first.
func otherSetting(p *pack.Package, config map[string]string) (name, value string) {
	present := p.Settings.Resolve(config)
	for _, guess := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(p.Settings.Properties)) {
			setting := p.Settings.Properties[name]
			candidates := setting.Examples
			if guess {
				candidates = guesses(setting, present[name])
			}
			for _, value := range candidates {
				if !setting.Secret && setting.Change != pack.ChangeNever && value != present[name] && setting.Check(value) == nil {
					return name, value
				}
			}
		}
	}
	return "", ""
}

// guesses are close to the present value. Free text has none, since only the software knows what it takes.
func guesses(setting *pack.Setting, present string) []string {
	number, err := strconv.Atoi(present)
	switch {
	case len(setting.Enum) > 0:
		return setting.Enum
	case setting.Type == pack.Boolean:
		return []string{"true", "false"}
	case setting.Type == pack.Integer && err == nil:
		return []string{strconv.Itoa(number + 1), strconv.Itoa(number - 1)}
	}
	return nil
}

// room returns by how many nodes a pool can grow in the test: two for a quorum, so that its size stays odd.
func room(p *pack.Package, status api.Status, pool string) int {
	members, roles := map[string]int{}, map[string]bool{}
	for _, node := range status.Nodes {
		for _, member := range node.Members {
			for role := range strings.SplitSeq(member.Role, ",") {
				members[role]++
				roles[role] = roles[role] || node.Pool == pool
			}
		}
	}
	wanted, most := 1, 2
	for name, role := range p.Roles.All {
		if roles[name] && role.Guard == pack.Quorum {
			wanted = 2
		}
		if roles[name] && role.Count.Max > 0 {
			most = min(most, role.Count.Max-members[name])
		}
	}
	return min(wanted, most)
}
