package manifest

import (
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// pools checks a cluster's pools, and reports whether their nodes are within the limit.
func (c *checker) pools(path string, pools map[string]api.Pool) bool {
	const tooMany = "%d nodes are more than the %d that a cluster may have; split it into several"
	total, fits := 0, true
	for name, pool := range inOrder(pools) {
		path := join(path, name)
		c.label(path, name, maxPoolName)
		c.autoscale(path, pool)
		pool.Count = pool.FirstCount()
		c.pool(path, name, pool)
		switch {
		case pool.Count < 0:
			c.failf(path+".count", "%d is not a number of nodes; use 0 or more", pool.Count)
		case pool.Count > api.MaxNodes:
			c.failf(path+".count", tooMany, pool.Count, api.MaxNodes)
			fits = false
		default:
			total += pool.Count
		}
	}
	if total > api.MaxNodes {
		c.rejectf(path, tooMany, total, api.MaxNodes)
	}
	return fits && total <= api.MaxNodes
}

func (c *checker) pool(path, name string, pool api.Pool) {
	c.providerReference(path+".provider", pool.Provider)
	c.distinct(path+".roles", pool.Roles)
	for i, zone := range pool.Zones {
		if problem := zoneProblem(zone); problem != "" {
			c.failf(path+".zones."+strconv.Itoa(i), "%s", problem)
		}
	}
	c.distinct(path+".zones", pool.Zones)
	c.named(path+".hosts", pool.Hosts)
	c.placement(path, pool)
	c.cloudPool(path, pool)
	c.loginKeys(path+".sshKeys", pool.SSHKeys)
	c.named(path+".config", pool.Config)
	for variable := range inOrder(pool.Env) {
		if !variableForm.MatchString(variable) {
			c.failf(join(path+".env", variable),
				"is not the name of a variable; use letters, digits and underscores, with no digit first")
		}
	}
	for volumeName, volume := range inOrder(pool.Volumes) {
		path := join(path+".volumes", volumeName)
		c.label(path, volumeName, maxLabel)
		if volume.Path != "" && !strings.HasPrefix(volume.Path, "/") {
			c.failf(path+".path", "%q is on the node's machine, so it must be absolute; start it with /", clip(volume.Path))
		}
	}
	for node, tuning := range inOrder(pool.Nodes) {
		path := join(path+".nodes", node)
		digits, inPool := strings.CutPrefix(node, name+"-")
		if number, err := strconv.Atoi(digits); !inPool || err != nil || number < 1 || strconv.Itoa(number) != digits {
			c.rejectf(path, "is not a node of this pool; they are named %s-1, %[1]s-2 and so on", clip(name))
		}
		c.named(path+".config", tuning.Config)
	}
}

func (c *checker) providerReference(path, name string) {
	const mostChoices = 100
	_, defined := c.providers[name]
	switch {
	case name == "" || defined || c.stopped || c.faulted.covers("providers"):
	case c.options.lacksProviderKind(name):
		c.lacking(path, "provider kind", name, c.options.ProviderKinds)
	case builtInProvider(name):
	case len(c.providers) > mostChoices:
		c.failf(path, "unknown provider %q; define it under providers", clip(name))
	default:
		choices := []string{api.LocalProvider}
		if !c.options.lacksProviderKind(api.SandboxProvider) {
			choices = append(choices, api.SandboxProvider)
		}
		for choice := range c.providers {
			if !builtInProvider(choice) {
				choices = append(choices, clip(choice))
			}
		}
		c.failf(path, "unknown provider %q; %s", clip(name), suggest(name, choices))
	}
}
