package model

import "github.com/drover/drover/api"

// A Shape is what a machine in a cloud is like. It is zero for any other.
type Shape struct {
	// Cluster is the name of its cluster, for people who read the cloud's own console.
	Cluster string `json:"cluster,omitempty"`
	Type    string `json:"type,omitempty"`
	// Image and DiskGiB are fixed for the machine's life. Empty values leave them to the cloud.
	Image   string `json:"image,omitempty"`
	DiskGiB int    `json:"diskGiB,omitempty"`
	// Disks are by the name of their volume. Each is mounted at DiskPath.
	Disks map[string]Disk `json:"disks,omitempty"`
	Off   bool            `json:"off,omitempty"`
	// Forwards is set if it must pass packets for addresses that are not its own, as those of pods.
	Forwards bool `json:"forwards,omitempty"`
}

// A Disk backs one volume.
type Disk struct {
	GiB  int    `json:"gib"`
	Type string `json:"type,omitempty"`
}

// DiskPath returns where a volume's disk is mounted.
func DiskPath(volume string) string { return "/mnt/drover/" + volume }

// Grounds are what a cluster's machines at one provider share: a private network, a firewall and a login key.
type Grounds struct {
	// ClusterID and Name, which is the provider's in the manifest, identify them.
	ClusterID string `json:"clusterId"`
	Name      string `json:"name"`
	// Cluster is as in Shape.
	Cluster  string       `json:"cluster"`
	Provider api.Provider `json:"provider"`
	// Subnet is the private network's range. It is fixed once they are made, and unused with Provider.Network.
	Subnet string `json:"subnet"`
	// Zones holds every zone that has or will get a machine. The empty one is the cloud's choice.
	Zones []string `json:"zones,omitempty"`
	// Rules are all that the firewall lets in.
	Rules []Rule `json:"rules,omitempty"`
}

// A Rule opens ports.
type Rule struct {
	// Purpose is for people, such as "ssh".
	Purpose string `json:"purpose"`
	// Protocol is tcp or udp. The empty one, which is only for Members, is every protocol and port.
	Protocol string `json:"protocol,omitempty"`
	Port     int    `json:"port,omitempty"`
	// Sources are address ranges. Members stands for the machines on the same grounds.
	Sources []string `json:"sources,omitempty"`
	Members bool     `json:"members,omitempty"`
}
