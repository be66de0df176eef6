package provider

import (
	"context"
	"io"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Preflighter is implemented by providers whose hosts exist before their machines do.
type Preflighter interface {
	// Preflight checks one host and leaves it as it was. The cluster's ID is empty for a new one.
	Preflight(ctx context.Context, cluster string, demand model.Demand) Report
}

// A Report is all that a preflight found.
type Report struct {
	// Platform is empty if the host could not be asked.
	Platform string
	// Address would carry the cluster's traffic.
	Address string
	// Identity is the same at each of a host's addresses until it reboots, or empty.
	Identity string
	// Problems each name the host, the cause and the remedy.
	Problems []*api.Error
	Warnings []string
	// Unknown is the key of the host, or of a bastion before it, if that has yet to be accepted.
	// Nothing behind it was checked.
	Unknown *api.HostKey
}

// HostKeys are the keys that the user has accepted on first use.
type HostKeys interface {
	// Pinned returns the key of a host, named as in api.HostKey, or nothing if it has none.
	Pinned(ctx context.Context, host string) (string, error)
}

// Releaser is implemented by providers whose hosts can be left behind with a claim on them.
type Releaser interface {
	// Release wipes whatever machine of this installation is on the provider's one host, unless
	// allow refuses the ID of its cluster. It returns the ID of the machine, if there was one.
	Release(ctx context.Context, config api.Provider, allow func(cluster string) error) (string, error)
}

// Outdated is implemented by a connection to an agent that an operation would replace.
type Outdated interface {
	// OutdatedAgent only marks it.
	OutdatedAgent()
}

// Shell is implemented by providers whose machines a person can log in to.
type Shell interface {
	// Shell runs the session to its end, and returns its exit status.
	Shell(ctx context.Context, machine model.Machine, session Session) (int, error)
}

// A Session is a login shell, or one command.
type Session struct {
	// Command is empty for a login shell. Its words are joined and given to the shell, as ssh does.
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal is nil unless the session needs one.
	Terminal *Terminal
}

// A Terminal is the user's own, which the caller has put in raw mode.
type Terminal struct {
	// Kind is the value of TERM.
	Kind    string
	Size    Size
	Resized <-chan Size
}

// A Size is a terminal's, in characters.
type Size struct{ Columns, Rows int }
