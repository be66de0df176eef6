package model

import (
	"cmp"
	"slices"

	"github.com/drover/drover/api"
)

// A Machine is what a provider gave for a node.
type Machine struct {
	// ID is unique among all clusters, and fixed before the provider is called.
	ID   string `json:"id"`
	Node Node   `json:"node"`
	// Provider lists no host but the node's own.
	Provider api.Provider `json:"provider"`
	// Shape is what a provider on demand was last asked for. It is stored before the provider is called.
	Shape Shape `json:"shape,omitzero"`
	// Had is the shape before that request, until the provider has answered it. Resizing is set
	// meanwhile if the type may be changing, and no member may then run.
	Had      *Shape   `json:"had,omitempty"`
	Resizing bool     `json:"resizing,omitempty"`
	Refusal  *Refusal `json:"refusal,omitempty"`
	// GrowsIdle is set once it has answered ErrInUse. From then on its disks grow as it is resized.
	GrowsIdle bool `json:"growsIdle,omitempty"`
	// Moved is the address with which it came back, if that is not the one by which its peers know it.
	Moved string `json:"moved,omitempty"`
	// Created is set once the provider has answered with a Location.
	Created  bool     `json:"created,omitempty"`
	Location Location `json:"location,omitzero"`
	// Leaving is set before the first step of its removal that cannot be taken back.
	Leaving bool `json:"leaving,omitempty"`
	// Reboots is the count of the last reboot that it was seen to have done, or was too new to need.
	Reboots int `json:"reboots,omitempty"`
	// Rebooting is set from the request for a reboot until that is seen to be done.
	Rebooting bool `json:"rebooting,omitempty"`
	// Vacated is set once it was wiped to make room for another, while its node has yet to be removed.
	Vacated bool `json:"vacated,omitempty"`
	// MeshKey is the public key that it was last seen to have.
	MeshKey string `json:"meshKey,omitempty"`
}

// Through returns the machine as these providers say to reach it. Its host's entry stays as it
// was if they no longer list it.
func (m Machine) Through(providers map[string]api.Provider) Machine {
	now, named := providers[m.Node.Provider]
	if !named || m.Provider.Kind != "" && now.Kind != m.Provider.Kind {
		return m
	}
	if host, listed := now.Host(m.Node.Host); listed {
		now = now.WithHosts(host)
	} else {
		now.Hosts = m.Provider.Hosts
	}
	if m.Provider.Kind != "" {
		now.Folder, now.Systemd = m.Provider.Folder, m.Provider.Systemd // These say how it was made.
		if now.Kind == api.SandboxProvider {
			now.Subnet = m.Provider.Subnet
		}
	}
	m.Provider = now
	return m
}

// A Location says where a machine is.
type Location struct {
	// Address carries the cluster's traffic.
	Address string `json:"address"`
	// Platform is OS/ARCH.
	Platform string `json:"platform"`
	// Folder is the agent's, on the machine.
	Folder string `json:"folder"`
	Traits Traits `json:"traits,omitzero"`
	// Public is where the machine is reached from outside its provider's network, if that is not Address.
	Public string `json:"public,omitempty"`
	// Translated is set if Public is on none of the machine's interfaces, and leads to Address.
	Translated bool `json:"translated,omitempty"`
	// SSH is the ADDRESS[:PORT] of a cloud machine's sshd, if that is not Outward.
	SSH string `json:"ssh,omitempty"`
	// CloudID is the cloud's own name for the machine.
	CloudID string `json:"cloudId,omitempty"`
}

// Outward returns the address at which those outside the provider's network reach the machine.
func (l Location) Outward() string { return cmp.Or(l.Public, l.Address) }

// Traits are what software must know of the machine that it runs on.
type Traits struct {
	// Root is set if the agent runs as root on a host of its own, and Systemd if that runs systemd.
	Root    bool `json:"root,omitempty"`
	Systemd bool `json:"systemd,omitempty"`
	// CgroupV2 is set if the controllers are in the unified hierarchy.
	CgroupV2 bool `json:"cgroupV2,omitempty"`
	// Confined is set if the host shares its kernel, and so cannot set the kernel's global settings.
	Confined bool `json:"confined,omitempty"`
	// ResolvConf is the file that names its resolvers, other than a stub on loopback. It may be empty.
	ResolvConf string `json:"resolvConf,omitempty"`
}

// A Demand is what a plan asks of one machine, for a provider to check before anything changes.
type Demand struct {
	// Machine is not Created if the plan makes it. Its ID is then only a guess.
	Machine Machine
	// Follows is set if the host is first released by another node of the same cluster.
	Follows bool
	// Ports are the TCP ports that its members bind, and Owns is as in Run.
	Ports []int
	Owns  []string
	// Memory is the least that they need, in bytes.
	Memory int64
	Root   bool
}

// LoginKeys returns the public keys that a node's machine should have attached.
func (t *Target) LoginKeys(node Node) []string {
	keys := slices.Concat(t.Spec.SSHKeys, t.Pool(node.Pool).SSHKeys)
	slices.Sort(keys)
	return slices.Compact(keys)
}

// LoginKeysDigest fingerprints keys as LoginKeys gives them. It is empty for none.
func LoginKeysDigest(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return Digest(keys)
}
