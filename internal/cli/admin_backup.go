package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin/snapshot"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) adminBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a backup of Drover's own database",
		Long: "It is one consistent snapshot of all projects, taken while servers run, and both kinds of database can restore it. " +
			"It holds neither the clusters' data nor, unless asked, the key to its secrets.",
		Example: "drover admin backup drover.backup",
	}
	withKey := command.Flags().Bool("with-key", false, "put the key in too, so that whoever has the file can read every secret")
	acceptChangeFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		done := a.busy("Backing up the database")
		about, err := saveSnapshot(args[0], func(to io.Writer) error { return a.writeSnapshot(command.Context(), to, *withKey) })
		done()
		if err != nil {
			return err
		}
		return answer(a, about, func() []screen.Text {
			lines := []screen.Text{screen.Format("Backed up the database, with %s, to %s", count(about.Clusters, "cluster"), args[0])}
			switch {
			case about.HasKey:
				lines = append(lines, "The file holds the key to all its secrets. Guard it as you do the key.")
			case about.KeyID != "":
				lines = append(lines, screen.Format("Restoring it needs the key %s, which is secrets.key in the home. Keep a copy of that somewhere else.", about.KeyID))
			}
			return lines
		})
	}
	return a.withArgs(command)
}

func (a *app) writeSnapshot(ctx context.Context, to io.Writer, withKey bool) error {
	if withKey {
		home, err := a.Admin()
		if err != nil {
			return err
		}
		return home.BackUpWithKey(ctx, to)
	}
	admin, err := a.adminService(ctx)
	if err != nil {
		return err
	}
	from, err := admin.BackUpDatabase(ctx)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

// saveSnapshot gives the file its name once it has been read back whole.
func saveSnapshot(path string, write func(io.Writer) error) (about api.Snapshot, err error) {
	if err := checkReplaceable(path); err != nil {
		return about, err
	}
	code := api.CodeInvalid // Until there is a draft, the path is at fault.
	err = replaceFile(path, privateFile, func(draft *os.File) (err error) {
		code = api.CodeFailed
		if err = write(draft); err == nil {
			_, err = draft.Seek(0, io.SeekStart)
		}
		if err == nil {
			about, err = snapshot.Verify(draft)
		}
		return err
	})
	if _, explained := errors.AsType[*api.Error](err); err != nil && !explained {
		err = api.Errorf(code, "cannot write %s: %v", path, cause(err))
	}
	return about, err
}

// checkReplaceable lets a backup take the place of an earlier one, and of nothing else.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case path == stdinName || err == nil && !info.Mode().IsRegular():
		return api.Errorf(api.CodeInvalid, "%s is no file; name one, such as drover.backup", path)
	case err != nil || info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = snapshot.NewReader(file)
	}
	if err != nil {
		return api.Errorf(api.CodeInvalid, "%s exists and is no backup that this Drover wrote, so it is left alone", path).WithRemedy("Name another file.")
	}
	return nil
}
