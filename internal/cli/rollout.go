package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
)

func (a *app) rolloutCommand() *cobra.Command {
	return group("rollout", "Make one change across many clusters, in waves",
		a.rolloutStartCommand(), a.rolloutListCommand(), a.rolloutShowCommand(), a.rolloutWatchCommand(),
		a.steeringCommand(api.RolloutPause, "pause NAME", "Start no more targets; those that run go on", "drover rollout pause etcd-3-7"),
		a.steeringCommand(api.RolloutResume, "resume NAME", "Go on with a paused or interrupted rollout, past the failures so far", "drover rollout resume etcd-3-7"),
		a.steeringCommand(api.RolloutApprove, "approve NAME", "Let the wave that waits for approval begin", "drover rollout approve etcd-3-7"),
		a.steeringCommand(api.RolloutCancel, "cancel NAME [CLUSTER]...", "Cancel a rollout, or some of its targets; those that run come to a safe rest",
			"drover rollout cancel etcd-3-7\ndrover rollout cancel etcd-3-7 coord"),
		a.steeringCommand(api.RolloutRetry, "retry NAME [CLUSTER]...", "Give all failed targets, or some, another turn in their next window",
			"drover rollout retry etcd-3-7\ndrover rollout retry etcd-3-7 coord --now"),
		a.steeringCommand(api.RolloutRollback, "rollback NAME", "Cancel a rollout, and take back what it did in reverse order", "drover rollout rollback etcd-3-7 --now"),
		a.rolloutNotificationsCommand(), a.rolloutRunnerCommand())
}

func (a *app) fleet(ctx context.Context) (api.Fleet, error) {
	service, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	fleet, ok := service.(api.Fleet)
	if !ok {
		return nil, api.Errorf(api.CodeFailed, "this service has no rollouts")
	}
	return fleet, nil
}

// onFleet makes the body of a command that needs the fleet.
func (a *app) onFleet(body func(context.Context, api.Fleet, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		fleet, err := a.fleet(command.Context())
		if err != nil {
			return err
		}
		return body(command.Context(), fleet, args)
	}
}

// addRolloutFlags gives a command those of changeFlags that mean something to a rollout.
func (a *app) addRolloutFlags(command *cobra.Command, flags *changeFlags, allows bool) {
	acceptChangeFlags(command)
	if allows {
		allow := command.Flags().Lookup("allow")
		allow.Value, allow.Hidden, allow.Usage = &flags.allow, false, "accept more risks than the file does: a comma list of RISK or RISK:CLUSTER"
	}
	command.Flags().BoolVar(&flags.detach, "detach", false, "run in the background, and return at once")
	flags.addTimeoutTo(command)
	a.agents.addTo(command)
}

func (a *app) rolloutStartCommand() *cobra.Command {
	var (
		flags  changeFlags
		path   string
		dryRun bool
	)
	command := a.withArgs(&cobra.Command{
		Use:   "start",
		Short: "Start a rollout and follow it; also takes up the same one if it is unfinished",
		Example: `drover rollout start -f examples/rollout.yaml --dry-run
drover rollout start -f examples/rollout.yaml`,
		RunE: func(command *cobra.Command, _ []string) error {
			if path == "" {
				return usage(command, "name a rollout's file with -f FILE")
			}
			return a.startRollout(command.Context(), path, dryRun, flags)
		},
	})
	command.Flags().StringVarP(&path, "file", "f", "", "the rollout's `FILE`, or - for standard input")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "plan every target, and change nothing")
	a.addRolloutFlags(command, &flags, true)
	return command
}

func (a *app) startRollout(ctx context.Context, path string, dryRun bool, flags changeFlags) error {
	var sheet manifest.Sheet
	spec, err := interruptible(ctx, func() (spec api.RolloutSpec, err error) {
		spec, sheet, err = manifest.LoadRollout(path, a.Stdin, a.Manifests, a.LookupEnv)
		return spec, err
	})
	if err != nil {
		return inFile("rollout", err)
	}
	spec.Allow = slices.Concat(spec.Allow, []string(flags.allow))
	fleet, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	if dryRun {
		plan, err := fleet.PlanRollout(ctx, spec)
		if err != nil {
			return onSheet(sheet, err)
		}
		if err := answer(a, plan, func() []screen.Text { return a.dryRunLines(plan) }); err != nil || plan.Outcomes[api.ProspectCannot] < len(plan.Targets) {
			return err
		}
		return api.Errorf(api.CodeInvalid, "the change fits no target, so the rollout would be refused")
	}
	rollout, err := fleet.StartRollout(ctx, spec)
	if err != nil {
		return onSheet(sheet, err)
	}
	a.prose().Line("Rollout %s: %s, on %s in %s.", screen.Bold.Of(rollout.Name), rollout.Change,
		count(rollout.Counts.Total(), "cluster"), count(len(rollout.Waves), "wave"))
	return a.seeRollout(ctx, fleet, rollout, viewing{changeFlags: flags, runs: true})
}

// inFile says what sort of file has the faults.
func inFile(what string, err error) error {
	result := asFailure(err)
	if len(result.Problems) > 0 {
		result.Message = count(len(result.Problems), "problem") + " in the " + what
	}
	return result
}

func onSheet(sheet manifest.Sheet, err error) error {
	result := asFailure(err)
	for i, p := range result.Problems {
		result.Problems[i] = placed(sheet.Locate(api.Problem{Path: p.Path, Message: p.Message}))
	}
	return result
}

func (a *app) steeringCommand(verb api.RolloutVerb, use, short, example string) *cobra.Command {
	var flags changeFlags
	var options api.Steering
	command := a.withArgs(&cobra.Command{
		Use: use, Short: short, Example: example,
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, args []string) error {
			options.Clusters, options.Allow = slices.Concat(options.Clusters, args[1:]), flags.allow
			rollout, err := fleet.SteerRollout(ctx, args[0], verb, options)
			switch {
			case err != nil:
				return err
			case verb == api.RolloutPause:
				return a.showRollout(ctx, fleet, rollout, api.TargetQuery{}, false)
			}
			view := viewing{changeFlags: flags, runs: true, steered: true, cancels: verb == api.RolloutCancel, only: options.Clusters}
			return a.seeRollout(ctx, fleet, rollout, view)
		}),
	})
	if verb == api.RolloutPause {
		acceptChangeFlags(command)
		return command
	}
	a.addRolloutFlags(command, &flags, verb == api.RolloutRollback)
	switch verb {
	case api.RolloutApprove:
		command.Flags().IntVar(&options.Wave, "wave", 0, "approve the wave with this `NUMBER`, even ahead of its time")
	case api.RolloutCancel:
		command.Flags().BoolVar(&options.Now, "now", false, "stop running operations after their present steps, and do not let them finish")
	case api.RolloutRetry, api.RolloutRollback:
		command.Flags().BoolVar(&options.Now, "now", false, "wait for no maintenance window")
	default:
	}
	return command
}

func (a *app) rolloutListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "list", Short: "List rollouts, newest first", Example: "drover rollout list",
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, _ []string) error {
			rollouts, err := fleet.Rollouts(ctx)
			if err != nil {
				return err
			}
			return answer(a, named("rollouts", rollouts), func() []screen.Text { return a.rolloutListLines(rollouts) })
		}),
	})
}

func (a *app) rolloutShowCommand() *cobra.Command {
	var state string
	command := a.withArgs(&cobra.Command{
		Use:   "show NAME [CLUSTER]",
		Short: "Show a rollout's waves, failures and targets, or one target",
		Example: `drover rollout show etcd-3-7
drover rollout show etcd-3-7 --state waiting`,
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, args []string) error {
			rollout, err := fleet.Rollout(ctx, args[0])
			if err != nil {
				return err
			}
			return a.showRollout(ctx, fleet, rollout, api.TargetQuery{State: api.RolloutState(state), Cluster: optional(args, 1)}, true)
		}),
	})
	command.Flags().StringVar(&state, "state", "", "list only the targets in this `STATE`")
	return command
}

// showRollout gives a rollout as the command's result. JSON always has the targets.
func (a *app) showRollout(ctx context.Context, fleet api.Fleet, rollout api.Rollout, query api.TargetQuery, withTargets bool) (err error) {
	if withTargets || a.format == formatJSON {
		if rollout.Targets, err = fleet.RolloutTargets(ctx, rollout.Name, query); err != nil {
			return err
		}
		rollout.Targets = orEmpty(rollout.Targets)
	}
	return answer(a, rollout, func() []screen.Text {
		return paragraphs(a.rolloutLines(rollout), a.targetLines(rollout, query != api.TargetQuery{}), a.nextStepLines(rollout))
	})
}

func (a *app) rolloutWatchCommand() *cobra.Command {
	var flags changeFlags
	command := a.withArgs(&cobra.Command{
		Use: "watch NAME", Short: "Follow a rollout until it ends or needs a person", Example: "drover rollout watch etcd-3-7",
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, args []string) error {
			rollout, err := fleet.Rollout(ctx, args[0])
			if err != nil {
				return err
			}
			return a.seeRollout(ctx, fleet, rollout, viewing{changeFlags: flags})
		}),
	})
	flags.addTimeoutTo(command)
	return command
}

func (a *app) rolloutNotificationsCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "notifications NAME", Short: "List a rollout's notifications, and whether each was delivered", Example: "drover rollout notifications etcd-3-7",
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, args []string) error {
			deliveries, err := fleet.Deliveries(ctx, args[0], 0, 0)
			if err != nil {
				return err
			}
			return answer(a, named("notifications", deliveries), func() []screen.Text { return deliveryLines(deliveries) })
		}),
	})
}
