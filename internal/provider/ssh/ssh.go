// Package ssh provides machines on the user's own hosts, which need nothing but sshd.
package ssh

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// Options configure a Provider.
type Options struct {
	// Installation returns the ID that this installation writes in its claims.
	Installation func(ctx context.Context) (string, error)
	// HostKeys holds the keys that the user accepted on first use.
	HostKeys provider.HostKeys
	// Executable is this build of Drover. By default it is the running program.
	Executable string
	// Agents gives the builds for other platforms, by OS/ARCH.
	Agents map[string]string
	// Home is the folder that holds .ssh. By default it is the user's.
	Home string
	// Getenv reads SSH_AUTH_SOCK. By default it is os.Getenv.
	Getenv func(name string) string
}

// A Provider claims hosts and runs the agent on them.
type Provider struct{ options Options }

var (
	_ provider.Provider    = (*Provider)(nil)
	_ provider.Preflighter = (*Provider)(nil)
	_ provider.Releaser    = (*Provider)(nil)
	_ provider.Shell       = (*Provider)(nil)
)

// New returns a provider. It touches no file and no host.
func New(options Options) *Provider { return &Provider{options: options} }

func unfinished() *api.Error { return api.Errorf(api.CodeInternal, "the ssh provider is unfinished") }

// Close ends every connection.
func (p *Provider) Close() error { return nil }

// Check implements provider.Provider.
func (p *Provider) Check(context.Context, api.Provider, api.Pool) (string, error) {
	return "", unfinished()
}

// Ensure implements provider.Provider.
func (p *Provider) Ensure(context.Context, model.Machine) (model.Location, error) {
	return model.Location{}, unfinished()
}

// Connect implements provider.Provider.
func (p *Provider) Connect(context.Context, model.Machine, host.Claim) (host.Host, error) {
	return nil, unfinished()
}

// Delete implements provider.Provider.
func (p *Provider) Delete(context.Context, model.Machine, host.Claim) error { return unfinished() }

// List implements provider.Provider.
func (p *Provider) List(context.Context, api.Provider) ([]string, error) { return nil, unfinished() }

// Preflight implements provider.Preflighter.
func (p *Provider) Preflight(context.Context, string, model.Demand) provider.Report {
	return provider.Report{Problems: []*api.Error{unfinished()}}
}

// Release implements provider.Releaser.
func (p *Provider) Release(context.Context, api.Provider, func(string) error) (string, error) {
	return "", unfinished()
}

// Shell implements provider.Shell.
func (p *Provider) Shell(context.Context, model.Machine, provider.Session) (int, error) {
	return 0, unfinished()
}
