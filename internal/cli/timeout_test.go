package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

func TestTimeoutEndsACommandThatStartsNoOperation(t *testing.T) {
	command := &cobra.Command{SilenceErrors: true, SilenceUsage: true, RunE: func(command *cobra.Command, _ []string) error {
		<-command.Context().Done()
		return command.Context().Err()
	}}
	acceptChangeFlags(command)
	acceptTimeouts(command)
	command.SetArgs([]string{"--timeout", "1ms"})
	if err := command.ExecuteContext(t.Context()); !api.HasCode(err, codeTimeout) {
		t.Errorf("got %v", err)
	}
}
