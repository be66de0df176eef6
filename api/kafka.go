package api

import "time"

// Kafka holds what only a Kafka cluster has.
type Kafka struct {
	Listeners map[string]Listener `json:"listeners,omitempty" doc:"Where clients connect, by name. Default: clients, on port 9092 with mtls."`
	Topics    map[string]Topic    `json:"topics,omitempty" doc:"Topics to keep, by name. Dropping one deletes it; topics that were never declared are left alone."`
	Users     map[string]User     `json:"users,omitempty" doc:"Users and what they may do, by name."`
}

// Security says how a listener protects its connections.
type Security string

// The kinds of listener.
const (
	SecurityPlaintext Security = "plaintext"
	SecurityTLS       Security = "tls"
	SecurityMTLS      Security = "mtls"
	SecuritySCRAM     Security = "scram"
)

// A Listener is a port of every broker.
type Listener struct {
	Port      int      `json:"port" doc:"The port, on each broker's address."`
	Security  Security `json:"security,omitempty" doc:"One of plaintext, tls, mtls (the default) and scram, which runs over TLS."`
	Advertise string   `json:"advertise,omitempty" doc:"HOST or HOST:PORT at which outside clients reach each broker. {node}, {id} and {address} stand for the broker's, and {N+id} for a port N higher than its id."`
}

// A Topic is a declared Kafka topic.
type Topic struct {
	Partitions int               `json:"partitions" doc:"The number of partitions. It can only grow."`
	Replicas   int               `json:"replicas" doc:"The number of copies of each partition."`
	Config     map[string]string `json:"config,omitempty" doc:"The topic's settings, under Kafka's names."`
}

// A User is a Kafka principal with its grants.
type User struct {
	Password  *Secret      `json:"password,omitempty" doc:"The password for scram listeners. Without it Drover makes one."`
	Principal string       `json:"principal,omitempty" doc:"The principal of a certificate issued elsewhere, such as CN=billing,O=Shop."`
	Grants    []TopicGrant `json:"grants,omitempty" doc:"What the user may do."`
}

// A TopicGrant lets a user read or write topics.
type TopicGrant struct {
	Topic   string `json:"topic" doc:"A topic's name, a prefix, or * for all."`
	Access  string `json:"access" doc:"One of read and write."`
	Pattern string `json:"pattern,omitempty" doc:"One of literal (the default) and prefixed."`
	Group   string `json:"group,omitempty" doc:"The prefix of the consumer groups that a reader may join. Default: any group."`
}

// KafkaStatus is what only a Kafka cluster reports.
type KafkaStatus struct {
	ClusterID string `json:"clusterId"`
	// MetadataVersion is the finalized one. Finalized is false while the brokers could use a later one.
	MetadataVersion string                    `json:"metadataVersion"`
	Finalized       bool                      `json:"finalized"`
	Listeners       map[string]ListenerStatus `json:"listeners"`
	Quorum          []VoterStatus             `json:"quorum"`
	// UnderReplicated names partitions as TOPIC/NUMBER, up to a hundred of UnderReplicatedCount.
	UnderReplicated      []string       `json:"underReplicated"`
	UnderReplicatedCount int            `json:"underReplicatedCount"`
	Brokers              []BrokerStatus `json:"brokers"`
	// Moves is set while replicas are moving.
	Moves *MoveStatus `json:"moves,omitempty"`
}

// ListenerStatus gives a listener's addresses.
type ListenerStatus struct {
	Security  Security `json:"security"`
	Bootstrap string   `json:"bootstrap"`
	// Brokers are by node.
	Brokers map[string]string `json:"brokers"`
}

// VoterStatus is one controller's place in the quorum.
type VoterStatus struct {
	Node   string `json:"node"`
	ID     int    `json:"id"`
	Leader bool   `json:"leader,omitempty"`
	Lag    int64  `json:"lag"`
}

// BrokerStatus is one broker's live state.
type BrokerStatus struct {
	Node    string `json:"node"`
	ID      int    `json:"id"`
	Rack    string `json:"rack"`
	Version string `json:"version"`
	// FileSettings and LiveSettings are in-sync, out-of-sync or unknown.
	FileSettings string `json:"fileSettings"`
	LiveSettings string `json:"liveSettings"`
	Replicas     int    `json:"replicas"`
	Leaders      int    `json:"leaders"`
	// State is serving, draining, filling or down, and BytesLeft what has yet to move off or onto it.
	State     string            `json:"state"`
	BytesLeft int64             `json:"bytesLeft,omitempty"`
	Volumes   []VolumeStatus    `json:"volumes"`
	Listeners map[string]string `json:"listeners"`
}

// VolumeStatus is one volume's live state.
type VolumeStatus struct {
	Name string `json:"name"`
	// State is online, draining, filling or offline.
	State     string `json:"state"`
	Replicas  int    `json:"replicas"`
	UsedBytes int64  `json:"usedBytes"`
	FreeBytes int64  `json:"freeBytes"`
}

// MoveStatus is the progress of replicas that are moving.
type MoveStatus struct {
	Partitions int   `json:"partitions"`
	BytesLeft  int64 `json:"bytesLeft"`
	// Throttle is in bytes a second for each broker, and Estimate the time left at that rate.
	Throttle int64         `json:"throttle"`
	Estimate time.Duration `json:"estimate"`
}
