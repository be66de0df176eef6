// Package host talks to the agent on a machine.
package host

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/drover/drover/internal/model"
)

// A Claim says on whose behalf a connection acts.
type Claim struct {
	Cluster string `json:"cluster"`
	// Epoch only grows for a cluster. With zero the connection can only read.
	Epoch int64 `json:"epoch"`
	// Connection grows with each that the epoch's owner makes. On a machine the highest ends the
	// others, so that a frozen agent cannot wake and carry out a call that was given up.
	Connection int64 `json:"connection,omitempty"`
}

// A Host is one connection to a machine's agent, safe for concurrent use.
//
// A change under an epoch below the machine's fails with model.ErrFenced. A broken connection
// gives api.CodeUnavailable, and a fault that needs a person api.CodeFailed. Members are named
// as on their machine, by MemberID.Name.
type Host interface {
	// Members reports each member that has been staged.
	Members(ctx context.Context) (map[string]model.Process, error)
	// State is Members with what else is observed of the machine, in one call.
	State(ctx context.Context) (State, error)
	// Logs streams a member's log from its last lines, or all of it for zero.
	Logs(ctx context.Context, member string, lines int, follow bool) (io.ReadCloser, error)
	// Dial opens a TCP connection from the machine. It closes when the machine's epoch rises
	// above the claim's, unless that is zero.
	Dial(ctx context.Context, address string) (net.Conn, error)

	// Push makes sure that the machine has the artifact, reading it only if it has not.
	Push(ctx context.Context, artifact Artifact) error
	// Stage puts a bundle beside the one in use, replacing any that was staged before. It fails
	// if an address that the bundle in use does not have is taken, or a volume's path is missing.
	Stage(ctx context.Context, member string, bundle Bundle) error
	// Start asks the supervisor to stop the member if it runs, switch bundles and start it. It
	// returns once that is durable: the supervisor finishes even if the caller dies, and until
	// then the member is reported as switching.
	Start(ctx context.Context, member string, start Start) error
	// Reload switches to the live files of the staged bundle with that Digests.Whole.
	Reload(ctx context.Context, member, staged string) error
	// Stop asks for the member to stop and stay stopped, and returns as Start does.
	Stop(ctx context.Context, member string) error
	// SetAside moves a stopped member's data away and makes the member absent, keeping what is
	// staged. Repeating it for a generation does nothing.
	SetAside(ctx context.Context, member string, generation int) error
	// Reboot reboots the machine, unless it has booted since it was first asked with this count.
	// It returns once the request is durable.
	Reboot(ctx context.Context, count int) error
	// Authorize makes these the login keys that Drover has attached to the user that it logs in
	// as. It touches no others.
	Authorize(ctx context.Context, keys []string) error

	Close() error
}

// State is what an agent sees of its machine.
type State struct {
	Members map[string]model.Process `json:"members,omitempty"`
	// The rest is as in model.MachineFacts.
	Reboots   int             `json:"reboots,omitempty"`
	LoginKeys string          `json:"loginKeys,omitempty"`
	Mesh      model.MeshFacts `json:"mesh,omitzero"`
}

// An Artifact is a folder of files on this computer, named by the digest of its content.
type Artifact struct {
	// Digest is 64 hexadecimal digits, from TreeDigest.
	Digest string
	Dir    string
}

// A Bundle is a model.Bundle with its secrets and artifacts filled in.
type Bundle struct {
	Digests model.Digests `json:"digests"`
	Version string        `json:"version"`
	Run     model.Run     `json:"run"`
	// Software gives the digest of a pushed artifact for each folder under model.SoftwareDir.
	Software map[string]string `json:"software"`
	// Files and Live are by path under model.ConfigDir and model.LiveDir.
	Files map[string][]byte `json:"files"`
	Live  map[string][]byte `json:"live"`
	// Renew and Expire are the earliest such times among its certificates.
	Renew  time.Time `json:"renew,omitzero"`
	Expire time.Time `json:"expire,omitzero"`
}

// Start says how to start a member.
type Start struct {
	// Staged is the Digests.Whole of the bundle to switch to. If it is empty, the member keeps
	// the bundle and the Boot that it has.
	Staged string     `json:"staged,omitempty"`
	Boot   model.Boot `json:"boot"`
	// NeedsData makes a member without data lost, even if the machine has forgotten that it had any.
	NeedsData bool `json:"needsData,omitempty"`
}
