package api

import (
	"encoding/json"
	"fmt"
)

// BalancerRole is the role of the nodes that run a cluster's balancers, whatever its kind.
const BalancerRole = "balancer"

// A Balancer spreads the TCP connections to one port over the healthy members behind it.
type Balancer struct {
	Pool          string         `json:"pool" doc:"The pool whose nodes listen. It must have the role balancer."`
	Port          int            `json:"port" doc:"The port, on each of those nodes' addresses."`
	Target        BalancerTarget `json:"target" doc:"Where connections go: a name that the kind offers, such as api, or {pools, port}."`
	Protocol      string         `json:"protocol,omitempty" doc:"Only tcp is served."`
	ProxyProtocol bool           `json:"proxyProtocol,omitempty" doc:"Tells the target each client's address, by the PROXY protocol."`
	Sticky        bool           `json:"sticky,omitempty" doc:"Sends each client's connections to the same member while that is healthy."`
	DNS           *DNS           `json:"dns,omitempty" doc:"A name that is kept pointing at those nodes."`
}

// A BalancerTarget says where connections go. In JSON it is a name, or {"pools", "port"}.
type BalancerTarget struct {
	Name  string   `json:"-"`
	Pools []string `json:"pools,omitempty" doc:"The pools whose nodes take the connections."`
	Port  int      `json:"port,omitempty" doc:"The port on those nodes."`
}

// MarshalJSON writes a named target as its name.
func (t BalancerTarget) MarshalJSON() ([]byte, error) {
	if t.Name != "" {
		return json.Marshal(t.Name)
	}
	type fields BalancerTarget
	return json.Marshal(fields(t))
}

// UnmarshalJSON reads either form of a target.
func (t *BalancerTarget) UnmarshalJSON(data []byte) error {
	*t = BalancerTarget{}
	if json.Unmarshal(data, &t.Name) == nil {
		return nil
	}
	type fields BalancerTarget
	if err := json.Unmarshal(data, (*fields)(t)); err != nil {
		return fmt.Errorf("a target is a name or {pools, port}: %w", err)
	}
	return nil
}
