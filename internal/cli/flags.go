package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// refuseEmpty is for a flag whose absence means something else, which a script's unset variable must not ask for.
func refuseEmpty(command *cobra.Command, name string) {
	flag := command.Flags().Lookup(name)
	flag.Value = nonEmpty{flag.Value}
}

type nonEmpty struct{ pflag.Value }

func (v nonEmpty) Set(value string) error {
	if value == "" {
		return errors.New("it needs a value; give one, or leave the flag out")
	}
	return v.Value.Set(value)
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
