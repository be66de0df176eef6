package cli

import (
	"bufio"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func addAcceptFlag(command *cobra.Command, accept *bool) {
	command.Flags().BoolVar(accept, "accept-host-keys", false, "trust the keys of hosts that are not known yet; --yes never does")
}

// trusting repeats a call for as long as it meets unknown host keys and a person accepts them.
// Each bastion that is accepted can bring more to light. The call is given all those accepted.
func (a *app) trusting(ctx context.Context, accept bool, call func(accepted []api.HostKey) error) error {
	var accepted []api.HostKey
	for {
		err := call(accepted)
		if err == nil || asFailure(err).Code != api.CodeConsent {
			return err
		}
		var unknown []api.HostKey
		for _, p := range asFailure(err).Problems {
			if p.HostKey != nil && !slices.Contains(accepted, *p.HostKey) && !slices.Contains(unknown, *p.HostKey) {
				unknown = append(unknown, *p.HostKey)
			}
		}
		if unknown == nil {
			return err
		}
		if accept {
			a.stderr.Lines(append(keyLines("Accepting "+count(len(unknown), "host key")+":", unknown), "")...)
		} else if err := a.askAboutKeys(ctx, unknown, err); err != nil {
			return err
		}
		accepted = append(accepted, unknown...)
	}
}

// askAboutKeys returns the refusal if there is nobody to ask.
func (a *app) askAboutKeys(ctx context.Context, unknown []api.HostKey, refusal error) error {
	keyboard := a.keyboard()
	if keyboard == nil {
		return refusal
	}
	defer keyboard.Close()
	a.stderr.Lines(keyLines("These host keys are not known yet:", unknown)...)
	a.stderr.Lines("Compare each with what its host prints for: " + screen.Cyan.Of("cat /etc/ssh/*.pub | ssh-keygen -lf -"))
	err := a.expect(ctx, bufio.NewReader(keyboard), screen.Format("%s [y/N] ", screen.Bold.Of("Trust them?")), "y", "yes")
	if err == nil {
		a.stderr.Lines("")
	}
	return err
}

func keyLines(heading string, keys []api.HostKey) []screen.Text {
	rows := make([][]screen.Text, len(keys))
	for i, key := range keys {
		rows[i] = []screen.Text{cell(key.Host), cell(keyKind(key)), cell(key.Fingerprint)}
	}
	return append([]screen.Text{screen.Plain(heading)}, screen.Table("  ", rows)...)
}

func keyKind(key api.HostKey) string {
	kind, _, _ := strings.Cut(key.Key, " ")
	return kind
}
