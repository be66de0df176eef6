// Package world is a cluster's real machines and software, as the loop sees and changes them.
package world

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// parallel is how many of a cluster's machines are spoken to at once.
const parallel = 64

// How long each sort of call may take. Running out makes an operation wait, and never fails it.
const (
	connectLimit = 15 * time.Second
	lookLimit    = 10 * time.Second
	// strayLimit is the least that a stray gets to answer. It is most likely dead.
	strayLimit   = 400 * time.Millisecond
	observeLimit = 30 * time.Second
	stepLimit    = time.Minute
	// bulkLimit is for work that grows with the data, or waits for a provider.
	bulkLimit = 30 * time.Minute
)

// Shared is what the worlds of one home have in common.
type Shared struct {
	Store     *store.Store
	Cache     *artifact.Cache
	Shelf     *backups.Shelf
	Providers map[string]provider.Provider
	Now       func() time.Time
	// CertificateLifetime is that of members' certificates. Zero means the default.
	CertificateLifetime time.Duration
}

// An Owner is the operation that a world acts for. With the zero Owner it can only read.
type Owner struct {
	Epoch int64
	// Held, if set, is asked before anything is sent to a machine or a provider.
	Held func() error
	// Note tells people of a long step's progress.
	Note func(message string)
	// Superseded reports whether the target with this serial has been replaced.
	Superseded func(ctx context.Context, serial int64) bool
}

// A World is one cluster's. It keeps its connections until it is closed.
type World struct {
	shared  Shared
	owner   Owner
	driver  driver.Driver
	ring    *keys.Ring
	links   *links
	session driver.Session
	// glances are links that only read, for strays.
	glances *links

	artifacts together.Memo[string, host.Artifact]
	pacer     pacer

	mu sync.Mutex
	// machines are those of the last view, for the session to dial.
	machines map[string]model.Machine
	// lookout, if set, is the node through which the session dials all.
	lookout  string
	redactor *keys.Redactor
	// redacted is the serial of the target whose secrets the redactor knows.
	redacted int64
}

var _ loop.World = (*World)(nil)

// New does no I/O.
func New(shared Shared, kind driver.Driver, clusterID, name string, owner Owner) *World {
	w := &World{
		shared: shared, owner: owner, driver: kind,
		ring:  keys.NewRing(shared.Store, clusterID, name, shared.Now),
		links: newLinks(shared, host.Claim{Cluster: clusterID, Epoch: owner.Epoch}),
	}
	w.links.owner, w.glances = owner, newLinks(shared, host.Claim{Cluster: clusterID})
	w.session = kind.Open(network{w})
	return w
}

// Close ends the connections. Members keep running.
func (w *World) Close() {
	_ = w.session.Close()
	w.links.close()
	w.glances.close()
}

// use makes the view's machines the ones that the session reaches.
func (w *World) use(view *model.View) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machines = maps.Clone(view.State.Machines)
}

// Observe implements loop.World. Whatever does not answer is a fact, and not an error.
func (w *World) Observe(ctx context.Context, view *model.View) (model.Facts, error) {
	w.use(view)
	w.links.keepOnly(view.State)
	w.glances.keepOnly(model.State{Strays: view.State.Strays})
	bare, err := w.observeMachines(ctx, view)
	if err != nil {
		return model.Facts{}, err
	}
	seen := *view
	seen.Facts = copyFacts(bare)
	err = within(ctx, observeLimit, "asking the members", func(ctx context.Context) error { return w.session.Observe(ctx, &seen) })
	if ctx.Err() != nil {
		return model.Facts{}, ctx.Err()
	}
	if errors.Is(err, model.ErrFenced) {
		return model.Facts{}, err
	}
	if err != nil {
		// Half an observation could pass for a whole one. With none, all health is unknown,
		// which still lets a cluster be mended or destroyed.
		seen.Facts = bare
		seen.Facts.Warnings = []string{"the members' health is unknown: " + err.Error()}
		for id, member := range bare.Members {
			member.Detail = api.AsError(err).Message
			bare.Members[id] = member
		}
	}
	w.redactFacts(ctx, view, &seen.Facts)
	return seen.Facts, nil
}

// copyFacts returns the machines and processes, with all maps made.
func copyFacts(from model.Facts) model.Facts {
	facts := model.Facts{
		Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{},
		Groups: map[string]model.Group{}, Resources: map[string]string{}, Values: map[string]string{},
	}
	maps.Copy(facts.Machines, from.Machines)
	maps.Copy(facts.Members, from.Members)
	return facts
}

// within runs a call under a time limit.
func within(ctx context.Context, limit time.Duration, what string, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(limited)
	if err != nil && ctx.Err() == nil && limited.Err() != nil && !errors.Is(err, model.ErrFenced) {
		return api.Errorf(api.CodeUnavailable, "%s took more than %s", what, limit)
	}
	return err
}
