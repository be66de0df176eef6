package driver

import (
	"context"
	"net"
)

// A Dialer is the part of a Network that connects.
type Dialer interface {
	Dial(ctx context.Context, node, address string) (net.Conn, error)
}

// Afar reports whether a network reaches a node through another's agent, as in the monitor's
// probe. A session should then judge by what the node's address shows, and presume the rest to be
// well: its loopback and its hooks would each cost a connection.
func Afar(network Dialer, node string) bool {
	probe, ok := network.(interface{ Afar(node string) bool })
	return ok && probe.Afar(node)
}
