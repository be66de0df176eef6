package cli

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func shells() []string { return []string{"bash", "fish", "powershell", "zsh"} }

func (a *app) completionCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes commands and names in bash, zsh, fish or powershell",
		Example: `source <(drover completion bash)
drover completion fish > ~/.config/fish/completions/drover.fish`,
		RunE: func(command *cobra.Command, args []string) error {
			var script bytes.Buffer
			var err error
			switch args[0] {
			case "bash":
				err = a.root.GenBashCompletionV2(&script, true)
			case "zsh":
				err = a.root.GenZshCompletion(&script)
			case "fish":
				err = a.root.GenFishCompletion(&script, true)
			case "powershell":
				err = a.root.GenPowerShellCompletionWithDesc(&script)
			default:
				err = usage(command, "unknown shell %q; %s", args[0], model.Suggest(args[0], shells()))
			}
			if err != nil {
				return err
			}
			if a.format == formatJSON {
				return writeJSON(a, map[string]string{"shell": args[0], "script": script.String()})
			}
			return a.writeRaw(script.Bytes())
		},
	})
}

func fixed(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// completeArgs completes each argument by its name in the usage line.
func (a *app) completeArgs(params []string, repeats bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(params) && !repeats {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var names []string
		switch param := strings.Trim(params[min(len(args), len(params)-1)], "[]."); param {
		case "FILE":
			return nil, cobra.ShellCompDirectiveDefault
		case "SHELL":
			names = shells()
		default:
			names = a.knownNames(command.Context(), param, optional(args, 0), begun)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, begun) })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// knownNames asks the service. Pressing Tab must not create a home, hang or complain.
func (a *app) knownNames(ctx context.Context, param, cluster, begun string) []string {
	if server, _ := a.LookupEnv("DROVER_SERVER"); server == "" && !a.hasHome() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	service, err := a.connect(ctx)
	if err != nil {
		return nil
	}
	if resources, ok := service.(api.Resources); ok && a.remote() {
		if param == "NODE" || param == "POOL" {
			begun = cluster
		}
		service = nearby{service, resources, begun}
	}
	return namesOf(ctx, service, param, cluster)
}

func (a *app) hasHome() bool {
	home, _ := a.Home()
	entries, _ := os.ReadDir(home)
	return len(entries) > 0
}

// A nearby service lists only one page, which starts at a name. A server may have thousands.
type nearby struct {
	api.Service
	pages api.Resources
	name  string
}

func (n nearby) Names(ctx context.Context) (map[string][]string, error) {
	page, err := n.pages.ClusterPage(ctx, api.ClusterQuery{Page: api.Page{After: n.name, Limit: api.MaxPageSize}})
	if exact, missing := n.Status(ctx, n.name); missing == nil {
		page.Clusters = append(page.Clusters, exact)
	}
	names := map[string][]string{}
	for _, cluster := range page.Clusters {
		names[cluster.Name] = nil
		for _, node := range cluster.Nodes {
			names[cluster.Name] = append(names[cluster.Name], node.Name)
		}
	}
	return names, err
}

func (n nearby) Operations(ctx context.Context, cluster string) ([]api.Operation, error) {
	page, err := n.pages.OperationPage(ctx, api.OperationQuery{Cluster: cluster})
	return page.Operations, err
}

func namesOf(ctx context.Context, service api.Service, param, cluster string) []string {
	if param == "ID" {
		backups, _ := service.Backups(ctx, cluster)
		return backupIDs(backups)
	}
	if param == "MANIFEST" {
		var names []string
		manifests, _ := allManifests(ctx, service)
		for _, manifest := range manifests {
			names = append(names, manifest.Name)
		}
		return names
	}
	nodes, _ := service.Names(ctx)
	switch param {
	case "CLUSTER":
		return sortedKeys(nodes)
	case "NODE":
		return nodes[cluster]
	case "POOL":
		pools := map[string]bool{}
		for _, node := range nodes[cluster] {
			pools[node[:max(strings.LastIndex(node, "-"), 0)]] = true
		}
		return sortedKeys(pools)
	case "OPERATION":
		const newest = 20
		names := sortedKeys(nodes)
		operations, _ := service.Operations(ctx, "")
		for _, operation := range operations[:min(len(operations), newest)] {
			names = append(names, cobra.CompletionWithDesc(operation.ID, operation.Cluster+": "+operation.Cause+", "+string(operation.State)))
		}
		return names
	default:
		return nil
	}
}
