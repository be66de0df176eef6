package cli

import (
	"context"
	"sync"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) adminRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup in the place of Drover's database",
		Long: "It goes into DROVER_DATABASE if that is set, and else into the home, wholly or not at all. " +
			"It touches no machine, and nothing does until drover admin takeover. FILE may be - for standard input.",
		Example: "drover admin restore drover.backup --key secrets.key",
	}
	keyFile := command.Flags().String("key", "", "the `FILE` with the backup's key, if neither the backup nor the home has it")
	var flags replaceFlags
	flags.addTo(command)
	command.RunE = a.housed(func(ctx context.Context, home AdminHome, args []string) error {
		key, err := readKey(*keyFile)
		if err != nil {
			return err
		}
		data, err := a.openData(args[0])
		if err != nil {
			return err
		}
		defer data.Close()
		about, replaced, err := home.Restore(ctx, data, key, flags.force, a.confirmReplacing(ctx, flags, func(about api.Snapshot) screen.Text {
			return screen.Format("The backup is from %s, and has %s.", moment(about.Created), count(about.Clusters, "cluster"))
		}))
		if err != nil {
			return err
		}
		result := struct {
			api.Snapshot
			Replaced string `json:"replaced,omitempty"`
		}{about, replaced}
		return answer(a, result, func() []screen.Text {
			done := screen.Format("Restored the database as it was at %s, with %s.", moment(about.Created), count(about.Clusters, "cluster"))
			return a.replacedLines(done, replaced, "drover admin takeover --dry-run")
		})
	})
	return a.withArgs(command)
}

func (a *app) adminRebuildCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rebuild INSTALLATION",
		Short: "Begin again with an empty database, when only the key is left",
		Long: "The home must have its secrets.key. drover admin takeover then finds the clusters on their machines. " +
			"INSTALLATION is the ID in /var/lib/drover.claim on each host, and in the tag drover-installation in a cloud. " +
			"For local machines any word will do.",
		Example: "drover admin rebuild k3x7q2m5ab",
	}
	var flags replaceFlags
	flags.addTo(command)
	command.RunE = a.housed(func(ctx context.Context, home AdminHome, args []string) error {
		replaced, err := home.Rebuild(ctx, args[0], flags.force, a.confirmReplacing(ctx, flags, func(api.Snapshot) screen.Text {
			return "The new one would have only what a takeover finds on machines."
		}))
		if err != nil {
			return err
		}
		result := struct {
			Installation string `json:"installation"`
			Replaced     string `json:"replaced,omitempty"`
		}{args[0], replaced}
		return answer(a, result, func() []screen.Text {
			return a.replacedLines(screen.Format("Made an empty database for the installation %s.", args[0]), replaced, "drover admin takeover --dry-run -f FILE")
		})
	})
	return a.withArgs(command)
}

// replaceFlags are those of a command that puts another database in the place of Drover's.
type replaceFlags struct{ yes, force bool }

func (f *replaceFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "replace a database that is not empty without asking")
	command.Flags().BoolVar(&f.force, "force", false, "as --yes, even while servers or commands are working on it")
	acceptAllow(command)
}

// confirmReplacing asks once, however often it is called.
func (a *app) confirmReplacing(ctx context.Context, flags replaceFlags, describe func(api.Snapshot) screen.Text) func(api.Snapshot) error {
	var asked sync.Once
	var refusal error
	return func(about api.Snapshot) error {
		asked.Do(func() {
			a.prose().Lines("The database is not empty. " + describe(about))
			refusal = a.consent(ctx, question{text: "Replace the database?", yes: flags.yes || flags.force})
		})
		return refusal
	}
}

func (a *app) replacedLines(done screen.Text, replaced, takeover string) []screen.Text {
	lines := []screen.Text{done}
	if replaced != "" {
		lines = append(lines, screen.Format("What it replaced is kept in %s", replaced))
	}
	return append(lines, "Nothing acts on machines yet. Stop any Drover that still uses another copy, and run: "+a.command("%s", takeover))
}
