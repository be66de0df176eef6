// Package ssh provides machines on the user's own hosts, which need nothing but sshd.
package ssh

import (
	"context"
	"os"

	"golang.org/x/sync/singleflight"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/build"
	"github.com/drover/drover/internal/provider/ssh/link"
	"github.com/drover/drover/internal/provider/ssh/route"
)

const (
	defaultFolder = "/var/lib/drover"
	// claimPath does not depend on the folder, so that any manifest finds any other's claim.
	claimPath = "/var/lib/drover.claim"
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

// A Provider claims hosts and runs the agent on them. It is safe for concurrent use.
type Provider struct {
	installation func(ctx context.Context) (string, error)
	pins         provider.HostKeys
	settings     *route.Settings
	pool         *link.Pool
	builds       *build.Shelf
	claimPath    string
	// upgrades are by machine ID.
	upgrades singleflight.Group
}

var (
	_ provider.Provider    = (*Provider)(nil)
	_ provider.Preflighter = (*Provider)(nil)
	_ provider.Releaser    = (*Provider)(nil)
	_ provider.Shell       = (*Provider)(nil)
)

// New returns a provider. It touches no file and no host.
func New(options Options) *Provider {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	return &Provider{
		installation: options.Installation,
		settings:     route.NewSettings(options.Home, options.Getenv),
		pool:         link.NewPool(link.Timing{}),
		pins:         options.HostKeys,
		builds:       build.NewShelf(options.Executable, options.Agents),
		claimPath:    claimPath,
	}
}

// Close ends every connection.
func (p *Provider) Close() error {
	p.pool.Close()
	p.builds.Close()
	return nil
}

// Check finds what would fail on every host alike, and asks none of them. It therefore
// leaves the platform to Preflight.
func (p *Provider) Check(_ context.Context, config api.Provider, _ api.Pool) (string, error) {
	if _, err := folderOf(config); err != nil {
		return "", err
	}
	if config.Key != nil && len(config.Key.Value) > 0 {
		var passphrase []byte
		if config.Passphrase != nil {
			passphrase = config.Passphrase.Value
		}
		if err := p.pool.CheckKey(config.Key.Value, passphrase); err != nil {
			return "", err
		}
	}
	return "", nil
}
