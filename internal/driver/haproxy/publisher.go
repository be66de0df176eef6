package haproxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/dns"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const (
	// readingLife is how long observations make do with what was last read of a name.
	readingLife = 30 * time.Second
	// waitingLife is the same for a step that is being repeated, or has just failed.
	waitingLife = 2 * time.Second
	readLimit   = 5 * time.Second
	writeLimit  = 30 * time.Second

	differs = "differs"
	byHand  = "To go on without the service, and keep the records yourself, apply the name with dns.manual set to true."
)

// A Publisher keeps the records of one cluster's balancers, and drains a balancer by withdrawing
// its address. It is safe for concurrent use.
type Publisher struct {
	// Open and Now are there for tests to replace.
	Open func(ctx context.Context, settings api.DNS) (dns.Service, error)
	Now  func() time.Time

	mu       sync.Mutex
	readings map[string]*reading
}

// A reading is what is known of one name at one service.
type reading struct {
	name  *dns.Name
	entry dns.Entry
	// known is set once entry was read. err is the outcome of the last try, and at its time.
	known bool
	err   error
	at    time.Time
}

// NewPublisher does no I/O.
func NewPublisher(network driver.Network) *Publisher {
	reveal := func(ctx context.Context, secret *api.Secret) (string, error) {
		passwords, ok := network.(driver.Passwords)
		if !ok || secret == nil {
			return "", api.Errorf(api.CodeInternal, "the key to a DNS service cannot be read here")
		}
		return passwords.Password(ctx, driver.Password{Ref: secret.Ref})
	}
	return &Publisher{
		Now: time.Now,
		Open: func(ctx context.Context, settings api.DNS) (dns.Service, error) {
			return dns.Open(ctx, settings, reveal)
		},
	}
}

func (p *Publisher) readingOf(n name) *reading {
	key := n.Name + model.Digest(api.DNS{Zone: n.DNS.Zone, RFC2136: n.DNS.RFC2136, Route53: n.DNS.Route53})
	if p.readings == nil {
		p.readings = map[string]*reading{}
	}
	if p.readings[key] == nil {
		p.readings[key] = new(reading)
	}
	return p.readings[key]
}

func (p *Publisher) connect(ctx context.Context, view *model.View, n name, r *reading) error {
	if r.name != nil {
		return nil
	}
	service, err := p.Open(ctx, n.DNS)
	if err == nil {
		r.name = dns.NewName(service, n.DNS.Zone, n.Name, view.ID, p.Now)
	}
	return err
}

// refresh reads the name unless that was tried within the span. After a failure the last entry stands.
func (p *Publisher) refresh(ctx context.Context, view *model.View, n name, r *reading, span time.Duration) {
	if !r.at.IsZero() && p.Now().Sub(r.at) < span {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	if r.err = p.connect(ctx, view, n, r); r.err == nil {
		var entry dns.Entry
		if entry, r.err = r.name.Read(ctx); r.err == nil {
			r.entry, r.known = entry, true
		}
	}
	r.at = p.Now()
}

// Observe follows Balancers.Observe. It reports records that differ, and how far each balancer is
// drained. A service that does not answer is a warning, and holds up only the steps that need it.
func (p *Publisher) Observe(ctx context.Context, view *model.View) {
	names := keptNames(view)
	if len(names) == 0 || view.Target.Delete || view.Target.Stopped {
		return
	}
	names = slices.DeleteFunc(names, func(n name) bool { _, recorded := view.State.Resources[n.id()]; return !recorded })
	p.mu.Lock()
	defer p.mu.Unlock()
	var reads together.Group
	for _, n := range names {
		r := p.readingOf(n)
		reads.Go(func() { p.refresh(ctx, view, n, r, readingLife) })
	}
	reads.Wait()
	var pointings []pointing
	allKnown := true
	for _, n := range names {
		r := p.readingOf(n)
		if r.err != nil {
			view.Facts.Warnings = append(view.Facts.Warnings, fmt.Sprintf("the records of %s cannot be checked: %s", n.Name, api.AsError(r.err).Message))
		}
		if !r.known {
			allKnown = allKnown && !n.Published
			continue
		}
		at := newPointing(view, n, r.entry)
		if contest := r.name.Contested(r.entry, at.own()); contest != nil {
			view.Facts.Warnings = append(view.Facts.Warnings, contest.Message+", so it is left alone")
			continue
		}
		if n.Published {
			pointings = append(pointings, at)
			at.reportDifference()
		}
	}
	p.observeDrains(view, pointings, allKnown)
}

// reportDifference says nothing of records that are right, so that the stored digest stands, and a
// step that was cut short is repeated.
func (p pointing) reportDifference() {
	want := p.records(p.entry.Out)
	if !p.entry.Holds(want) {
		p.view.Facts.Resources[p.id()] = differs
	}
	if dead := p.dead(want); len(dead) > 0 {
		p.view.Facts.Values[p.id()] = strings.Join(dead, ", ")
	}
}

func (p *Publisher) observeDrains(view *model.View, pointings []pointing, allKnown bool) {
	for _, node := range balancerNodes(view) {
		facts, seen := view.Facts.Members[MemberOf(node.Name)]
		if !seen {
			continue
		}
		facts.Drained, facts.Empty = allKnown, allKnown
		for _, at := range pointings {
			cordoned, drained, empty := at.drain(node, p.Now())
			facts.Cordoned, facts.Drained, facts.Empty = facts.Cordoned || cordoned, facts.Drained && drained, facts.Empty && empty
		}
		view.Facts.Members[MemberOf(node.Name)] = facts
	}
}

// Owns reports whether a step is for Do.
func (*Publisher) Owns(step model.Step) bool {
	return step.Resource.Kind == NameKind || isBalancer(step.Member) && (step.Action == model.Drain || step.Action == model.Resume)
}

// Do ensures or removes a name, or withdraws a balancer from all names or puts it back.
func (p *Publisher) Do(ctx context.Context, view *model.View, step model.Step) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	n, isName := nameIn(step.Resource)
	switch {
	case step.Action == model.DeleteResource && isName:
		return p.remove(ctx, view, n)
	case isName && n.DNS.Manual:
		return nil
	case isName:
		return p.ensure(ctx, view, n)
	}
	var first error
	for _, n := range keptNames(view) {
		if !n.Published {
			continue
		}
		// Every name's time must run at once.
		if err := p.move(ctx, view, n, step); first == nil || errors.As(first, new(*model.NotYet)) && err != nil {
			first = err
		}
	}
	return first
}

func (p *Publisher) ensure(ctx context.Context, view *model.View, n name) error {
	at, err := p.write(ctx, view, n, func(at pointing) []string {
		// A node whose port has closed needs no mark any more.
		return slices.DeleteFunc(slices.Clone(at.entry.Out), func(node string) bool {
			return at.closes(view.State.Machines[node].Node) && at.entry.Left(p.Now()) == 0
		})
	})
	if node, closing := at.closing(); err == nil && closing {
		return p.await(at, node)
	}
	return err
}

// move withdraws the step's node from one name, or puts it back.
func (p *Publisher) move(ctx context.Context, view *model.View, n name, step model.Step) error {
	at, err := p.write(ctx, view, n, func(at pointing) []string {
		out := slices.DeleteFunc(slices.Clone(at.entry.Out), func(node string) bool { return node == step.Node })
		if step.Action == model.Drain && (at.lists(step.Node) || len(out) < len(at.entry.Out) || view.State.Machines[step.Node].Node.Pool == n.Pool) {
			out = append(out, step.Node)
		}
		return out
	})
	if errors.As(err, new(contested)) {
		return nil // It no longer leads here by Drover's doing.
	}
	if err != nil || at.lists(step.Node) || !slices.Contains(at.entry.Out, step.Node) {
		return err
	}
	return p.await(at, step.Node)
}

func (p *Publisher) await(at pointing, node string) error {
	left := at.entry.Left(p.Now())
	if left == 0 {
		return nil
	}
	return model.NotYetf("%s no longer gives %s, and %s serves for %s more, until the answers that resolvers hold have expired",
		at.Name, at.address(node), node, (left + time.Second - 1).Truncate(time.Second))
}

// contested marks the error of a name that is another's.
type contested struct{ error }

func (c contested) Unwrap() error { return c.error }

// write brings a name to what it should hold with the chosen nodes withdrawn.
func (p *Publisher) write(ctx context.Context, view *model.View, n name, out func(pointing) []string) (pointing, error) {
	r := p.readingOf(n)
	p.refresh(ctx, view, n, r, waitingLife)
	at := newPointing(view, n, r.entry)
	if want := at.records(out(at)); r.err == nil && (!r.entry.Holds(want) || !slices.Equal(r.entry.Out, want.Out)) {
		p.refresh(ctx, view, n, r, 0) // No change rests on an old reading.
		at.entry = r.entry
	}
	if r.err != nil {
		return at, withWayOut(r.err, byHand)
	}
	if contest := r.name.Contested(r.entry, at.own()); contest != nil {
		return at, contested{contest}
	}
	var synced bool
	r.entry, synced, r.err = r.name.Write(ctx, r.entry, at.records(out(at)))
	switch at.entry, r.at = r.entry, p.Now(); {
	case r.err != nil:
		return at, withWayOut(r.err, byHand)
	case !synced:
		return at, model.NotYetf("the change to %s has yet to reach all of its service's servers", n.Name)
	}
	return at, nil
}

// remove goes by the spec where that still has the name, since its key may be newer.
func (p *Publisher) remove(ctx context.Context, view *model.View, n name) error {
	for _, declared := range declaredNames(view) {
		if declared.Name == n.Name {
			n.DNS = declared.DNS
		}
	}
	if n.DNS.Manual {
		return nil
	}
	r := p.readingOf(n)
	if r.err == nil || p.Now().Sub(r.at) >= waitingLife {
		if r.err = p.connect(ctx, view, n, r); r.err == nil {
			r.err = r.name.Remove(ctx)
		}
		r.at = p.Now()
	}
	switch {
	// What keeps a name from being published must not keep that change from being undone.
	case r.err == nil || !n.Published:
		*r = reading{}
		return nil
	case !view.Target.Delete:
		return withWayOut(r.err, byHand+" It can then be dropped.")
	}
	failure := withWayOut(r.err, fmt.Sprintf("Its machines go in any case. Run drover destroy %[1]s again, or leave %[2]s and %[3]s behind with drover destroy %[1]s --abandon.",
		view.Name, n.Name, dns.NoteName(n.Name)))
	failure.Code = api.CodeFailed
	return failure
}

func withWayOut(err error, wayOut string) *api.Error {
	told := *api.AsError(err)
	told.Remedy = strings.TrimSpace(told.Remedy + " " + wayOut)
	return &told
}
