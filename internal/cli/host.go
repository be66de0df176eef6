package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

func (a *app) hostCommand() *cobra.Command {
	return group("host", "List your own hosts, and deal with changed keys and hosts left behind",
		a.hostListCommand(), a.forgetKeyCommand(), a.forgetHostCommand(), a.releaseCommand())
}

func (a *app) hostService(ctx context.Context) (api.HostService, error) {
	service, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	hosts, ok := service.(api.HostService)
	if !ok {
		return nil, api.Errorf(api.CodeFailed, "this service keeps no hosts")
	}
	return hosts, nil
}

func (a *app) hostListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:        "list",
		Short:      "List the hosts that clusters know of, what each holds, and the pinned keys",
		Long:       "It contacts none of them.",
		Example:    "drover host list",
		SuggestFor: []string{"ls"},
		RunE: func(command *cobra.Command, _ []string) error {
			hosts, err := a.hostService(command.Context())
			if err != nil {
				return err
			}
			list, err := hosts.Hosts(command.Context())
			if err != nil {
				return err
			}
			return answer(a, list, func() []screen.Text { return hostLines(list) })
		},
	})
}

func hostLines(list api.HostList) []screen.Text {
	rows := [][]screen.Text{screen.Header("HOST", "PROVIDER", "ZONE", "STATE", "CLUSTER", "NODE", "LABELS")}
	for _, host := range list.Hosts {
		rows = append(rows, []screen.Text{screen.Bold.Of(host.Address), cell(host.Provider), cell(host.Zone),
			cell(string(host.State)), cell(host.Cluster), cell(host.Node), cell(labelText(host.Labels))})
	}
	hosts := screen.Table("", rows)
	if len(list.Hosts) == 0 {
		hosts = []screen.Text{"No cluster has a provider that lists hosts."}
	}
	if len(list.Keys) == 0 {
		return hosts
	}
	return paragraphs(hosts, keyLines("Pinned keys:", list.Keys))
}

func labelText(labels map[string]string) string {
	var pairs []string
	for _, key := range sortedKeys(labels) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ", ")
}

func (a *app) forgetKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "forget-key ADDRESS",
		Short:   "Drop the pinned key of a host or a bastion, once you know why it has changed",
		Long:    "The next plan or apply shows the new key, for you to accept. It leaves known_hosts alone.",
		Example: "drover host forget-key 192.0.2.12:2222",
		RunE: func(command *cobra.Command, args []string) error {
			hosts, err := a.hostService(command.Context())
			if err != nil {
				return err
			}
			key, err := hosts.ForgetHostKey(command.Context(), args[0])
			if err != nil {
				return err
			}
			return answer(a, key, func() []screen.Text {
				return []screen.Text{screen.Format("Forgot the key of %s, %s. To accept its new one: %s",
					screen.Bold.Of(key.Host), key.Fingerprint, a.command("drover apply -f FILE"))}
			})
		},
	}
	acceptChangeFlags(command)
	return a.withArgs(command)
}

func (a *app) forgetHostCommand() *cobra.Command {
	return a.verb(&cobra.Command{
		Use:     "forget CLUSTER ADDRESS",
		Short:   "Stop waiting for a host that is gone for good",
		Long:    "Whatever is on it stays there. If it does come back, host release wipes that.",
		Example: "drover host forget coord 192.0.2.12",
	}, simply(api.VerbForgetHost))
}

func (a *app) releaseCommand() *cobra.Command {
	var files []string
	var yes, accept bool
	command := &cobra.Command{
		Use:   "release ADDRESS",
		Short: "Wipe what a cluster left behind on a host, so that another can take it",
		Long: "The manifest says how to reach the host. It stops the members there and removes their data, with all else that " +
			"Drover made. It refuses a host that holds a node, or that another installation has claimed.",
		Example: "drover host release -f shop.yaml 192.0.2.12",
	}
	addFileFlag(command, &files)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	acceptAllow(command)
	addAcceptFlag(command, &accept)
	a.agents.addTo(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		in, err := a.load(command, files)
		if err != nil {
			return err
		}
		released, err := a.release(command.Context(), in, api.HostID(args[0]), yes, accept)
		if err != nil {
			return err
		}
		return answer(a, released, func() []screen.Text {
			if released.Machine == "" {
				return []screen.Text{screen.Format("%s holds nothing of Drover's.", screen.Bold.Of(released.Address))}
			}
			return []screen.Text{screen.Format("%s is free: the machine %s was wiped.", screen.Bold.Of(released.Address), released.Machine)}
		})
	}
	return a.withArgs(command)
}

func (a *app) release(ctx context.Context, in *input, id string, yes, accept bool) (released api.Released, err error) {
	from, name, index, err := findHost(in, id)
	if err != nil {
		return released, err
	}
	if err := from.loaded.ReadLogin(from.request.Manifest.Name, name, a.LookupEnv); err != nil {
		return released, err
	}
	config := from.request.Manifest.Providers[name]
	config = config.WithHosts(config.AllHosts()[index])
	if err := a.consent(ctx, question{text: "Wipe all that Drover left on " + id + ", with its data?", yes: yes}); err != nil {
		return released, err
	}
	hosts, err := a.hostService(ctx)
	if err != nil {
		return released, err
	}
	err = a.trusting(ctx, accept, func(accepted []api.HostKey) (err error) {
		defer a.busy("Releasing")()
		if released, err = hosts.ReleaseHost(ctx, api.Release{Provider: config, HostKeys: accepted}); err == nil {
			return nil
		}
		refusal := asFailure(err)
		for i := range refusal.Problems {
			refusal.Problems[i].Path = "providers." + name + ".hosts." + strconv.Itoa(index)
		}
		return from.locate(refusal)
	})
	return released, err
}

// findHost returns the first manifest and provider that list a host, and its place in the list.
func findHost(in *input, id string) (from ask, provider string, index int, err error) {
	var listed []string
	for _, s := range in.asks {
		providers := s.request.Manifest.Providers
		for _, name := range sortedKeys(providers) {
			for i, host := range providers[name].AllHosts() {
				if host.ID() == id {
					return s, name, i, nil
				}
				listed = append(listed, host.ID())
			}
		}
	}
	slices.Sort(listed)
	return ask{}, "", 0, api.Errorf(api.CodeNotFound, "no provider lists the host %q; %s", id, model.Suggest(id, slices.Compact(listed))).
		WithRemedy("Add it to a provider's hosts, which says how to reach it.")
}
