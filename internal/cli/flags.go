package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

// changeFlags are those of every command that changes a cluster.
type changeFlags struct {
	yes, detach, acceptKeys bool
	allow                   allowance
	timeout                 duration
}

func (f *changeFlags) addTo(command *cobra.Command, agents *agentPaths) {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask; this never accepts a risk")
	command.Flags().Var(&f.allow, "allow", "accept data-loss, outage or irreversible: a comma list of RISK or RISK:CLUSTER")
	command.Flags().BoolVar(&f.detach, "detach", false, "run in the background, and return at once")
	f.addTimeoutTo(command)
	addAcceptFlag(command, &f.acceptKeys)
	agents.addTo(command)
	_ = command.RegisterFlagCompletionFunc("allow", fixed(riskNames()...))
}

func (f *changeFlags) addTimeoutTo(command *cobra.Command) {
	command.Flags().Var(&f.timeout, "timeout", "stop waiting after this long, such as 10m, with exit status 4")
}

// acceptChangeFlags lets scripts pass the same flags to a command that has nothing to ask.
func acceptChangeFlags(command *cobra.Command) {
	command.Flags().BoolP("yes", "y", false, "")
	_ = command.Flags().MarkHidden("yes")
	acceptAllow(command)
}

// acceptAllow does the same for one that asks, but has no risks.
func acceptAllow(command *cobra.Command) {
	command.Flags().Var(new(allowance), "allow", "")
	_ = command.Flags().MarkHidden("allow")
}

// warnIfEmpty is for a flag that a script's unset variable may switch off unseen. It does not
// refuse, since other scripts do so on purpose.
func (a *app) warnIfEmpty(command *cobra.Command, name, effect string) {
	command.PreRun = func(*cobra.Command, []string) {
		if flag := command.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			a.stderr.Lines(a.warning("", "--"+name+" is empty, so "+effect))
		}
	}
}

// A duration is a flag's value that may be given in days.
type duration api.Duration

func (d *duration) String() string { return string(*d) }
func (d *duration) Type() string   { return "DURATION" }

func (d *duration) Set(value string) error {
	*d = duration(value)
	_, err := api.Duration(value).Parse()
	return err
}

func (d *duration) length() time.Duration { return api.Duration(*d).Or(0) }
