package app

import (
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pack"
)

func (r *review) checkPorts(spec api.Spec) {
	for _, name := range sortedKeys(spec.Pools) {
		if _, err := poolPorts(r.pkg, spec, spec.Pools[name]); err != nil {
			r.Refuse("pools."+name, "%v", err)
		}
	}
}

// poolPorts names, by port, what the members on a pool's nodes bind.
func poolPorts(pkg *pack.Package, spec api.Spec, pool api.Pool) (map[int]string, error) {
	scope, bound := pkg.StandIn(1), map[int]string{}
	scope.Settings, scope.Extra = pkg.Settings.Typed(pkg.Settings.Resolve(spec.Config, pool.Config))
	for roleName, role := range pkg.Roles.All {
		if !slices.Contains(pool.Roles, roleName) {
			continue
		}
		ports, err := portsOf(role, spec, scope)
		if err != nil {
			return nil, err
		}
		for _, name := range role.Ports.Names {
			what := fmt.Sprintf("the %s port of %s", name, roleName)
			if other := bound[ports[name]]; other != "" {
				return nil, fmt.Errorf("%d would be both %s and %s", ports[name], other, what)
			}
			if ports[name] != 0 {
				bound[ports[name]] = what
			}
		}
	}
	return bound, nil
}

func portsOf(role *pack.Role, spec api.Spec, scope *pack.Scope) (ports map[string]int, err error) {
	ports = make(map[string]int, len(role.Ports.Names))
	for _, name := range role.Ports.Names {
		if name == pack.MetricsPort && spec.Metrics != nil {
			ports[name] = spec.Metrics.Port
		} else if ports[name], err = role.Port(name, scope); err != nil {
			return nil, err
		}
	}
	return ports, nil
}
