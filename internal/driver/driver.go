// Package driver says what the code for one kind of software must do.
package driver

import (
	"context"
	"crypto/tls"
	"io"
	"net"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

// A Driver knows one kind of software.
type Driver interface {
	model.Rules
	// Packages says how its software is obtained. The first is the one that Spec.Version names.
	Packages() []artifact.Package
	// Boot is pure. It says how to start a member, given the membership in the view.
	Boot(view *model.View, member model.MemberID) (model.Boot, error)
	// Endpoints is pure. It lists where clients connect, by purpose.
	Endpoints(view *model.View) map[string][]string
	// Access is pure. It returns client settings, and the nodes whose addresses they give.
	Access(view *model.View, credentials Credentials) (access api.Access, nodes []string)
	// Open does no I/O: a session connects when it needs to, and keeps its connections.
	Open(network Network) Session
}

// Credentials are a client's, in PEM.
type Credentials struct {
	CAs, Cert, Key []byte
	// User and Password are set for a user other than the administrator.
	User, Password string
	// Secrets holds, by mark, the values of a Packaged driver's Blanks.
	Secrets map[string]string
}

// A Network reaches a cluster's members through their agents.
type Network interface {
	// Dial connects to ADDRESS:PORT from the node's machine.
	Dial(ctx context.Context, node, address string) (net.Conn, error)
	// TLS returns an administrator's configuration for the view's present trust.
	TLS(ctx context.Context, view *model.View) (*tls.Config, error)
}

// A Session talks to one cluster's software. It is safe for concurrent use.
type Session interface {
	// Observe adds what the software says to view.Facts, which holds the machines and processes
	// and has all its maps made. A member that does not answer is a fact, not an error.
	Observe(ctx context.Context, view *model.View) error
	// Do is short and repeatable. It may answer model.NotYet.
	Do(ctx context.Context, view *model.View, step model.Step) error
	Close() error
}

// Backups is implemented by the drivers of kinds that have them.
type Backups interface {
	// Backup writes a consistent copy of the cluster's data, through a session of this driver.
	Backup(ctx context.Context, session Session, view *model.View, to io.Writer) error
	// Inspect checks a backup file, and says what it holds.
	Inspect(path string) (Contents, error)
}

// Contents describe a backup file.
type Contents struct {
	// Version is the oldest release that can read it, as far as the file says. It may be empty.
	Version  string
	Position int64
}

// Passwords is implemented by the engine's Network, for kinds that have users.
type Passwords interface {
	// Password returns the value. One that Drover makes is made on first use, by an operation.
	Password(ctx context.Context, password Password) (string, error)
}
