package cli

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
)

func (a *app) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export MANIFEST",
		Short: "Print a manifest, by its name, as its clusters are now",
		Long: "It includes what commands have changed, and names secrets without their values. " +
			"A handover has the passwords that Drover made, and its clients' files name DIR by its full path.",
		Example: `drover export shop > shop.yaml
drover export shop --handover keys`,
	}
	folder := command.Flags().String("handover", "", "also write keys, credentials and inventory into a new `DIR`, for leaving Drover")
	a.warnIfEmpty(command, "handover", "no keys are written")
	_ = command.MarkFlagDirname("handover")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		export, err := service.Export(ctx, args[0], *folder != "")
		if err != nil {
			return err
		}
		if *folder != "" {
			if err := writeHandover(*folder, export.Handover); err != nil {
				return err
			}
			a.stderr.Line("Wrote %s into %s. They hold private keys: keep them safe.", count(len(export.Handover), "file"), *folder)
		}
		if a.format == formatJSON {
			return writeJSON(a, export.Manifest)
		}
		text, err := manifest.Marshal(export.Manifest)
		if err != nil {
			return err
		}
		return a.writeRaw(text)
	})
	return a.withArgs(command)
}

// unfinishedMark is in a handover's folder from before its first file until after its last. Without
// it, a part could be taken for the whole, and could not be written again.
const unfinishedMark = "UNFINISHED"

// unfinishedNotice lists the files, so that another export does not finish this one among keys that are not its own.
func unfinishedNotice(files map[string][]byte) []byte {
	return []byte("Some of these are missing. Run the same drover export again.\n" + strings.Join(slices.Sorted(maps.Keys(files)), "\n") + "\n")
}

func writeHandover(folder string, files map[string][]byte) error {
	mark := filepath.Join(folder, unfinishedMark)
	notice := unfinishedNotice(files)
	entries, err := os.ReadDir(folder)
	switch {
	case len(entries) > 0 && !holds(mark, notice) && (len(entries) > 1 || !isTaken(mark)):
		return api.Errorf(api.CodeInvalid, "%s is not empty, so it is left as it is", folder).WithRemedy("Give --handover a new folder.")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.CodeInvalid, "cannot use %s as a folder: %v", folder, cause(err))
	}
	top, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	for name, data := range files {
		if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && parts[1] == "client" {
			files[name] = inFolder(data, filepath.Join(top, parts[0], parts[1]))
		}
	}
	if err = os.MkdirAll(folder, 0o700); err == nil && !holds(mark, notice) {
		err = os.WriteFile(mark, notice, privateFile)
	}
	if err == nil {
		err = writeTree(folder, files)
	}
	if err == nil {
		err = os.Remove(mark)
	}
	if err != nil {
		return api.Errorf(api.CodeFailed, "cannot write into %s: %v", folder, cause(err))
	}
	return nil
}
