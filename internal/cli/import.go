package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/importer"
	"github.com/drover/drover/internal/manifest"
)

func (a *app) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print a manifest made from Claudie's or Koperator's files",
		Long: "It reads InputManifest, KafkaCluster, KafkaTopic and KafkaUser, from files, folders, or - for standard input. " +
			"Standard error lists each field that was dropped or changed, and each placeholder to fill in. " +
			"The manifest describes new clusters, and adopts none that is running.",
		Example: `drover import inputmanifest.yaml > drover.yaml
drover import kafkacluster.yaml topics.yaml users.yaml --name shop`,
	}
	name := command.Flags().String("name", "", "the manifest's `NAME`; by default that of the first InputManifest or cluster")
	command.RunE = func(_ *cobra.Command, paths []string) error {
		var notes []importer.Note
		made, err := interruptible(command.Context(), func() (made api.Manifest, err error) {
			made, notes, err = importer.Import(paths, a.Stdin, *name, a.Manifests)
			return made, err
		})
		if faults, placed := errors.AsType[manifest.Faults](err); placed {
			refusal := asFailure(faults)
			refusal.Message = count(len(faults), "problem") + " in the input, so nothing was imported"
			return refusal
		} else if err != nil {
			return err
		}
		for _, note := range notes {
			a.stderr.Line("%s", note.String())
		}
		a.stderr.Line("The manifest %s describes %s. It adopts nothing that is running, and moves no data.", made.Name, count(len(made.Clusters), "new cluster"))
		if a.format == formatJSON {
			return writeJSON(a, made)
		}
		text, err := manifest.Marshal(made)
		if err != nil {
			return err
		}
		return a.writeRaw(text)
	}
	return a.withArgs(command)
}
