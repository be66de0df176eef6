// Package local provides machines on this computer: a folder and a loopback address for each.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// Options configure a Provider.
type Options struct {
	// Dir holds a folder for each machine. It is made when the first machine is.
	Dir string
	// Executable is run as `EXECUTABLE agent ...`. By default it is the running program.
	Executable string
	// OS is this computer's system. By default it is runtime.GOOS.
	OS string
	// Random chooses where the addresses begin. By default it is crypto/rand.
	Random io.Reader
}

// A Provider makes machines on this computer. It needs no root, and several processes may use one Dir.
type Provider struct {
	options Options
	disk    host.SharedDisk
}

var _ provider.Provider = (*Provider)(nil)

// New returns a provider. It touches no file.
func New(options Options) *Provider {
	options.OS = cmp.Or(options.OS, runtime.GOOS)
	if options.Random == nil {
		options.Random = rand.Reader
	}
	if dir, err := filepath.Abs(options.Dir); err == nil {
		options.Dir = dir
	}
	return &Provider{options: options}
}

// Check refuses any system but Linux, the only one on which all of 127.0.0.0/8 can be used without root.
func (p *Provider) Check(context.Context, api.Provider, api.Pool) (string, error) {
	if p.options.OS != "linux" {
		return "", api.Errorf(api.CodeInvalid, "the local provider needs Linux, and this computer runs %s", p.options.OS).
			WithRemedy("Run Drover in a Linux virtual machine, in a Linux container, or in WSL 2.")
	}
	return p.platform(), nil
}

func (p *Provider) platform() string { return p.options.OS + "/" + runtime.GOARCH }

// Ensure makes the machine's folder and gives it an address, unless it has them.
func (p *Provider) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	folder, err := p.folder(machine)
	if err != nil {
		return model.Location{}, err
	}
	address, err := p.ensureAddress(ctx, folder)
	if ctx.Err() != nil {
		return model.Location{}, ctx.Err()
	}
	if err != nil {
		return model.Location{}, api.Errorf(api.CodeFailed, "cannot make the machine's folder %s: %v", folder, err).
			WithRemedy("Make sure that its disk has room and that you may write there, or set DROVER_HOME to another folder.")
	}
	return model.Location{Address: address.String(), Platform: p.platform(), Folder: folder}, nil
}

// Connect starts an agent for the machine. It fails with provider.ErrGone if the folder is missing.
func (p *Provider) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	client, err := p.withAgent(ctx, machine, claim, func(client *host.Client) error { return client.Hello(ctx) })
	if errors.Is(err, host.ErrNoFolder) {
		return nil, fmt.Errorf("%w: its folder %s is missing", provider.ErrGone, filepath.Join(p.options.Dir, machine.ID))
	}
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Delete ends the machine's processes, and removes its folder and its folders on volumes.
func (p *Provider) Delete(ctx context.Context, machine model.Machine, claim host.Claim) error {
	client, err := p.withAgent(ctx, machine, claim, func(client *host.Client) error { return client.Wipe(ctx, provider.VolumePaths(machine)) })
	if err != nil {
		return err
	}
	return client.Close()
}

// InHome implements provider.Homebound.
func (*Provider) InHome() {}

// List returns the IDs of the machines that have a folder.
func (p *Provider) List(context.Context, api.Provider) ([]string, error) {
	ids, err := p.ids()
	if err != nil {
		return nil, api.Errorf(api.CodeFailed, "cannot list the local machines: %v", err)
	}
	return ids, nil
}

func (p *Provider) ids() ([]string, error) {
	entries, err := os.ReadDir(p.options.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

func (p *Provider) folder(machine model.Machine) (string, error) {
	if machine.ID == "" || machine.ID[0] == '.' || strings.ContainsAny(machine.ID, "/\x00") {
		return "", api.Errorf(api.CodeInternal, "%q cannot be the ID of a machine", machine.ID)
	}
	return filepath.Join(p.options.Dir, machine.ID), nil
}
