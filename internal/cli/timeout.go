package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

// acceptTimeouts gives --timeout to each command that takes --yes and waits for no operation, so
// that a script can pass the same flags to all that change something.
func acceptTimeouts(command *cobra.Command) {
	for _, below := range command.Commands() {
		acceptTimeouts(below)
	}
	if command.HasSubCommands() || command.Flags().Lookup("yes") == nil || command.Flags().Lookup("timeout") != nil {
		return
	}
	var timeout duration
	command.Flags().Var(&timeout, "timeout", "")
	_ = command.Flags().MarkHidden("timeout")
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if timeout.length() == 0 {
			return run(command, args)
		}
		ctx, cancel := context.WithTimeout(command.Context(), timeout.length())
		defer cancel()
		command.SetContext(ctx)
		err := run(command, args)
		if err != nil && timedOut(ctx.Err()) {
			return api.Errorf(codeTimeout, "It was not finished after %s.", timeout).WithRemedy("To try again, run the same command.")
		}
		return err
	}
}
