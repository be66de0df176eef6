package api

// A CloudItem is something in a cloud that is tagged as this installation's.
type CloudItem struct {
	// Kind is one of the Item constants.
	Kind string `json:"kind"`
	// ID and Name are the cloud's own.
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	Zone string `json:"zone,omitempty"`
	// ClusterID is from its tags. So is MachineID on a machine or volume, and Grounds on the rest.
	ClusterID string `json:"clusterId"`
	MachineID string `json:"machineId,omitempty"`
	Grounds   string `json:"grounds,omitempty"`
}

// The kinds of CloudItem, in the order in which they can be removed.
const (
	ItemMachine  = "machine"
	ItemVolume   = "volume"
	ItemFirewall = "firewall"
	ItemNetwork  = "network"
	ItemKey      = "key"
)
