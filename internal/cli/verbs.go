package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

const byAddress = "NODE may be its host's address."

// verb makes a command that changes the cluster named by its first argument.
func (a *app) verb(command *cobra.Command, build func(args []string) (api.Command, error)) *cobra.Command {
	return a.verbWith(new(change), command, build)
}

// movingVerb is verb for a command that can move data between members.
func (a *app) movingVerb(command *cobra.Command, build func(args []string) (api.Command, error)) *cobra.Command {
	var c change
	c.throttle.addTo(command)
	return a.verbWith(&c, command, build)
}

func (a *app) verbWith(c *change, command *cobra.Command, build func(args []string) (api.Command, error)) *cobra.Command {
	c.addTo(command, &a.agents)
	command.RunE = func(command *cobra.Command, args []string) error {
		order, err := build(args)
		if err != nil {
			return err
		}
		order.Cluster = args[0]
		c.asks = []ask{{request: api.Request{Commands: []api.Command{order}}}}
		return a.change(command.Context(), *c)
	}
	return a.withArgs(command)
}

// simply builds a command from a cluster and perhaps a node.
func simply(verb api.Verb) func([]string) (api.Command, error) {
	return func(args []string) (api.Command, error) {
		return api.Command{Verb: verb, Node: optional(args, 1)}, nil
	}
}

func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

func (a *app) scaleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "scale CLUSTER POOL COUNT",
		Short:   "Change the number of nodes in a pool",
		Long:    "The count is an override: it stays until the manifest's own count changes, or apply is given --overwrite.",
		Example: "drover scale coord main 5",
	}
	return a.movingVerb(command, func(args []string) (api.Command, error) {
		nodes, err := strconv.Atoi(args[2])
		if err != nil || nodes < 0 || nodes > api.MaxNodes {
			return api.Command{}, usage(command, "COUNT must be a whole number from 0 to %d, not %q", api.MaxNodes, args[2])
		}
		return api.Command{Verb: api.VerbScale, Pool: args[1], Count: nodes}, nil
	})
}

func (a *app) replaceCommand() *cobra.Command {
	return a.movingVerb(&cobra.Command{
		Use:     "replace CLUSTER NODE",
		Short:   "Put a new node in the place of one, even a dead one",
		Long:    "It joins an operation that is waiting for that node, and so gets it going again. " + byAddress,
		Example: "drover replace coord main-2",
	}, simply(api.VerbReplace))
}

func (a *app) nodeCommand() *cobra.Command {
	return group("node", "Take a node out for work on its host, and bring it back",
		a.verb(&cobra.Command{
			Use:     "out CLUSTER NODE",
			Short:   "Stop a node under the guards; it keeps its data and is never repaired",
			Long:    byAddress,
			Example: "drover node out coord main-2",
		}, simply(api.VerbNodeOut)),
		a.verb(&cobra.Command{
			Use:     "in CLUSTER NODE",
			Short:   "Bring a node back, and wait until it has caught up",
			Long:    byAddress,
			Example: "drover node in coord main-2",
		}, simply(api.VerbNodeIn)))
}

func (a *app) restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restart CLUSTER [NODE]",
		Short: "Restart one node, or all in turn, under the guards",
		Example: `drover restart coord
drover restart coord main-2
drover restart coord --reboot`,
	}
	reboot := command.Flags().Bool("reboot", false, "reboot the machines too, as for a new kernel")
	return a.verb(command, func(args []string) (api.Command, error) {
		return api.Command{Verb: api.VerbRestart, Node: optional(args, 1), Reboot: *reboot}, nil
	})
}

func (a *app) stopCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:     "stop CLUSTER",
		Short:   "Stop every member, and keep the data",
		Long:    "Clients lose their service until it is started. Asking for it is consent to that.",
		Example: "drover stop coord",
	}, simply(api.VerbStop))
}

func (a *app) startCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:     "start CLUSTER",
		Short:   "Start a stopped cluster",
		Example: "drover start coord",
	}, simply(api.VerbStart))
}

func (a *app) rotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate-certificates CLUSTER",
		Short: "Give members new certificates, or change the CA",
		Long: "--ca comes to rest with both CAs trusted, and env giving both. " +
			"Once every client has the new one, --finish switches to it and drops the old.",
		Example: `drover rotate-certificates coord
drover rotate-certificates coord --ca
drover rotate-certificates coord --finish`,
	}
	ca := command.Flags().Bool("ca", false, "begin to change the CA")
	finish := command.Flags().Bool("finish", false, "switch to the new CA, and drop the old")
	return a.verb(command, func([]string) (api.Command, error) {
		switch {
		case *ca && *finish:
			return api.Command{}, usage(command, "--ca and --finish are two commands: between them, give clients the new CA")
		case *ca:
			return api.Command{Verb: api.VerbRotateCA}, nil
		case *finish:
			return api.Command{Verb: api.VerbFinishRotation}, nil
		default:
			return api.Command{Verb: api.VerbRotateCertificates}, nil
		}
	})
}

func (a *app) defragmentCommand() *cobra.Command {
	command := &cobra.Command{
		Use:        "defragment CLUSTER",
		Short:      "Give back unused space, one member at a time",
		Example:    "drover defragment coord --compact",
		SuggestFor: []string{"defrag", "compact"},
	}
	compact := command.Flags().Bool("compact", false, "first drop the history of old values")
	return a.verb(command, func([]string) (api.Command, error) {
		return api.Command{Verb: api.VerbDefragment, Compact: *compact}, nil
	})
}

func (a *app) finalizeCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:        "finalize CLUSTER",
		Short:      "End a Kafka upgrade for good, and turn on the new version's features",
		Long:       "Until then the upgrade can be rolled back, and after it an older version is refused. Asking for it is consent to that.",
		Example:    "drover finalize events",
		SuggestFor: []string{"finalise"},
	}, simply(api.VerbFinalize))
}

func (a *app) rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback CLUSTER",
		Short: "Go back to the spec of an earlier revision",
		Example: `drover rollback coord
drover rollback coord --to 3`,
		SuggestFor: []string{"undo", "revert"},
	}
	to := command.Flags().String("to", "", "the `REVISION`, from history; by default the last that was reached before this one")
	return a.verb(command, func([]string) (api.Command, error) {
		revision, err := strconv.Atoi(*to)
		if command.Flags().Changed("to") && (err != nil || revision < 1) {
			return api.Command{}, usage(command, "--to must be the number of a revision, not %q", *to)
		}
		return api.Command{Verb: api.VerbRollback, Revision: revision}, nil
	})
}

func (a *app) recoverCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:     "recover CLUSTER",
		Short:   "Bring back a cluster that was destroyed with --keep",
		Example: "drover recover coord",
	}, simply(api.VerbRecover))
}

func (a *app) purgeCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:     "purge CLUSTER",
		Short:   "Remove for good a cluster that was destroyed with --keep",
		Example: "drover purge coord",
	}, simply(api.VerbPurge))
}
