package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) operationCommand() *cobra.Command {
	command := group("operation", "List, watch, cancel and resume operations",
		a.operationListCommand(), a.operationShowCommand(), a.operationWatchCommand(),
		a.operationCancelCommand(), a.operationRetryCommand())
	command.Long = "An OPERATION is an ID, or the name of a cluster for its newest one."
	return command
}

// findOperations reads operations by their IDs or clusters.
func findOperations(ctx context.Context, service api.Service, names []string) ([]api.Operation, error) {
	var found []api.Operation
	for _, name := range names {
		operation, err := service.Operation(ctx, name)
		if api.HasCode(err, api.CodeNotFound) {
			if ofCluster, _ := service.Operations(ctx, name); len(ofCluster) > 0 {
				operation, err = ofCluster[0], nil
			}
		}
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(found, func(other api.Operation) bool { return other.ID == operation.ID }) {
			found = append(found, operation)
		}
	}
	return found, nil
}

func (a *app) operationListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "list [CLUSTER]",
		Short:   "List operations, newest first",
		Example: "drover operation list coord",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			operations, err := service.Operations(ctx, optional(args, 0))
			if err != nil {
				return err
			}
			return answer(a, named("operations", operations), func() []screen.Text { return a.operationTable(operations) })
		}),
	})
}

func (a *app) operationTable(operations []api.Operation) []screen.Text {
	if len(operations) == 0 {
		return []screen.Text{"There are no operations yet. Each change to a cluster makes one."}
	}
	rows := [][]screen.Text{screen.Header("ID", "CLUSTER", "STATE", "STEPS", "CREATED", "TOOK", "CAUSE")}
	for _, operation := range operations {
		state, took := tinted(operation.State), cell("")
		if operation.Interrupted && !over(operation) {
			state = tinted("interrupted")
		}
		if operation.State.Ended() {
			took = cell(span(operation.Finished.Sub(operation.Created)))
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(operation.ID), cell(operation.Cluster), state,
			screen.Format("%d/%d", operation.Step, operation.Steps), cell(moment(operation.Created)), took, cell(operation.Cause)})
	}
	return screen.Table("", rows)
}

func (a *app) operationLines(operation api.Operation) []screen.Text {
	lines := []screen.Text{screen.Format("Operation %s (%s, to revision %d of %s): %s", screen.Bold.Of(operation.ID),
		operation.Cause, operation.Revision, operation.Cluster, standing(operation))}
	lines = append(lines, a.detailLines(operation)...)
	switch {
	case !operation.Interrupted || over(operation):
	case a.remote():
		lines = append(lines, "  It waits for a server to take it up.")
	default:
		lines = append(lines, "  No process is running it. To resume: "+a.command("drover operation retry %s", operation.ID))
	}
	return lines
}

func (a *app) operationShowCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "show OPERATION",
		Short:   "Show where an operation stands, and its latest events",
		Example: "drover operation show coord",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			found, err := findOperations(ctx, service, args)
			if err != nil {
				return err
			}
			if a.format == formatJSON {
				return writeJSON(a, found[0])
			}
			events, err := service.Events(ctx, api.EventQuery{Operations: []string{found[0].ID}, Latest: true, Limit: 40})
			var story []screen.Text
			for _, event := range events {
				story = append(story, a.eventLine(event))
			}
			a.stdout.Lines(paragraphs(a.operationLines(found[0]), story)...)
			return err
		}),
	})
}

func (a *app) operationWatchCommand() *cobra.Command {
	var c change
	command := &cobra.Command{
		Use:     "watch OPERATION...",
		Short:   "Follow operations until they end",
		Long:    "It only looks: Ctrl-C leaves them as they are. It exits 0 if all succeed.",
		Example: "drover operation watch coord --timeout 10m",
	}
	c.addTimeoutTo(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		after, err := lastEvent(ctx, service)
		if err != nil {
			return err
		}
		result := &outcome{}
		if result.Operations, err = findOperations(ctx, service, args); err != nil {
			return err
		}
		c.again = "drover operation watch " + strings.Join(operationIDs(result.Operations), " ")
		err = a.follow(ctx, service, result.Operations, after, c.timeout.length(), watcherBeats)
		a.report(ctx, service, c, result)
		return a.finish(ctx, result, a.verdict(ctx, c, result.Operations, err))
	})
	return a.withArgs(command)
}

func operationIDs(operations []api.Operation) []string {
	ids := make([]string, len(operations))
	for i, operation := range operations {
		ids[i] = operation.ID
	}
	return ids
}

func (a *app) operationCancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "cancel OPERATION",
		Short:   "End an operation where it stands",
		Long:    "It undoes nothing, and every machine stays on record. The next change goes on from there.",
		Example: "drover operation cancel coord",
	}
	acceptChangeFlags(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		found, err := findOperations(ctx, service, args)
		if err != nil {
			return err
		}
		operation, err := service.Cancel(ctx, found[0].ID)
		if err != nil {
			return err
		}
		return answer(a, operation, func() []screen.Text {
			lines := a.operationLines(operation)[:1]
			if operation.State == api.OperationCanceled {
				lines = append(lines, "The next change's plan shows whatever is left of it.",
					"To go on after all: "+a.command("drover operation retry %s", operation.ID))
			}
			return lines
		})
	})
	return a.withArgs(command)
}

func (a *app) operationRetryCommand() *cobra.Command {
	var c change
	command := &cobra.Command{
		Use:        "retry OPERATION...",
		Short:      "Resume interrupted or paused operations, or try failed or canceled ones again",
		Long:       "Resuming needs no new approval. Trying again starts a new operation, so it asks.",
		Example:    "drover operation retry coord",
		SuggestFor: []string{"resume"},
	}
	c.addTo(command, &a.agents)
	_ = command.Flags().MarkHidden("accept-host-keys") // A retry carries no request.
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		found, err := findOperations(ctx, service, args)
		if err != nil {
			return err
		}
		result := &outcome{}
		return a.finish(ctx, result, a.retry(ctx, service, c, found, result))
	})
	return a.withArgs(command)
}

func (a *app) retry(ctx context.Context, service api.Service, c change, found []api.Operation, result *outcome) error {
	a.outliveReaders()
	anew := false
	for _, operation := range found {
		a.prose().Lines(a.operationLines(operation)[0])
		anew = anew || operation.State == api.OperationFailed || operation.State == api.OperationCanceled
	}
	if err := a.consent(ctx, question{text: "Try again?", yes: c.yes || !anew}); err != nil {
		return err
	}
	after, err := lastEvent(ctx, service)
	if err != nil {
		return err
	}
	var failures []*failure
	for _, operation := range found {
		// One that has succeeded since it was interrupted is what the user wanted.
		if operation.State != api.OperationSucceeded {
			if operation, err = service.Retry(ctx, operation.ID, c.allow); err != nil {
				failures = append(failures, asFailure(err))
				continue
			}
		}
		result.Operations = append(result.Operations, operation)
	}
	if len(result.Operations) > 0 {
		if err := a.see(ctx, service, c, after, result); err != nil {
			failures = slices.Insert(failures, 0, asFailure(err))
		}
	}
	return merge(failures)
}
