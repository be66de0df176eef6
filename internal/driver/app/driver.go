// Package app is the driver for application packages: it reads from data what other drivers know in code.
package app

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/pack"
)

// A Finder returns the package that a reference names. It returns neither a package nor an error
// where it cannot know, as for a catalogue's entry offline.
type Finder func(api.PackageRef) (*pack.Package, error)

// A Driver runs any package.
type Driver struct{ find Finder }

// New returns the driver.
func New(find Finder) *Driver { return &Driver{find: find} }

var (
	_ haproxy.Kind         = (*Driver)(nil)
	_ driver.Backups       = (*Driver)(nil)
	_ driver.Packaged      = (*Driver)(nil)
	_ driver.SecretChecker = (*Driver)(nil)
)

// packageOf returns the package of a spec that has been accepted.
func (d *Driver) packageOf(spec api.Spec) (*pack.Package, error) {
	if spec.Package == nil {
		return nil, api.Errorf(api.CodeInvalid, "the cluster names no package")
	}
	found, err := d.find(*spec.Package)
	if found == nil && err == nil {
		err = api.Errorf(api.CodeNotFound, "the package %s is not known here", spec.Package)
	}
	return found, err
}
