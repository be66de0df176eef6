package cli

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

func (a *app) backupCommand() *cobra.Command {
	restore := a.verb(&cobra.Command{
		Use:   "restore CLUSTER ID",
		Short: "Put a backup's data in place of a cluster's",
		Long: "All that was written since is lost, which is a data-loss risk. It also works after quorum is lost. " +
			"A cluster that does not exist is created from the backup's spec.",
		Example: "drover backup restore coord ID --allow data-loss",
	}, func(args []string) (api.Command, error) {
		return api.Command{Verb: api.VerbRestore, Backup: args[1]}, nil
	})
	return group("backup", "Take, list and restore backups, which outlive their clusters",
		a.backupCreateCommand(), a.backupListCommand(), restore, a.backupImportCommand(), a.backupDownloadCommand(), a.backupDeleteCommand())
}

func (a *app) backupCreateCommand() *cobra.Command {
	var flags changeFlags
	command := &cobra.Command{
		Use:     "create CLUSTER",
		Short:   "Take a backup",
		Example: "drover backup create coord",
	}
	acceptChangeFlags(command)
	flags.addTimeoutTo(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		if limit := flags.timeout.length(); limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		done := a.busy("Backing up " + args[0])
		backup, err := service.CreateBackup(ctx, args[0])
		done()
		if err != nil && timedOut(ctx.Err()) {
			return api.Errorf(codeTimeout, "The backup was not finished after %s.", flags.timeout).
				WithRemedy("To try again: drover backup create %s", Quote(args[0]))
		}
		if err != nil {
			return err
		}
		return a.announceBackup("Created", backup)
	})
	return a.withArgs(command)
}

func (a *app) announceBackup(verb string, backup api.Backup) error {
	return answer(a, backup, func() []screen.Text {
		if a.remote() {
			return []screen.Text{
				screen.Format("%s backup %s of %s (%s) on the server.", verb, screen.Bold.Of(backup.ID), backup.Cluster, size(backup.Bytes)),
				"To restore it: " + a.command("drover backup restore %s %s", backup.Cluster, backup.ID),
				"For a copy: " + a.command("drover backup download %s %s FILE", backup.Cluster, backup.ID),
			}
		}
		return []screen.Text{
			screen.Format("%s backup %s of %s (%s) in %s", verb, screen.Bold.Of(backup.ID), backup.Cluster, size(backup.Bytes), backup.Path),
			"To restore it: " + a.command("drover backup restore %s %s", backup.Cluster, backup.ID),
		}
	})
}

func (a *app) backupListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "list CLUSTER",
		Short:   "List the backups of a cluster, even a destroyed one, newest first",
		Example: "drover backup list coord",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			backups, err := service.Backups(ctx, args[0])
			if err != nil {
				return err
			}
			return answer(a, named("backups", backups), func() []screen.Text {
				if len(backups) == 0 {
					return []screen.Text{screen.Format("%s has no backups. To take one: %s", args[0], a.command("drover backup create %s", Quote(args[0])))}
				}
				return backupTable(backups)
			})
		}),
	})
}

func backupTable(backups []api.Backup) []screen.Text {
	rows := [][]screen.Text{screen.Header("ID", "CREATED", "VERSION", "POSITION", "SIZE", "CAUSE")}
	for _, backup := range backups {
		rows = append(rows, []screen.Text{screen.Bold.Of(backup.ID), cell(moment(backup.Created)), cell(backup.Version),
			screen.Format("%d", backup.Position), cell(size(backup.Bytes)), cell(backup.Cause)})
	}
	return screen.Table("", rows)
}

func (a *app) backupImportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "import CLUSTER FILE",
		Short:   "Add a file, such as a plain etcd snapshot, to a cluster's backups",
		Long:    "It changes no cluster until it is restored. FILE may be - for standard input.",
		Example: "drover backup import coord snapshot.db",
	}
	acceptChangeFlags(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		data, err := a.openData(args[1])
		if err != nil {
			return err
		}
		defer data.Close()
		done := a.busy("Importing " + args[1])
		backup, err := service.ImportBackup(ctx, args[0], data)
		done()
		if err != nil {
			return err
		}
		return a.announceBackup("Imported", backup)
	})
	return a.withArgs(command)
}

func (a *app) openData(path string) (io.ReadCloser, error) {
	if path == stdinName {
		return io.NopCloser(a.Stdin), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, api.Errorf(api.CodeInvalid, "%s is a folder, and a backup is one file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "cannot read %s: %v", path, cause(err))
	}
	return file, nil
}

func (a *app) backupDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "delete CLUSTER ID",
		Short:   "Delete a backup",
		Example: "drover backup delete coord ID",
	}
	yes := command.Flags().BoolP("yes", "y", false, "do not ask")
	acceptAllow(command)
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		backup, err := findBackup(ctx, service, args[0], args[1])
		if err != nil {
			return err
		}
		a.prose().Lines(backupTable([]api.Backup{backup})...)
		if err := a.consent(ctx, question{text: "Delete this backup for good?", yes: *yes}); err != nil {
			return err
		}
		if err := service.DeleteBackup(ctx, args[1]); err != nil {
			return err
		}
		return answer(a, backup, func() []screen.Text { return []screen.Text{screen.Format("Deleted backup %s.", args[1])} })
	})
	return a.withArgs(command)
}

func findBackup(ctx context.Context, service api.Service, cluster, id string) (api.Backup, error) {
	backups, err := service.Backups(ctx, cluster)
	if err != nil {
		return api.Backup{}, err
	}
	ids := backupIDs(backups)
	if at := slices.Index(ids, id); at >= 0 {
		return backups[at], nil
	}
	return api.Backup{}, api.Errorf(api.CodeNotFound, "%s has no backup %q; %s", cluster, id, model.Suggest(id, ids))
}

func backupIDs(backups []api.Backup) []string {
	ids := make([]string, len(backups))
	for i, backup := range backups {
		ids[i] = backup.ID
	}
	return ids
}
