// Package launch starts, on a worker, the programs that need more than a supervisor gives them, and
// clears away what they leave.
package launch

// Folders on a worker. containerd's are its own, so that it meets no other on the host.
const (
	ContainerdRoot  = "/var/lib/drover-containerd"
	ContainerdState = "/run/drover-containerd"
	Socket          = ContainerdState + "/containerd.sock"
	// PluginsLink and HostsLink lead into the member's folder, since containerd takes no relative paths.
	PluginsLink = ContainerdState + "/cni-plugins"
	HostsLink   = ContainerdState + "/hosts"

	KubeletRoot = "/var/lib/kubelet"
	// CNIResults is where the CNI library notes each pod's network.
	CNIResults = "/var/lib/cni/results"
)

// VersionHeader gives, in an answer about health, the version of the program that runs.
const VersionHeader = "Program-Version"

// Containerd says how to run it. Its relative paths are from the member's folder.
type Containerd struct {
	Command []string `json:"command"`
	Ctr     string   `json:"ctr"`
	// Health is the address on which to say whether it serves and has all its images.
	Health string `json:"health"`
	// Plugins holds the CNI plugins, and Hosts the registries' settings.
	Plugins string `json:"plugins"`
	Hosts   string `json:"hosts"`
	// SharedPlugins, if set, is a folder that add-ons fill, and that gets copies of the plugins it lacks.
	SharedPlugins string `json:"sharedPlugins,omitempty"`
	// Archives gives the file of each image archive, by its name.
	Archives map[string]string `json:"archives,omitempty"`
}

// CoreDNS says how to run it.
type CoreDNS struct {
	Command []string `json:"command"`
	// Health is the address on which to say whether it serves, and Ready is that of its own plugin.
	Health string `json:"health"`
	Ready  string `json:"ready"`
}
