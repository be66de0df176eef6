package api

import "time"

// Lifecycle is where a cluster stands in its life.
type Lifecycle string

// The lifecycle states.
const (
	Creating Lifecycle = "creating"
	Ready    Lifecycle = "ready"
	Updating Lifecycle = "updating"
	Stopped  Lifecycle = "stopped"
	Deleting Lifecycle = "deleting"
	Deleted  Lifecycle = "deleted"
	Failed   Lifecycle = "failed"
)

// Health is what was observed of a cluster.
type Health string

// The degrees of health.
const (
	Healthy       Health = "healthy"
	Degraded      Health = "degraded"
	Unavailable   Health = "unavailable"
	UnknownHealth Health = "unknown"
)

// Status is a cluster's live state.
type Status struct {
	Name      string              `json:"name"`
	Manifest  string              `json:"manifest"`
	Kind      string              `json:"kind"`
	Version   string              `json:"version"`
	Revision  int                 `json:"revision"`
	State     Lifecycle           `json:"state"`
	Health    Health              `json:"health"`
	Labels    map[string]string   `json:"labels,omitempty"`
	Endpoints map[string][]string `json:"endpoints"`
	Nodes     []NodeStatus        `json:"nodes"`
	Kafka     *KafkaStatus        `json:"kafka,omitempty"`
	// Drifted is set if a member or a resource differs from the spec, and no operation is at work.
	Drifted     bool          `json:"drifted,omitempty"`
	Hold        *Hold         `json:"hold,omitempty"`
	Repair      *RepairStatus `json:"repair,omitempty"`
	Maintenance *Upkeep       `json:"maintenance,omitempty"`
	// Backups is set for a cluster that has them on a schedule.
	Backups *BackupStatus `json:"backups,omitempty"`
	// Autoscale lists the pools that a server may scale.
	Autoscale []PoolScaling `json:"autoscale,omitempty"`
	// LastRoll is when an operation that restarted members last succeeded.
	LastRoll time.Time `json:"lastRoll,omitzero"`
	// Operation is the unfinished one, if any.
	Operation *Operation `json:"operation,omitempty"`
	// Failure stays until a later operation succeeds.
	Failure *Failure `json:"failure,omitempty"`
	// CertificatesExpire is when the first of the members' certificates or CAs does.
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	// RecoverableUntil is set on a deleted cluster.
	RecoverableUntil time.Time `json:"recoverableUntil,omitzero"`
	Warnings         []string  `json:"warnings,omitempty"`
}

// NodeStatus is one node's live state.
type NodeStatus struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	Zone     string `json:"zone"`
	Address  string `json:"address"`
	Provider string `json:"provider"`
	// Host is set for a node on one of the user's hosts.
	Host string `json:"host,omitempty"`
	// Type, Public and CloudID are set for a machine in a cloud, as far as they are known.
	Type    string `json:"type,omitempty"`
	Public  string `json:"publicAddress,omitempty"`
	CloudID string `json:"cloudId,omitempty"`
	// Folder is where the machine keeps the node's files.
	Folder string `json:"folder,omitempty"`
	// State is set in place of Members in a page of clusters: healthy, unhealthy, unreachable, lost,
	// stopped, changing or unknown.
	State string `json:"state,omitempty"`
	// Config is in-sync, out-of-sync or unknown.
	Config  string         `json:"config"`
	Out     bool           `json:"out,omitempty"`
	Leaving bool           `json:"leaving,omitempty"`
	Members []MemberStatus `json:"members"`
}

// MemberStatus is one member's live state.
type MemberStatus struct {
	// Name tells the members of one node apart.
	Name string `json:"name,omitempty"`
	Role string `json:"role"`
	// State is the process's: running, switching, stopped, dead, crashing, lost, absent or unknown.
	State string `json:"state"`
	// Health is healthy, recovering, down or unknown.
	Health string `json:"health"`
	// Version is what the running process reports.
	Version string `json:"version"`
	// PID is the software's own process.
	PID     int    `json:"pid"`
	Leader  bool   `json:"leader,omitempty"`
	Learner bool   `json:"learner,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Why says what a cluster waits for.
type Why struct {
	Cluster string `json:"cluster"`
	// Summary is one sentence on where the cluster stands.
	Summary string `json:"summary"`
	// Operation is the unfinished one, or else the last one if it did not succeed.
	Operation *Operation `json:"operation,omitempty"`
	Waits     []Wait     `json:"waits"`
	// Remedy is what a person can do next, apart from the remedies of the waits.
	Remedy string `json:"remedy,omitempty"`
}

// FolderField stands, in the text of an Access's files, for the absolute path of their folder.
const FolderField = "{{folder}}"

// Access is what a client needs to reach a cluster.
type Access struct {
	// ClusterID tells apart clusters that have had the same name.
	ClusterID string            `json:"clusterId"`
	Variables map[string]string `json:"variables"`
	// Files, by name, are for the client to write into one private folder.
	Files map[string][]byte `json:"files"`
	// FileVariables gives, by variable, the file whose path is its value.
	FileVariables map[string]string `json:"fileVariables"`
	// Example is a command to try once the variables are set.
	Example string `json:"example,omitempty"`
}

// A Revision is one accepted spec of a cluster.
type Revision struct {
	Number  int       `json:"revision"`
	Created time.Time `json:"created"`
	Cause   string    `json:"cause"`
	// Converged is set if the cluster reached it.
	Converged bool     `json:"converged"`
	Changes   []Change `json:"changes"`
	Spec      Spec     `json:"spec"`
	// Settings holds, by node, the settings that its member was rendered with, for kinds that keep them.
	Settings map[string]string `json:"settings,omitempty"`
}

// A Backup is a copy of a cluster's data. It outlives the cluster.
type Backup struct {
	ID      string    `json:"id"`
	Cluster string    `json:"cluster"`
	Kind    string    `json:"kind"`
	Version string    `json:"version"`
	Created time.Time `json:"created"`
	Cause   string    `json:"cause"`
	Bytes   int64     `json:"bytes"`
	SHA256  string    `json:"sha256"`
	// Position is how far the data had got: for etcd, its revision.
	Position int64 `json:"position"`
	// Package is the digest of the package that made it, for the kind app.
	Package string `json:"package,omitempty"`
	Path    string `json:"path"`
}

// A LogQuery selects a member's log.
type LogQuery struct {
	Cluster, Node string
	// Member may be empty for a node that has only one.
	Member string
	// Lines is how many of the last lines to start with; zero means all.
	Lines  int
	Follow bool
}

// An Export is a manifest of the live specs.
type Export struct {
	Manifest Manifest `json:"manifest"`
	// Handover holds keys, credentials and inventory by relative path, if they were asked for.
	Handover map[string][]byte `json:"handover,omitempty"`
}

// An Artifact is software in the cache.
type Artifact struct {
	Package  string `json:"package"`
	Version  string `json:"version"`
	Platform string `json:"platform"`
	Source   string `json:"source"`
	Digest   string `json:"digest"`
	Bytes    int64  `json:"bytes"`
	Path     string `json:"path"`
}
