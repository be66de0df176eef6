package main

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/app"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kubernetes"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack/builtin"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/ec2"
	"github.com/drover/drover/internal/provider/exec"
	"github.com/drover/drover/internal/provider/hetzner"
	"github.com/drover/drover/internal/provider/local"
	"github.com/drover/drover/internal/provider/sandbox"
	"github.com/drover/drover/internal/provider/ssh"
	"github.com/drover/drover/internal/server"
)

// drivers lists the kinds of cluster.
func drivers(library *catalogue.Library) map[string]driver.Driver {
	return map[string]driver.Driver{
		"app":        haproxy.Front(app.New(library.Find)),
		"etcd":       haproxy.Front(etcd.New()),
		"kafka":      haproxy.Front(kafka.New()),
		"kubernetes": kubernetes.New(),
	}
}

// providers lists the kinds of provider. Making one does no I/O.
func providers(home, executable string, agents map[string]string, ledger *engine.Ledger) map[string]provider.Provider {
	hosts := ssh.New(ssh.Options{Installation: ledger.Installation, HostKeys: ledger, Executable: executable, Agents: agents})
	inCloud := func(source cloud.Cloud) provider.Provider {
		return cloud.New(source, cloud.Options{Hosts: hosts, Ledger: ledger})
	}
	return map[string]provider.Provider{
		api.SSHProvider:     hosts,
		api.HetznerProvider: inCloud(hetzner.New(hetzner.Options{})),
		api.EC2Provider:     inCloud(ec2.New(ec2.Options{})),
		api.ExecProvider:    inCloud(exec.New()),
		api.LocalProvider:   local.New(local.Options{Dir: filepath.Join(home, "machines"), Executable: executable}),
		api.SandboxProvider: sandbox.New(sandbox.Options{Dir: filepath.Join(home, "sandbox"), Executable: executable, Hide: []string{home}}),
	}
}

func manifestOptions() manifest.Options {
	options := manifest.Options{Kinds: map[string]model.Rules{}, ProviderKinds: slices.Sorted(maps.Keys(providers("", "", nil, nil)))}
	library := catalogue.NewLibrary(builtin.FS)
	options.ReadPackage = library.ReadPath
	all := drivers(library)
	options.Oldest = func(kind string) string { return all[kind].Packages()[0].Known[0] }
	for kind, rules := range all {
		options.Kinds[kind] = rules
		if _, can := rules.(driver.Backups); !can {
			options.NoBackups = append(options.NoBackups, kind)
		}
	}
	return options
}

// wiredOptions are an engine's, with all drivers and providers.
func wiredOptions(executable string, agents map[string]string) (engine.Options, error) {
	options, err := engineOptions(os.Getenv)
	if err != nil {
		return options, err
	}
	options.Builds = otherBuilds(options.Cache, executable, agents)
	options.Ledger = new(engine.Ledger)
	options.Library = catalogue.NewLibrary(builtin.FS)
	options.Drivers, options.Providers = drivers(options.Library), providers(options.Home, executable, options.Builds.Programs, options.Ledger)
	return options, nil
}

// connect runs the engine in this process, behind the same HTTP API that a server has, unless
// DROVER_SERVER names one.
func connect(ctx context.Context, executable string, agents map[string]string) (*cli.Connection, error) {
	if os.Getenv("DROVER_SERVER") != "" {
		return dial(os.Getenv)
	}
	options, err := wiredOptions(executable, agents)
	if err != nil {
		return nil, err
	}
	opened, err := engine.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	gate, project := access.Local(opened.Store()), cmp.Or(os.Getenv("DROVER_PROJECT"), api.DefaultProject)
	rollouts := fleet.New(opened, fleet.Options{})
	transport := server.InProcess(server.Of(server.Parts{Service: opened, Fleet: rollouts, Access: gate}))
	return &cli.Connection{
		Service: api.NewClient("http://drover.invalid", &http.Client{Transport: transport}).WithProject(project),
		RunUntilIdle: func(ctx context.Context, operations []string) error {
			return opened.RunUntilIdle(caller.In(ctx, project), operations)
		},
		RunRollout: func(ctx context.Context, name string) error { return rollouts.RunOne(caller.In(ctx, project), name) },
		Shell: func(ctx context.Context, cluster, node string, session provider.Session) (int, error) {
			ctx = gate.AsOwner(caller.In(ctx, project))
			_ = gate.Record(ctx, api.AuditEntry{Project: project, Action: "ssh", Target: "clusters/" + cluster + "/nodes/" + node, Outcome: api.OutcomeDone}) // A local gate never fails.
			return opened.Shell(ctx, cluster, node, session)
		},
		Close: opened.Close, Project: project,
	}, nil
}
