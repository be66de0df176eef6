package pack

// A Scope is all that a template sees.
type Scope struct {
	Cluster string
	// Version is the software's.
	Version string
	// Node is the member's own, Peers are those of its role with itself, and Roles has each role's.
	Node  Node
	Peers []Node
	Roles map[string][]Node
	// Leader is the member that leads the role, or else its oldest, and Leaders has each role's.
	Leader  Node
	Leaders map[string]Node
	Ports   map[string]int
	// Settings has each declared setting as a string, an integer or a boolean, and Extra the others.
	Settings map[string]any
	Extra    map[string]string
	Links    map[string]Link
	// Endpoints is set only for a package's env.
	Endpoints map[string][]string

	// spent is why a scope is for one goroutine.
	spent *tally
}

// A Node is a member as templates see it.
type Node struct {
	Name, Pool, Zone, Address string
	// ID counts from 1, and is never used twice in a cluster.
	ID int
	// Joined is set for a founder, and for any other once it has joined.
	Joined bool
}

// A Link is another cluster as templates see it.
type Link struct {
	Cluster, Kind string
	Endpoints     map[string][]string
	Env           map[string]string
	// Folder holds its credentials.
	Folder string
}

// SecretMark stands for a secret setting's value until a member is given it. The stamp differs
// when the value does.
func SecretMark(stamp string) string { return markPrefix + stamp + plainSuffix }

// QuotedMark is what the function quote makes of a SecretMark.
func QuotedMark(stamp string) string { return markPrefix + stamp + quotedSuffix }

const (
	markPrefix   = "<secret-"
	plainSuffix  = "-as-is>"
	quotedSuffix = "-quoted>"
)
