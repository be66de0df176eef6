package cli

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

func (a *app) envCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "env CLUSTER",
		Short: "Print the settings that clients need, for a shell's eval",
		Long: "The files that they name are private, and keep their paths when they are renewed. " +
			"Drover notes the addresses that it gives out here: retiring the last of them is an outage risk.",
		Example: `eval "$(drover env coord)"
drover env coord -o json
drover env events --user billing`,
	}
	user := command.Flags().String("user", "", "give the credentials of the Kafka user with this `NAME`, and not the administrator's")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		// An unset variable in a script must not hand out the administrator's key.
		if *user == "" && command.Flags().Changed("user") {
			return usage(command, "--user needs a name")
		}
		access, err := service.Access(ctx, args[0], *user)
		if err != nil {
			return err
		}
		variables, err := a.variables(args[0], *user, access)
		if err != nil {
			return err
		}
		if a.format == formatJSON {
			return writeJSON(a, variables)
		}
		if err := a.writeExports(variables); err != nil {
			return err
		}
		a.suggestUse(args[0], *user, access.Example)
		return nil
	})
	return a.withArgs(command)
}

// variables writes a client's files, and returns its settings.
func (a *app) variables(cluster, user string, access api.Access) (map[string]string, error) {
	variables := map[string]string{}
	maps.Copy(variables, access.Variables)
	if len(access.Files) == 0 {
		return variables, nil
	}
	folder, err := a.clientFolder(cluster)
	if err != nil {
		return nil, err
	}
	folder = folder.of(user)
	files := map[string][]byte{}
	for name, data := range access.Files {
		files[name] = inFolder(data, folder.path())
	}
	if err := folder.write(files, a.Now()); err != nil {
		return nil, api.Errorf(api.CodeFailed, "cannot write the client's files in %s: %v", folder.path(), cause(err))
	}
	for name, file := range access.FileVariables {
		variables[name] = filepath.Join(folder.path(), file)
	}
	return variables, nil
}

// inFolder fills in a client's file with the path of its folder.
func inFolder(data []byte, folder string) []byte {
	return bytes.ReplaceAll(data, []byte(api.FolderField), []byte(folder))
}

func (a *app) writeExports(variables map[string]string) error {
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", "0123456789"
	var script strings.Builder
	for _, name := range sortedKeys(variables) {
		if strings.IndexAny(name, letters) != 0 || strings.Trim(name, letters+digits) != "" {
			return api.Errorf(api.CodeFailed, "%q cannot be the name of a shell's variable", name).WithRemedy("Use -o json.")
		}
		script.WriteString("export " + name + "=" + Quote(variables[name]) + "\n")
	}
	return a.writeRaw([]byte(script.String()))
}

// suggestUse speaks only to a person, and never where eval would hear it.
func (a *app) suggestUse(cluster, user, example string) {
	if user != "" {
		cluster += " --user " + Quote(user)
	}
	if a.stdout.Terminal() {
		a.stderr.Lines("", "To set these in your shell: "+a.command(`eval "$(drover env %s)"`, cluster))
	}
	if example != "" && a.stderr.Terminal() {
		a.stderr.Lines("Now try: " + a.command("%s", example))
	}
}

// tidyClients removes the clients' files of the clusters that operations have destroyed.
func (a *app) tidyClients(ctx context.Context, service api.Service, operations []api.Operation) {
	var living map[string][]string
	for _, operation := range operations {
		folder, err := a.clientFolder(operation.Cluster)
		if err != nil || operation.State != api.OperationSucceeded || !folder.exists() {
			continue
		}
		if living == nil {
			if living, err = service.Names(ctx); err != nil {
				return
			}
		}
		if _, alive := living[operation.Cluster]; alive {
			continue
		}
		if err := folder.remove(); err != nil {
			a.warn("cannot remove %s: %v", folder.path(), cause(err))
		}
	}
}
