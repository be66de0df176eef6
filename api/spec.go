// Package api holds Drover's wire types and the Go client for its HTTP API.
package api

// Version is the apiVersion of every manifest.
const Version = "drover/v1"

// Limits on one manifest.
const (
	MaxClusters = 10_000
	MaxNodes    = 5_000
)

// A Manifest owns the clusters that it names.
type Manifest struct {
	APIVersion string              `json:"apiVersion" doc:"Always drover/v1."`
	Name       string              `json:"name" doc:"Names the manifest. It owns the clusters that it lists: leaving one out plans its deletion."`
	Providers  map[string]Provider `json:"providers,omitempty" doc:"Sources of machines, by name. The providers local and sandbox always exist."`
	Clusters   map[string]Spec     `json:"clusters" doc:"The clusters, by name."`
	// Packages holds, by digest, the .tgz of packages that the clusters name.
	Packages map[string][]byte `json:"packages,omitempty" manifest:"-"`
}

// A Spec describes one cluster.
type Spec struct {
	Kind         string              `json:"kind" doc:"The software that the cluster runs."`
	Version      string              `json:"version" manifest:"version" doc:"The software's version. Without a patch number it means the newest known patch when first applied, and stays pinned after that."`
	Package      *PackageRef         `json:"package,omitempty" doc:"The package, for the kind app: a built-in name, NAME@VERSION in the catalogue, a folder such as ./mine, a .tgz, or {url, sha256}."`
	Source       *Source             `json:"source,omitempty" doc:"Where the software comes from. Without it, those in DROVER_SOURCES are tried in order."`
	Labels       map[string]string   `json:"labels,omitempty" doc:"Free labels for finding the cluster."`
	Protect      bool                `json:"protect,omitempty" doc:"Refuses deletion until this is applied as false."`
	Config       map[string]string   `json:"config,omitempty" doc:"Settings under the software's own names. Values reach it as typed."`
	SecretConfig map[string]*Secret  `json:"secrets,omitempty" doc:"The settings that a package marks as secret, for the kind app."`
	Update       Update              `json:"update,omitzero" doc:"How changes roll."`
	Repair       *Repair             `json:"repair,omitempty" doc:"What a server does about a broken member."`
	TLS          *TLS                `json:"tls,omitempty" doc:"Certificates. Without it the cluster gets a CA of its own."`
	Metrics      *Metrics            `json:"metrics,omitempty" doc:"Serves the software's own Prometheus metrics."`
	Maintenance  *Maintenance        `json:"maintenance,omitempty" doc:"When rollouts and automatic upkeep may run. It does not bind apply."`
	Backups      *Backups            `json:"backups,omitempty" doc:"Where backups go, and how often a server takes one."`
	Pools        map[string]Pool     `json:"pools,omitempty" doc:"Groups of like nodes, by name. Without it the cluster gets its kind's smallest highly available layout."`
	Kafka        *Kafka              `json:"kafka,omitempty" doc:"Listeners, topics and users, for the kind kafka."`
	Kubernetes   *Kubernetes         `json:"kubernetes,omitempty" doc:"Networks, images and add-ons, for the kind kubernetes."`
	Balancers    map[string]Balancer `json:"balancers,omitempty" doc:"TCP load balancers, by name."`
	Links        map[string]Link     `json:"links,omitempty" doc:"Other clusters that this one uses, each under a name of your choice. It is created after them and destroyed before them, and a package gets their endpoints and credentials."`
	SSHKeys      []string            `json:"sshKeys,omitempty" doc:"Public keys that may log in to every node, each as a line of authorized_keys."`
	Network      string              `json:"network,omitempty" doc:"With wireguard, an encrypted mesh carries all traffic between nodes. By default the providers' own networks do."`
	Mesh         *Mesh               `json:"mesh,omitempty" doc:"Settings for the network wireguard."`
	Firewall     *Firewall           `json:"firewall,omitempty" doc:"Who may reach machines in a cloud, besides the cluster's own."`
}

// SourceKind says how software is obtained.
type SourceKind string

// The sources of software.
const (
	SourceRelease  SourceKind = "release"
	SourceRegistry SourceKind = "registry"
	SourceURL      SourceKind = "url"
	SourcePath     SourceKind = "path"
)

// A Source says where software comes from. In JSON it is "release", "registry",
// {"url", "sha256"} or {"path"}.
type Source struct {
	Kind   SourceKind `json:"-"`
	URL    string     `json:"url,omitempty" doc:"An archive or a program to download."`
	SHA256 string     `json:"sha256,omitempty" doc:"The checksum that the download must have."`
	Path   string     `json:"path,omitempty" manifest:"path" doc:"A folder, an archive or a program on this computer, relative to the manifest."`
}

// OnFailure says what follows when a changed member fails.
type OnFailure string

// What may follow a failed change.
const (
	OnFailureRollback OnFailure = "rollback"
	OnFailurePause    OnFailure = "pause"
)

// Update says how changes roll.
type Update struct {
	Settle      Duration  `json:"settle,omitempty" doc:"How long a changed member must stay healthy before the next one is touched. Default 2s."`
	OnFailure   OnFailure `json:"onFailure,omitempty" doc:"What follows when a changed member fails: rollback (the default) or pause."`
	MaxParallel Share     `json:"maxParallel,omitempty" doc:"The most members of a role that may be down at once, as a count or a percentage. By default only the guards limit it."`
	Timeout     Duration  `json:"timeout,omitempty" doc:"How long a changed member may stay unhealthy without progress before it counts as failed. Default 5m."`
}

// Repair says what a server does about a broken member.
type Repair struct {
	Mode  string   `json:"mode,omitempty" doc:"One of off, restart and replace."`
	After Duration `json:"after,omitempty" doc:"How long a member must be broken first."`
}

// TLS brings the user's own certificates and names.
type TLS struct {
	CA    *CA       `json:"ca,omitempty" doc:"Your own CA, which then signs every certificate of the cluster."`
	Trust []*Secret `json:"trust,omitempty" doc:"More CA certificates whose clients are let in."`
	Names []string  `json:"names,omitempty" doc:"More DNS names and IP addresses for the serving certificates."`
}

// A CA is a certificate and its key, both PEM.
type CA struct {
	Cert *Secret `json:"cert" doc:"The CA's certificate, in PEM."`
	Key  *Secret `json:"key" doc:"The CA's private key, in PEM."`
}

// Metrics opens the software's own Prometheus endpoint.
type Metrics struct {
	Port int `json:"port" doc:"The port, on each node's address."`
}

// Maintenance holds a cluster's maintenance windows.
type Maintenance struct {
	Zone    string   `json:"zone,omitempty" doc:"An IANA time zone. Default UTC."`
	Windows []Window `json:"windows,omitempty" doc:"The weekly windows."`
}

// A Window is a weekly span of time.
type Window struct {
	Days     []string `json:"days,omitempty" doc:"The days on which it opens: mon to sun. Default every day."`
	Start    string   `json:"start" doc:"When it opens, as HH:MM."`
	Duration Duration `json:"duration" doc:"How long it stays open."`
}

// A Pool is a group of like nodes.
type Pool struct {
	Count       int               `json:"count" doc:"The number of nodes. With autoscale it is the number to start with, by default min."`
	Autoscale   *Autoscale        `json:"autoscale,omitempty" doc:"Lets a server change the number of nodes."`
	Machine     *Machine          `json:"machine,omitempty" doc:"What its machines are like, in a cloud."`
	Roles       []string          `json:"roles,omitempty" doc:"What each node does, for kinds with several roles."`
	Provider    string            `json:"provider,omitempty" doc:"The provider of its machines. Default local."`
	Zones       []string          `json:"zones,omitempty" doc:"Failure zones to spread the nodes over."`
	Config      map[string]string `json:"config,omitempty" doc:"Settings that override the cluster's for this pool."`
	Env         map[string]string `json:"env,omitempty" doc:"Environment variables for the pool's members."`
	Heap        string            `json:"heap,omitempty" doc:"The Java heap of the pool's members, such as 1Gi, for the kind kafka."`
	JVMOptions  []string          `json:"jvmOptions,omitempty" doc:"More options for Java, for the kind kafka."`
	Volumes     map[string]Volume `json:"volumes,omitempty" doc:"Where members keep their data, by name."`
	Nodes       map[string]Tuning `json:"nodes,omitempty" doc:"Settings for single nodes, by name."`
	Hosts       map[string]string `json:"hosts,omitempty" doc:"Labels that a host must have to hold one of the pool's nodes."`
	SSHKeys     []string          `json:"sshKeys,omitempty" doc:"More public keys that may log in to the pool's nodes."`
	Labels      map[string]string `json:"labels,omitempty" doc:"Labels for the pool's Node objects, for the kind kubernetes."`
	Annotations map[string]string `json:"annotations,omitempty" doc:"Annotations for the pool's Node objects."`
	Taints      []Taint           `json:"taints,omitempty" doc:"Taints for the pool's Node objects."`
}

// A Volume is a place for a member's data.
type Volume struct {
	Path string `json:"path,omitempty" doc:"An existing folder or mount on the machine, in which each member gets a folder of its own. By default data stays in the machine's folder."`
	Size Size   `json:"size,omitempty" doc:"In a cloud, gives the volume a disk of its own, such as 50Gi. It can grow and cannot shrink."`
	Type string `json:"type,omitempty" doc:"The cloud's type of disk, such as gp3."`
}

// Tuning holds the settings of a single node.
type Tuning struct {
	Config map[string]string `json:"config,omitempty" doc:"Settings that override the pool's for this node."`
}
