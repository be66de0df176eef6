package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

func (a *app) destroyCommand() *cobra.Command {
	var c change
	var files []string
	var keep duration
	command := &cobra.Command{
		Use:   "destroy [CLUSTER]",
		Short: "Remove a cluster, or those of a manifest, with all machines and data",
		Long:  "Backups stay. Asking for it is consent to the loss of the data. With -f, hosts are reached with the file's logins.",
		Example: `drover destroy coord
drover destroy -f shop.yaml --keep 7d`,
		SuggestFor: []string{"delete", "remove", "rm", "down"},
	}
	c.addTo(command, &a.agents)
	addFileFlag(command, &files)
	command.Flags().Var(&keep, "keep", "only stop it, and leave recover possible for this long, such as 7d")
	command.Flags().BoolVar(&c.abandons, "abandon", false, "forget it, leave it running, and list what is left behind")
	command.RunE = func(command *cobra.Command, args []string) error {
		order := api.Command{Verb: api.VerbDestroy, Cluster: optional(args, 0), Keep: api.Duration(keep)}
		switch {
		case (len(args) == 0) == (len(files) == 0):
			return usage(command, "name either a cluster or, with -f FILE, a manifest")
		case keep != "" && c.abandons:
			return usage(command, "--keep stops a cluster and --abandon leaves it running: choose one")
		case keep != "" && keep.length() == 0:
			return usage(command, "--keep must be longer than %s", keep)
		case c.abandons:
			order.Verb, c.question = api.VerbAbandon, "Forget this, and leave it running?"
		case keep != "":
			c.question = fmt.Sprintf("Stop this, and keep its data for %s?", keep)
		default:
			c.question = "Destroy this, with all of its data?"
		}
		if len(files) == 0 {
			c.asks = []ask{{request: api.Request{Commands: []api.Command{order}}}}
			return a.change(command.Context(), c)
		}
		options := a.Manifests
		options.ReadPackage = nil // A package that is broken or gone by now must not stand in the way.
		in, err := a.loadOffline(command, files, options)
		if err != nil {
			return err
		}
		c.asks = a.destroyAsks(in, order)
		return a.change(command.Context(), c)
	}
	return a.withArgs(command)
}

// destroyAsks gives the order for each cluster of the manifests. One that has logins makes a
// request of its own, and the rest share one.
func (a *app) destroyAsks(in *input, order api.Command) (asks []ask) {
	var rest []api.Command
	for _, s := range in.asks {
		var orders []api.Command
		for _, cluster := range sortedKeys(s.request.Manifest.Clusters) {
			order.Cluster, order.Manifest = cluster, s.request.Manifest.Name
			orders = append(orders, order)
		}
		if orders == nil {
			continue
		}
		if logins := a.logins(s, order.Verb); len(logins) > 0 {
			asks = append(asks, ask{request: api.Request{Commands: orders, Providers: logins}})
		} else {
			rest = append(rest, orders...)
		}
	}
	if rest != nil {
		asks = append(asks, ask{request: api.Request{Commands: rest}})
	}
	return asks
}

// logins returns a manifest's providers that list hosts or are clouds, but for any whose secrets cannot be read.
func (a *app) logins(s ask, verb api.Verb) map[string]api.Provider {
	logins, providers := map[string]api.Provider{}, s.request.Manifest.Providers
	for _, name := range sortedKeys(providers) {
		if verb != api.VerbDestroy || providers[name].Hosts == nil && !providers[name].OnDemand() {
			continue
		}
		if err := s.loaded.ReadLogin(s.request.Manifest.Name, name, a.LookupEnv); err != nil {
			a.stderr.Line("The key of the provider %s cannot be read, so its hosts are reached with the stored login.", name)
			continue
		}
		logins[name] = providers[name]
	}
	return logins
}
