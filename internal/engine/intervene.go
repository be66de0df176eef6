package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// An Intervention is a command that the cluster's user did not give.
type Intervention struct {
	// Record is the cluster as it was judged.
	Record model.Record
	Verb   api.Verb
	// Node, if set, is the one to cure.
	Node string
	// Type and Cause describe a new operation. One that is joined keeps its own.
	Type, Cause string
	Upkeep      bool
	// Within is as in Terms.
	Within func(ctx context.Context, tx *store.Tx, operation api.Operation) error
}

// Intervene starts an operation, or joins the record's. It accepts no risk, removes no node but
// the one to cure, and leaves a joined operation all that it was granted. It fails with
// api.CodeStale if the cluster is no longer as it was judged.
func (e *Engine) Intervene(ctx context.Context, i Intervention) (operation api.Operation, err error) {
	name := i.Record.Cluster.Name
	command := api.Command{Verb: i.Verb, Cluster: name}
	if i.Verb == api.VerbRestart || i.Verb == api.VerbReplace {
		command.Node = i.Node
	}
	var planned *change
	var joined *model.Operation
	terms := Terms{Cause: i.Cause, Upkeep: i.Upkeep}
	terms.vet = func(record model.Record) error {
		if record.Cluster.Name != name {
			return nil
		}
		joined = record.Operation
		return e.vetIntervention(i, record, planned)
	}
	terms.Within = func(ctx context.Context, tx *store.Tx, _ api.Accepted) error {
		record, err := tx.Record(ctx, name)
		if err != nil {
			return err
		}
		if record.Operation == nil {
			return movedOn(name)
		}
		record.Operation.Type = i.Type
		if joined != nil {
			reinstate(record.Operation, joined)
		}
		if err := tx.Save(ctx, record, nil); err != nil {
			return err
		}
		operation = record.Operation.Operation
		return i.Within(ctx, tx, operation)
	}
	_, err = e.submit(ctx, api.Submission{}, terms, func() ([]*change, error) {
		changes, err := e.changesOf(ctx, api.Request{Commands: []api.Command{command}})
		if err != nil {
			return nil, err
		}
		planned = changes[slices.IndexFunc(changes, func(c *change) bool { return c.name() == name })]
		planned.ask.KeepZone, planned.ask.Visit = true, true
		return changes, i.stillHolds(planned.record)
	})
	return operation, err
}

func movedOn(cluster string) error {
	return api.Errorf(api.CodeStale, "%s changed meanwhile, so nothing was begun", cluster).WithRemedy("Try again.")
}

func (i Intervention) stillHolds(now model.Record) error {
	was := i.Record
	same := now.Cluster.ID == was.Cluster.ID && now.Cluster.Target.Serial == was.Cluster.Target.Serial && (now.Operation == nil) == (was.Operation == nil)
	// Joining would resume a paused operation, which is for a person to do.
	if !same || now.Operation != nil && now.Operation.State == api.OperationPaused {
		return movedOn(was.Cluster.Name)
	}
	return nil
}

// vetIntervention judges a proposal against the record in the transaction that would store it.
func (e *Engine) vetIntervention(i Intervention, record model.Record, c *change) error {
	if err := i.stillHolds(record); err != nil {
		return err
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return err
	}
	// Planning has just looked again.
	if i.Node != "" && !slices.ContainsFunc(plan.Diagnose(kind, record, c.facts).Nodes, func(node plan.NodeDiagnosis) bool {
		return node.Name == i.Node && node.Ailment.Down()
	}) {
		return movedOn(c.name())
	}
	for _, node := range c.proposal.Plan.Removes {
		if node != i.Node && i.Verb != api.VerbPurge && !mayRemove(record, node) {
			return api.Errorf(api.CodeConsent, "it would also remove %s, which nobody has approved", node).WithRemedy("Review and apply the cluster's manifest.")
		}
	}
	old, seen := record.Cluster.State.Machines[i.Node].Node, c.facts.Machines[i.Node]
	if i.Verb == api.VerbReplace && old.Host != "" && !seen.Reachable && !seen.Gone &&
		slices.ContainsFunc(c.proposal.Target.Nodes, func(node model.Node) bool { return node.Host == old.Host }) {
		return api.Errorf(api.CodeInvalid, "there is no spare host in its zone").
			WithRemedy("List one and apply, or let the new node go to another zone: drover replace %s %s", c.name(), i.Node)
	}
	return nil
}

// mayRemove reports whether a node's removal was approved before.
func mayRemove(record model.Record, node string) bool {
	if record.Operation != nil {
		return slices.Contains(record.Operation.Grant.Destroy, node)
	}
	return slices.Contains(record.Cluster.Target.Replaced, node)
}

// reinstate gives a joined operation back its name, and the consent that the cure's plan did not need.
func reinstate(operation, before *model.Operation) {
	operation.Cause, operation.Type, operation.Upkeep = before.Cause, before.Type, before.Upkeep
	operation.By, operation.Correlation = before.By, before.Correlation
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	grant, given := &operation.Grant, before.Grant
	grant.Destroy, grant.Resources, grant.Waived = union(grant.Destroy, given.Destroy), union(grant.Resources, given.Resources), union(grant.Waived, given.Waived)
	grant.MaxMachines = max(grant.MaxMachines, given.MaxMachines)
}
