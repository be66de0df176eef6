package cloud

import (
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

var _ provider.Follower = (*Provider)(nil)

// Moved implements provider.Follower.
func (p *Provider) Moved(machine model.Machine) bool {
	return visit{Provider: p, machine: machine}.address() != sshAddress(machine.Location)
}
