package cli

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// An AdminHome is this computer's home and its database, with no service in between.
type AdminHome interface {
	BackUpWithKey(ctx context.Context, to io.Writer) error
	// Restore asks confirm before it replaces anything, and returns where it kept that.
	Restore(ctx context.Context, from io.Reader, key []byte, force bool, confirm func(api.Snapshot) error) (api.Snapshot, string, error)
	// Rebuild is Restore with no backup, and leaves the database empty.
	Rebuild(ctx context.Context, installation string, force bool, confirm func(api.Snapshot) error) (string, error)
	Move(ctx context.Context) (api.Snapshot, error)
	RotateKey(ctx context.Context, key []byte) (api.Rotation, error)
}

func (a *app) adminCommand() *cobra.Command {
	return group("admin", "Back up, restore and move Drover's own database, and rotate its key",
		a.adminBackupCommand(), a.adminRestoreCommand(), a.adminRebuildCommand(), a.takeoverCommand(), a.adminMoveCommand(), a.rotateKeyCommand())
}

// housed makes the body of a command that works on the home itself.
func (a *app) housed(body func(context.Context, AdminHome, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		home, err := a.Admin()
		if err != nil {
			return err
		}
		return body(command.Context(), home, args)
	}
}

func (a *app) adminService(ctx context.Context) (api.AdminService, error) {
	service, err := a.connect(ctx)
	admin, ok := service.(api.AdminService)
	if err == nil && !ok {
		err = api.Errorf(api.CodeNotFound, "this service has no database of its own")
	}
	return admin, err
}

// readKey returns nil if no file is named.
func readKey(path string) ([]byte, error) {
	const most = 4096
	if path == "" {
		return nil, nil
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(file, most))
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "cannot read the file that --key names: %v", cause(err))
	}
	return text, nil
}

func (a *app) adminMoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "move",
		Short: "Move the home's database into the PostgreSQL of DROVER_DATABASE",
		Long: "Stop the server first. The new database must be empty, and needs no takeover. " +
			"From then on the home refuses to work without DROVER_DATABASE. If the move is cut short, run it again.",
		Example: "DROVER_DATABASE=postgres://drover@db.example.com/drover drover admin move",
	}
	acceptChangeFlags(command)
	command.RunE = a.housed(func(ctx context.Context, home AdminHome, _ []string) error {
		done := a.busy("Moving the database")
		about, err := home.Move(ctx)
		done()
		if err != nil {
			return err
		}
		return answer(a, about, func() []screen.Text {
			return []screen.Text{
				screen.Format("Moved the database, with %s, to PostgreSQL.", count(about.Clusters, "cluster")),
				"Keep DROVER_DATABASE set from now on. The key stays in the home, as secrets.key, and each replica needs a copy.",
			}
		})
	})
	return a.withArgs(command)
}

func (a *app) rotateKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate-key",
		Short: "Encrypt the database's secrets under a new key",
		Long: "No member restarts, and no plan changes. Servers that use this home keep running. " +
			"Replicas with other homes must be stopped, and given the new key file before they start.",
		Example: "drover admin rotate-key",
	}
	keyFile := command.Flags().String("key", "", "a `FILE` with the new key, as 64 hexadecimal digits; by default it is random")
	a.warnIfEmpty(command, "key", "the new key is random")
	acceptChangeFlags(command)
	command.RunE = a.housed(func(ctx context.Context, home AdminHome, _ []string) error {
		key, err := readKey(*keyFile)
		if err != nil {
			return err
		}
		rotation, err := home.RotateKey(ctx, key)
		if err != nil {
			return err
		}
		return answer(a, rotation, func() []screen.Text {
			return []screen.Text{
				screen.Format("Encrypted %s under the key %s. Keep a copy of %s somewhere else.", count(rotation.Secrets, "secret"), screen.Bold.Of(rotation.KeyID), rotation.KeyFile),
				screen.Format("Earlier backups of Drover need the key %s, which is now in %s", rotation.FormerID, rotation.FormerFile),
				"To take a new one: " + a.command("drover admin backup FILE"),
			}
		})
	})
	return a.withArgs(command)
}
