package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

const upkeepTasks = "TASK is renew-certificates, upgrade-agent or defragment. Its failure does not mark the cluster as failed."

func (a *app) maintenanceCommand() *cobra.Command {
	return group("maintenance", "Announce or start the service's own work on a cluster, as an admin",
		a.announceCommand(), a.maintenanceStartCommand(),
		a.cared(&cobra.Command{
			Use:     "ask CLUSTER REASON",
			Short:   "Show in a cluster's status that its user must do something",
			Example: `drover maintenance ask coord "open port 22 to the new bastion"`,
		}, func(ctx context.Context, care api.Care, args []string) error {
			return a.setUpkeep(ctx, care, args[0], api.UpkeepRequest{State: api.UpkeepActionNeeded, Reason: args[1]})
		}),
		a.cared(&cobra.Command{
			Use:     "cancel CLUSTER",
			Short:   "Take back what was announced or asked, and clear the last failure",
			Example: "drover maintenance cancel coord",
		}, func(ctx context.Context, care api.Care, args []string) error {
			return a.setUpkeep(ctx, care, args[0], api.UpkeepRequest{State: api.UpkeepNone})
		}))
}

func (a *app) announceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "announce CLUSTER TASK",
		Short:   "Show a task as pending, for a server to do in the cluster's next window",
		Long:    upkeepTasks,
		Example: "drover maintenance announce coord defragment --not-before 2027-01-09T02:00:00Z",
	}
	reason := command.Flags().String("reason", "", "say why, for those who see it in status")
	notBefore := command.Flags().String("not-before", "", "the earliest `TIME` for it, such as 2027-01-09T02:00:00Z")
	return a.cared(command, func(ctx context.Context, care api.Care, args []string) (err error) {
		request := api.UpkeepRequest{State: api.UpkeepPending, Task: api.UpkeepTask(args[1]), Reason: *reason}
		if command.Flags().Changed("not-before") {
			if request.NotBefore, err = time.Parse(time.RFC3339, *notBefore); err != nil {
				return usage(command, "--not-before must be a time such as 2027-01-09T02:00:00Z, not %q", *notBefore)
			}
		}
		return a.setUpkeep(ctx, care, args[0], request)
	})
}

func (a *app) maintenanceStartCommand() *cobra.Command {
	var c change
	command := &cobra.Command{
		Use:     "start CLUSTER TASK",
		Short:   "Do a task now, whatever the window, and wait for it",
		Long:    upkeepTasks,
		Example: "drover maintenance start coord renew-certificates",
	}
	reason := command.Flags().String("reason", "", "say why, for those who see it in status")
	c.addTimeoutTo(command)
	return a.cared(command, func(ctx context.Context, care api.Care, args []string) error {
		service, err := a.connect(ctx)
		if err != nil {
			return err
		}
		a.outliveReaders()
		after, err := lastEvent(ctx, service)
		if err != nil {
			return err
		}
		upkeep, err := care.SetUpkeep(ctx, args[0], api.UpkeepRequest{State: api.UpkeepUnplanned, Task: api.UpkeepTask(args[1]), Reason: *reason})
		if err != nil {
			return err
		}
		result := &outcome{}
		if result.Operations, err = findOperations(ctx, service, []string{upkeep.Operation}); err != nil {
			return err
		}
		return a.finish(ctx, result, a.see(ctx, service, c, after, result))
	})
}

func (a *app) setUpkeep(ctx context.Context, care api.Care, cluster string, request api.UpkeepRequest) error {
	upkeep, err := care.SetUpkeep(ctx, cluster, request)
	if err != nil {
		return err
	}
	return answer(a, upkeep, func() []screen.Text {
		return []screen.Text{screen.Format("Maintenance of %s: %s", screen.Bold.Of(cluster), upkeepText(upkeep))}
	})
}

func upkeepText(upkeep api.Upkeep) screen.Text {
	text := screen.Format("%s", upkeep.State)
	if upkeep.Task != "" {
		text += screen.Format(", %s", upkeep.Task)
	}
	if !upkeep.NotBefore.IsZero() {
		text += screen.Format(", not before %s", moment(upkeep.NotBefore))
	}
	if upkeep.Reason != "" {
		text += screen.Format(" (%s)", upkeep.Reason)
	}
	return text
}
