package driver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
)

// CheckVoters refuses bounds under which a server could, by itself, leave a role whose members
// vote unable to survive a failure. The pools have their roles filled in.
func CheckVoters(pools map[string]api.Pool, role string) (problems []api.Problem) {
	const safe = 3
	fewest, moving := 0, []string{}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		switch pool := pools[name]; {
		case !slices.Contains(pool.Roles, role):
		case pool.Autoscale != nil && pool.Autoscale.Min < pool.Autoscale.Max:
			fewest, moving = fewest+pool.Autoscale.Min, append(moving, name)
		default:
			fewest += pool.Count
		}
	}
	if fewest >= safe {
		return nil
	}
	for _, name := range moving {
		problems = append(problems, api.Problem{Path: "pools." + name + ".autoscale.min", Message: fmt.Sprintf(
			"these nodes vote, and autoscaling could leave %d, which survive no failure; keep at least %d, or autoscale a pool without the role %s",
			fewest, safe, role)})
	}
	return problems
}
