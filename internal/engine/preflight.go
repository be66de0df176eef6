package engine

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

const (
	parallelHosts = 128
	// preflightLimit is for a host's checks, and glanceLimit for seeing only its key.
	preflightLimit = time.Minute
	glanceLimit    = 3 * time.Second
	// reportLife is how long a plan's report stands in for its submission's.
	reportLife = time.Minute
)

// An inspection is the preflight of one host for one change.
type inspection struct {
	change *change
	demand model.Demand
	// glance is for a machine that did not answer: all that counts is whether its key is unknown.
	glance bool
	report provider.Report
}

// inspections lists the hosts that the changes make demands of, and those whose silence an
// unknown key could explain.
func (p *planning) inspections(changes []*change) []*inspection {
	var all []*inspection
	for _, c := range changes {
		if !p.live || c.fault != nil || !c.listsHosts() {
			continue
		}
		add := func(demand model.Demand, glance bool) {
			if _, checks := p.shared.Providers[demand.Machine.Provider.Kind].(provider.Preflighter); checks {
				all = append(all, &inspection{change: c, demand: demand, glance: glance})
			}
		}
		for _, demand := range c.proposal.Demands {
			if !c.silent(demand.Machine.Node.Name) {
				add(demand, false)
			}
		}
		for _, machine := range c.wantedMachines() {
			if c.silent(machine.Node.Name) {
				add(model.Demand{Machine: machine.Through(c.proposal.Target.Providers)}, true)
			}
		}
	}
	return all
}

func (c *change) silent(node string) bool {
	seen, asked := c.facts.Machines[node]
	return asked && !seen.Reachable && !seen.Gone
}

// wantedMachines are the existing ones that a change would rather reach than give up.
func (c *change) wantedMachines() []model.Machine {
	if command := c.ask.Command; command != nil && (command.Verb == api.VerbAbandon || command.Verb == api.VerbForgetHost) {
		return nil
	}
	nodes := c.proposal.Target.Nodes
	if c.proposal.Target.Delete {
		nodes = c.record.Cluster.Target.Nodes
	}
	var machines []model.Machine
	for _, node := range nodes {
		if machine := c.record.Cluster.State.Machines[node.Name]; machine.Created {
			machines = append(machines, machine)
		}
	}
	return machines
}

// preflight checks all hosts at once, and returns every problem in one error.
func (p *planning) preflight(ctx context.Context, changes []*change) error {
	all := p.inspections(changes)
	errs := together.Each(all, parallelHosts, func(_ int, in *inspection) error { return p.inspect(ctx, in) })
	var faults []error
	var unknown []api.Problem
	for i, in := range all {
		if errs[i] != nil {
			in.report.Problems = append(in.report.Problems, api.AsError(errs[i]))
		}
		key := in.report.Unknown
		switch {
		case key == nil:
			faults = append(faults, in.weigh()...)
		case !slices.ContainsFunc(unknown, func(other api.Problem) bool { return *other.HostKey == *key }):
			unknown = append(unknown, unknownKey(in.path(), key))
		}
	}
	faults = append(faults, sharedAddresses(all)...)
	faults = append(faults, listedTwice(all)...)
	faults = append(faults, p.checkRoutes(ctx, changes, all)...)
	if len(faults)+len(unknown) == 0 {
		return nil
	}
	var found api.Error
	if len(faults) > 0 {
		found = *api.AsError(merge(faults))
	}
	if len(unknown) > 0 {
		return keysNeedConsent(append(found.Problems, unknown...))
	}
	found.Message = "the hosts are not ready, so nothing was changed"
	return &found
}

func (p *planning) inspect(ctx context.Context, in *inspection) error {
	c, demand := in.change, in.demand
	demand.Machine.ID = "" // That of a new machine is a guess.
	key := caller.Project(ctx) + " " + model.Digest(demand) + c.record.Cluster.ID + model.Digest(acceptedKeys(ctx))
	var known bool
	if in.report, known = p.reports.take(key, p.now()); known && !p.park {
		return nil
	}
	limit := preflightLimit
	if in.glance {
		limit = glanceLimit
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := p.shared.WithProvider(limited, c.providers.opened(in.demand.Machine), func(source provider.Provider, machine model.Machine) error {
		if checker, ok := source.(provider.Preflighter); ok {
			demand.Machine = machine
			in.report = redacted(checker.Preflight(limited, c.record.Cluster.ID, demand), machine.Provider)
		}
		return nil
	})
	if err == nil && p.park && in.report.Unknown == nil && (in.glance || len(in.report.Problems) == 0) {
		p.reports.put(key, in.report, p.now())
	}
	return err
}

func redacted(report provider.Report, config api.Provider) provider.Report {
	redactor := redactorOf(config)
	for i, problem := range report.Problems {
		report.Problems[i] = api.AsError(redactor.Error(problem))
	}
	for i, warning := range report.Warnings {
		report.Warnings[i] = redactor.Text(warning)
	}
	return report
}

// weigh adds a report to its change, and returns the problems that stop it. Those of a host that
// already holds the node are only warnings if it did not answer, or if the change may be a cure.
func (in *inspection) weigh() (faults []error) {
	if in.glance {
		return nil
	}
	c, name := in.change, in.demand.Machine.Node.Name
	c.addPlatform(in.report.Platform)
	held := slices.ContainsFunc(c.record.Cluster.Target.Nodes, func(node model.Node) bool { return node.Name == name })
	lenient := held && (in.report.Platform == "" || c.ask.Command != nil || c.record.Operation != nil)
	warnings := &c.proposal.Plan.Warnings
	*warnings = append(*warnings, in.report.Warnings...)
	for _, problem := range in.report.Problems {
		if lenient {
			*warnings = append(*warnings, sentence(problem))
		} else {
			faults = append(faults, at(in.path(), problem))
		}
	}
	return faults
}

// path is that of the host's entry in the manifest.
func (in *inspection) path() string {
	node := in.demand.Machine.Node
	hosts := in.change.proposal.Target.Providers[node.Provider].AllHosts()
	if i := slices.IndexFunc(hosts, func(host api.Host) bool { return host.ID() == node.Host }); i >= 0 {
		return "providers." + node.Provider + ".hosts." + strconv.Itoa(i)
	}
	return "providers." + node.Provider
}

// sharedAddresses refuses a new node whose host has the cluster address of another, in the same
// cluster or from the same provider.
func sharedAddresses(all []*inspection) (faults []error) {
	type place struct{ scope, address string }
	holders := map[place]string{}
	claim := func(c *change, node model.Node, address string) (other string) {
		for _, scope := range []string{"cluster " + c.name(), "provider " + node.Provider} {
			if holder := holders[place{scope, address}]; holder == "" {
				holders[place{scope, address}] = node.Host
			} else if holder != node.Host {
				other = holder
			}
		}
		return other
	}
	seen := map[*change]bool{}
	for _, in := range all {
		if c := in.change; !seen[c] {
			seen[c] = true
			for _, machine := range c.wantedMachines() {
				claim(c, machine.Node, machine.Location.Address)
			}
		}
	}
	for _, in := range all {
		machine, address := in.demand.Machine, in.report.Address
		if machine.Created || address == "" {
			continue
		}
		if other := claim(in.change, machine.Node, address); other != "" {
			faults = append(faults, at(in.path(), api.Errorf(api.CodeInvalid, "%s and %s both have the cluster address %s", machine.Node.Host, other, address).
				WithRemedy("If they are one host, list it once; if not, give each its own clusterAddress.")))
		}
	}
	return faults
}

// listedTwice refuses a new node whose host the plan also uses under another address. If both have
// one cluster address, sharedAddresses may have said so already.
func listedTwice(all []*inspection) (faults []error) {
	first := map[string]*inspection{}
	for _, in := range all {
		other, seen := first[in.report.Identity]
		if !seen || in.report.Identity == "" {
			first[in.report.Identity] = in
			continue
		}
		one, two := other.demand.Machine, in.demand.Machine
		said := other.report.Address == in.report.Address && (other.change == in.change || one.Node.Provider == two.Node.Provider)
		if one.Node.Host != two.Node.Host && (!one.Created || !two.Created) && !said {
			faults = append(faults, at(in.path(), api.Errorf(api.CodeInvalid, "%s and %s are the same host", two.Node.Host, one.Node.Host).
				WithRemedy("List it once.")))
		}
	}
	return faults
}
