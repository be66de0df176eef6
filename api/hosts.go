package api

import (
	"context"
	"net/http"
)

// HostService is what Drover does for the user's own hosts, apart from any cluster. The engine
// implements it, the server serves it, and Client calls it. Its errors are *Error.
type HostService interface {
	// Hosts lists those that clusters know of, and the pinned keys. It contacts none.
	Hosts(ctx context.Context) (HostList, error)
	// ForgetHostKey drops the key that is pinned for an address, and returns it.
	ForgetHostKey(ctx context.Context, address string) (HostKey, error)
	// ReleaseHost wipes what a cluster of this installation left on a host, data and all.
	ReleaseHost(ctx context.Context, release Release) (Released, error)
}

// HostUse says what a host is to the cluster that holds it.
type HostUse string

// The uses of a host.
const (
	HostFree    HostUse = "free"
	HostInUse   HostUse = "in-use"
	HostOut     HostUse = "out"
	HostLeaving HostUse = "leaving"
	// HostStray is one whose node left while it was out of reach. It is wiped once it answers.
	HostStray HostUse = "stray"
)

// HostStatus is what is recorded of one host.
type HostStatus struct {
	Address  string            `json:"address"`
	Provider string            `json:"provider"`
	Zone     string            `json:"zone,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	State    HostUse           `json:"state"`
	Cluster  string            `json:"cluster,omitempty"`
	Node     string            `json:"node,omitempty"`
}

// HostList holds hosts and pinned keys, each by address.
type HostList struct {
	Hosts []HostStatus `json:"hosts"`
	Keys  []HostKey    `json:"keys"`
}

// A Release asks for a host to be wiped.
type Release struct {
	// Provider lists that host alone, and its secrets have their values.
	Provider Provider `json:"provider"`
	// HostKeys are as in a Request.
	HostKeys []HostKey `json:"hostKeys,omitempty"`
}

// Released answers a Release.
type Released struct {
	Address string `json:"address"`
	// Machine is the ID of the one that was wiped. It is empty if the host had none.
	Machine string `json:"machine,omitempty"`
}

var _ HostService = (*Client)(nil)

// Hosts lists those that clusters know of, and the pinned keys.
func (c *Client) Hosts(ctx context.Context) (HostList, error) {
	return receive[HostList](ctx, c, newCall(http.MethodGet, "hosts"))
}

// ForgetHostKey drops the key that is pinned for an address, and returns it.
func (c *Client) ForgetHostKey(ctx context.Context, address string) (HostKey, error) {
	return receive[HostKey](ctx, c, newCall(http.MethodDelete, "host-keys", address))
}

// ReleaseHost wipes what a cluster of this installation left on a host.
func (c *Client) ReleaseHost(ctx context.Context, release Release) (Released, error) {
	return receive[Released](ctx, c, withJSON(newCall(http.MethodPost, "hosts", "release"), release))
}
