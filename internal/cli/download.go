package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) backupDownloadCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "download CLUSTER ID FILE",
		Short:   "Copy a backup into a new file, and check it",
		Example: "drover backup download coord ID snapshot.db",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			backup, err := findBackup(ctx, service, args[0], args[1])
			if err != nil {
				return err
			}
			backup.Path = args[2]
			if isTaken(backup.Path) || backup.Path == stdinName {
				return api.Errorf(api.CodeInvalid, "%s is not the name of a new file, so it is left as it is", backup.Path)
			}
			done := a.busy("Downloading " + backup.ID)
			err = download(ctx, service, backup)
			done()
			if _, typed := errors.AsType[*api.Error](err); err != nil && !typed {
				err = api.Errorf(api.CodeFailed, "cannot write %s: %v", backup.Path, cause(err))
			}
			if err != nil {
				return err
			}
			return answer(a, backup, func() []screen.Text {
				return []screen.Text{screen.Format("Wrote %s (%s, sha256 %s).", screen.Bold.Of(backup.Path), size(backup.Bytes), backup.SHA256)}
			})
		}),
	})
}

// download gives the file, which is private, its name only when it is whole.
func download(ctx context.Context, service api.Service, backup api.Backup) error {
	backups, ok := service.(api.BackupReader)
	if !ok {
		return api.Errorf(api.CodeFailed, "this server gives out no backups")
	}
	return replaceFile(backup.Path, privateFile, func(draft *os.File) error {
		data, err := backups.OpenBackup(ctx, backup.ID)
		if err != nil {
			return err
		}
		defer data.Close()
		sum := sha256.New()
		if _, err := io.Copy(io.MultiWriter(draft, sum), data); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) != backup.SHA256 {
			return api.Errorf(api.CodeFailed, "backup %s was damaged on the way", backup.ID).WithRemedy("Run the command again.")
		}
		return nil
	})
}
