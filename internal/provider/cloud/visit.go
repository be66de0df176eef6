package cloud

import (
	"cmp"
	"context"
	"net"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const defaultUser = "drover"

// A visit is one call's work on one machine.
type visit struct {
	*Provider
	machine model.Machine
	ref     Ref
	account Account
	seed    seed
}

func (p *Provider) visit(ctx context.Context, machine model.Machine, createSeed bool) (v visit, err error) {
	v = visit{Provider: p, machine: machine, ref: refOf(machine)}
	if v.account, err = p.account(ctx, machine.Provider); err != nil {
		return v, err
	}
	v.seed, err = p.ledger.Seed(ctx, v.ref.ClusterID, createSeed)
	return v, err
}

// String names the machine in a message.
func (v visit) String() string { return v.machine.Provider.Kind + " machine " + v.machine.Node.Name }

func (v visit) user() string { return cmp.Or(v.machine.Provider.User, defaultUser) }

// address is where sshd was last known to be. It is empty for a machine that was never made whole.
func (v visit) address() string {
	if s, known := v.searches.get(v.machine.ID); known {
		if moved := s.movedFrom(v.machine.Location); moved != "" {
			return moved
		}
	}
	return sshAddress(v.machine.Location)
}

func sshAddress(location model.Location) string { return cmp.Or(location.SSH, location.Outward()) }

// placed returns a location with the instance's addresses. A bastion is inside the private network.
func (v visit) placed(location model.Location, instance Instance) model.Location {
	location.Address, location.SSH = cmp.Or(instance.Private, instance.Public), instance.SSH
	location.CloudID, location.Public, location.Translated = instance.ID, "", false
	if instance.Public != "" && instance.Public != location.Address {
		location.Public, location.Translated = instance.Public, instance.Translated
	}
	if location.SSH == "" && location.Public != "" && v.hasBastion() {
		location.SSH = location.Address
	}
	return location
}

func (v visit) hasBastion() bool { return cmp.Or(v.machine.Provider.Bastion, "none") != "none" }

// at returns the machine as a host for the SSH provider, which trusts its own key and these others.
// The user's SSH settings count only where there is a bastion to log in to.
func (v visit) at(address string, alsoTrusted ...string) model.Machine {
	if _, _, err := net.SplitHostPort(address); err != nil && v.hasBastion() {
		address = net.JoinHostPort(address, "22")
	}
	trusted := append([]string{v.seed.hostKey(v.machine.ID).public()}, alsoTrusted...)
	machine := v.machine
	machine.Provider = api.Provider{
		Kind: api.SSHProvider, Bastion: v.machine.Provider.Bastion, Isolated: !v.hasBastion(),
		Key: &api.Secret{Value: []byte(v.seed.loginKey(v.ref.Grounds).private())},
	}.WithHosts(api.Host{Address: address, User: v.user(), ClusterAddress: v.machine.Location.Address, HostKey: strings.Join(trusted, "\n")})
	return machine
}

// reworded puts the SSH provider's error in a cloud's terms, whose manifest lists no host keys.
func (v visit) reworded(err error) error {
	explained := api.AsError(err)
	if before, _, changed := strings.Cut(explained.Message, ", and the manifest has "); changed {
		return api.Errorf(api.CodeUnavailable, "%s, which is not the key of %s", before, v).
			WithRemedy("Its address may have gone to another machine. If it was rebuilt, replace the node.")
	}
	return err
}
