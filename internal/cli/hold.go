package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// cared is served for a command on holds or maintenance.
func (a *app) cared(command *cobra.Command, body func(context.Context, api.Care, []string) error) *cobra.Command {
	acceptChangeFlags(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		care, ok := service.(api.Care)
		if !ok {
			return api.Errorf(api.CodeFailed, "this service keeps no holds and does no maintenance")
		}
		return body(ctx, care, args)
	})
	return a.withArgs(command)
}

// A holding is the JSON answer of hold and unhold.
type holding struct {
	Cluster string    `json:"cluster"`
	Hold    *api.Hold `json:"hold"`
}

func (a *app) holdCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "hold CLUSTER",
		Short: "Stop repair, autoscaling and rollouts on a cluster",
		Long:  "Your own commands still work, and an operation under way goes on. Maintenance waits too, unless certificates are about to expire.",
		Example: `drover hold coord --for 4h
drover hold coord --reason "looking into slow disks"`,
	}
	span := command.Flags().String("for", "", "end it after this `DURATION`, such as 4h or 2d; by default it lasts until unhold")
	reason := command.Flags().String("reason", "", "say why, for those who see it in status")
	return a.cared(command, func(ctx context.Context, care api.Care, args []string) error {
		if command.Flags().Changed("for") && *span == "" {
			return usage(command, "--for needs a duration, such as 4h")
		}
		hold, err := care.Hold(ctx, args[0], api.HoldRequest{For: api.Duration(*span), Reason: *reason})
		if err != nil {
			return err
		}
		return answer(a, holding{args[0], &hold}, func() []screen.Text {
			return []screen.Text{screen.Format("%s is on hold %s", screen.Bold.Of(args[0]), a.holdText(args[0], hold))}
		})
	})
}

func (a *app) unholdCommand() *cobra.Command {
	command := &cobra.Command{Use: "unhold CLUSTER", Short: "Let repair, autoscaling and rollouts go on", Example: "drover unhold coord"}
	return a.cared(command, func(ctx context.Context, care api.Care, args []string) error {
		if err := care.Unhold(ctx, args[0]); err != nil {
			return err
		}
		return answer(a, holding{Cluster: args[0]}, func() []screen.Text {
			return []screen.Text{screen.Format("%s is not on hold.", screen.Bold.Of(args[0]))}
		})
	})
}

func (a *app) holdText(cluster string, hold api.Hold) screen.Text {
	text := "until " + a.command("drover unhold %s", cluster)
	if !hold.Until.IsZero() {
		text = screen.Format("until %s", moment(hold.Until))
	}
	if hold.By != "" {
		text += screen.Format(", by %s", hold.By)
	}
	if hold.Reason != "" {
		text += screen.Format(" (%s)", hold.Reason)
	}
	return text
}

// careLines are a status's on drift, hold, repair and maintenance.
func (a *app) careLines(status api.Status) (lines []screen.Text) {
	if status.Drifted {
		lines = append(lines, "  drift: it differs from its spec; to see how, plan its manifest")
	}
	if status.Hold != nil {
		lines = append(lines, "  hold: "+a.holdText(status.Name, *status.Hold))
	}
	if status.Repair != nil {
		lines = append(lines, screen.Format("  repair: %s", status.Repair.Message))
	}
	if upkeep := status.Maintenance; upkeep != nil && upkeep.State != api.UpkeepNone {
		lines = append(lines, "  maintenance: "+upkeepText(*upkeep))
	}
	if upkeep := status.Maintenance; upkeep != nil && upkeep.LastFailure != nil {
		failure := upkeep.LastFailure
		lines = append(lines, screen.Format("  failed maintenance: %s at %s: %s", failure.Task, moment(failure.Time), failure.Error.Message))
	}
	return lines
}

// careSummary is for a list's row of a cluster that has no operation.
func careSummary(status api.Status) screen.Text {
	switch {
	case status.Hold != nil:
		return "on hold"
	case status.Maintenance != nil && status.Maintenance.State != api.UpkeepNone:
		return screen.Format("maintenance: %s", status.Maintenance.State)
	}
	return cell("")
}
