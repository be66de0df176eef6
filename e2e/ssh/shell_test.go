//go:build e2e

package ssh_test

import (
	"context"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh"
)

type noPins struct{}

func (noPins) Pinned(context.Context, string) (string, error) { return "", nil }

func TestProviderALoginShellHasATerminalAlsoAfterAPowerCut(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	host := l.Host(lab.Options{Behind: l.Host(lab.Options{Minimal: true})})
	source := ssh.New(ssh.Options{
		Installation: func(context.Context) (string, error) { return "home", nil },
		HostKeys:     noPins{}, Home: t.TempDir(), Getenv: func(string) string { return "" },
	})
	defer source.Close()
	login := func() {
		var screen strings.Builder
		status, err := source.Shell(t.Context(), model.Machine{ID: "a-b-c", Provider: l.OpenProvider(host)}, provider.Session{
			Stdin: strings.NewReader("echo $USER/$TERM/$(stty size); exit 3\n"), Stdout: &screen,
			Terminal: &provider.Terminal{Kind: "vt100", Size: provider.Size{Columns: 99, Rows: 33}},
		})
		harness.Must(t, err)
		if status != 3 || !strings.Contains(screen.String(), lab.SudoUser+"/vt100/33 99") {
			t.Errorf("the status is %d, and the screen %q", status, &screen)
		}
	}
	login()
	host.Reboot()
	login()
}
