package driver

import (
	"net"
	"strconv"

	"github.com/drover/drover/internal/model"
)

// Addresses are a node's, by use. All are the same unless its machine has a public one, and empty until it exists.
type Addresses struct {
	// Own is for members, Drover's own calls, and clients that need not log in.
	Own string
	// Given is for clients that must log in, and Bound is where to listen in order to get both.
	Given, Bound string
}

// AddressOf is a node's own address. It is empty until its machine exists.
func AddressOf(view *model.View, node string) string {
	return view.State.Machines[node].Location.Address
}

// HostPort joins an address or a name and a port.
func HostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// OneAddress returns the addresses of a node that has no other.
func OneAddress(address string) Addresses { return Addresses{address, address, address} }

// AddressesOf gives clients a machine's public address, unless it is in a network of the user's own.
func AddressesOf(view *model.View, node string) Addresses {
	machine := view.State.Machines[node]
	addresses := OneAddress(machine.Location.Address)
	if machine.Location.Public == "" || machine.Provider.Network != "" {
		return addresses
	}
	addresses.Given = machine.Location.Public
	if !machine.Location.Translated {
		// Kafka and the API server take one address a port. It also lets a member start after the public one has changed.
		addresses.Bound = "0.0.0.0"
	}
	return addresses
}

// LoginAudience says who may reach a pool's ports for clients that must log in: those for whom AddressesOf is meant.
func LoginAudience(view *model.View, pool string) model.Audience {
	if view.Target.Providers[view.Target.Pool(pool).Provider].Network != "" {
		return model.TrustedClients
	}
	return model.AnyClients
}
