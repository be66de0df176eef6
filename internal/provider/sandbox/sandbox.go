// Package sandbox provides machines that are hosts of their own, made of this computer's namespaces.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sandbox"
)

// Paths as a host sees them, all on its disk.
const (
	droverDir = sandbox.DiskPath + "/drover"
	// folder is the agent's.
	folder = droverDir + "/machine"
)

// Options configure a Provider.
type Options struct {
	// Dir holds the hosts. It is made with the first, and removed with the last.
	Dir string
	// Executable is run as `EXECUTABLE agent ...`. By default it is the running program.
	Executable string
	// Hide lists folders that hosts see as empty, such as Drover's home.
	Hide []string
	// OS is this computer's system. By default it is runtime.GOOS.
	OS string
}

// A Provider makes sandbox hosts. It needs root, and several processes may use one Dir.
type Provider struct {
	options Options
	network sandbox.Network
	disk    host.SharedDisk
}

var (
	_ provider.Provider = (*Provider)(nil)
	_ provider.Shell    = (*Provider)(nil)
)

// New returns a provider. It touches no file.
func New(options Options) *Provider {
	options.OS = cmp.Or(options.OS, runtime.GOOS)
	if dir, err := filepath.Abs(options.Dir); err == nil {
		options.Dir = dir
	}
	return &Provider{options: options, network: sandbox.Network{Dir: options.Dir, Executable: options.Executable}}
}

// Check refuses a computer on which hosts cannot be made.
func (p *Provider) Check(_ context.Context, config api.Provider, _ api.Pool) (string, error) {
	switch {
	case p.options.OS != "linux":
		return "", api.Errorf(api.CodeInvalid, "the sandbox provider needs Linux, and this computer runs %s", p.options.OS).
			WithRemedy("Run Drover as root in a Linux virtual machine, or use your own hosts with the ssh provider.")
	case os.Geteuid() != 0:
		return "", api.Errorf(api.CodeInvalid, "the sandbox provider needs root, to make namespaces and network links").
			WithRemedy("Run Drover with sudo, or use the local provider, which runs etcd and Kafka without root.")
	case !sandbox.Privileged():
		return "", api.Errorf(api.CodeInvalid, "the sandbox provider needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_MKNOD, and root lacks some of them here").
			WithRemedy("Run Drover outside this container or in a privileged one, or use the local provider.")
	case config.Systemd && sandbox.FindSystemd("/") == "":
		return "", api.Errorf(api.CodeInvalid, "sandbox hosts boot this computer's systemd, and it has none").
			WithRemedy("Install systemd, which need not run, or take systemd: true out of the provider.")
	}
	if island := islandOf(config); island.IsValid() {
		if err := p.network.CheckIsland(island); err != nil {
			return "", api.Errorf(api.CodeInvalid, "sandbox hosts cannot be on the subnet %s: %v", config.Subnet, err).
				WithRemedy("Give the provider another subnet.")
		}
	}
	return p.platform(), nil
}

// islandOf returns the first /24 of the provider's subnet, which has room for all hosts of a home.
func islandOf(config api.Provider) netip.Prefix {
	subnet, _ := netip.ParsePrefix(config.Subnet) // One that has none gets no island.
	return netip.PrefixFrom(subnet.Masked().Addr(), 24)
}

func (p *Provider) platform() string { return p.options.OS + "/" + runtime.GOARCH }

// Ensure makes the host and boots it, unless that has been done.
func (p *Provider) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	spec := sandbox.Spec{Name: hostName(machine), Systemd: machine.Provider.Systemd, Hide: p.options.Hide}
	if machine.Provider.Subnet != "" {
		spec.Island = islandOf(machine.Provider)
	}
	made, err := p.network.Create(ctx, machine.ID, spec)
	if err == nil {
		err = makeFolder(made)
	}
	if err == nil {
		err = made.Boot(ctx)
	}
	if err != nil {
		return model.Location{}, p.fault(ctx, "make", machine, err)
	}
	location := model.Location{Address: made.Address().String(), Platform: p.platform(), Folder: folder}
	client, err := p.withAgent(ctx, made, machine, host.Claim{}, func(client *host.Client) (err error) {
		location.Traits, err = client.Traits(ctx)
		return err
	})
	if err != nil {
		return model.Location{}, err
	}
	return location, client.Close()
}

func hostName(machine model.Machine) string {
	const longest = 63
	name := cmp.Or(machine.Node.Name, machine.ID)
	return name[:min(len(name), longest)]
}

func makeFolder(made *sandbox.Host) error {
	if err := makeBelow(made, folder); err != nil {
		return err
	}
	// Members run as a user of their own, who must get through.
	return os.Chmod(outside(made, droverDir), 0o755)
}

// outside returns this computer's path for one on a host's disk.
func outside(made *sandbox.Host, path string) string {
	return filepath.Join(made.Disk(), path[len(sandbox.DiskPath):])
}

// Connect starts an agent on the host. A claim with an epoch boots a host that is down.
func (p *Provider) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	found, err := p.network.Host(machine.ID)
	if err == nil && claim.Epoch > 0 {
		err = found.Boot(ctx)
	}
	if err != nil {
		return nil, p.fault(ctx, "boot", machine, err)
	}
	client, err := p.withAgent(ctx, found, machine, claim, func(client *host.Client) error { return client.Hello(ctx) })
	if errors.Is(err, host.ErrNoFolder) {
		return nil, fmt.Errorf("%w: the folder %s is missing on its sandbox host", provider.ErrGone, folder)
	}
	if err != nil {
		return nil, err
	}
	return &connection{Client: client, host: found}, nil
}

// Delete removes the host with all that is on it, unless its agent refuses the claim.
func (p *Provider) Delete(ctx context.Context, machine model.Machine, claim host.Claim) error {
	// A host that is half made or does not boot has no say, or it could never be deleted.
	if found, err := p.network.Host(machine.ID); err == nil && found.Boot(ctx) == nil {
		client, err := p.withAgent(ctx, found, machine, claim, func(client *host.Client) error { return client.Hello(ctx) })
		if err == nil {
			client.Close()
		}
		if errors.Is(err, model.ErrFenced) {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.network.Destroy(ctx, machine.ID); err != nil {
		return p.fault(ctx, "remove", machine, err)
	}
	return nil
}

// InHome implements provider.Homebound.
func (*Provider) InHome() {}

// List returns the IDs of the hosts.
func (p *Provider) List(context.Context, api.Provider) ([]string, error) {
	ids, err := p.network.List()
	if err != nil {
		return nil, api.Errorf(api.CodeFailed, "cannot list the sandbox hosts: %v", err)
	}
	return ids, nil
}

func (p *Provider) fault(ctx context.Context, doing string, machine model.Machine, err error) error {
	dir := filepath.Join(p.options.Dir, "hosts", machine.ID)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", api.Errorf(api.CodeUnavailable, "the sandbox host did not answer"), ctx.Err())
	case errors.Is(err, sandbox.ErrNoHost):
		return fmt.Errorf("%w: there is no sandbox host in %s", provider.ErrGone, dir)
	case errors.Is(err, sandbox.ErrDown):
		return api.Errorf(api.CodeUnavailable, "the sandbox host is down; drover start boots it")
	case !sandbox.Privileged():
		return api.Errorf(api.CodeFailed, "cannot %s the sandbox host in %s without root: %v", doing, dir, err).WithRemedy("Run Drover with sudo.")
	}
	return api.Errorf(api.CodeFailed, "cannot %s the sandbox host in %s: %v", doing, dir, err).
		WithRemedy("Sandbox hosts need overlayfs, veth and bridges in the kernel, a free subnet, and DROVER_HOME on a local disk that has room and is not itself an overlay.")
}
