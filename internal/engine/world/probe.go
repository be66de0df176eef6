package world

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// A Baseline is the little of a full observation that a probe needs.
type Baseline struct {
	// lookout is the node whose agent reaches the others.
	lookout string
	members []memberBaseline
	ailing  bool
	seen    time.Time
}

type memberBaseline struct {
	id      model.MemberID
	process model.Process
	health  model.Health
}

// NewBaseline returns nil unless a member serves.
func NewBaseline(facts model.Facts) *Baseline {
	b := &Baseline{members: make([]memberBaseline, 0, len(facts.Members)), ailing: ailing(facts), seen: time.Now()}
	for id, member := range facts.Members {
		member.Process.Exit, member.Process.Log = "", ""
		b.members = append(b.members, memberBaseline{id, member.Process, member.Health})
		if member.Health == model.Healthy && (b.lookout == "" || id.Node() < b.lookout) {
			b.lookout = id.Node()
		}
	}
	if b.lookout == "" {
		return nil
	}
	return b
}

func ailing(facts model.Facts) bool {
	for _, guard := range facts.Guards {
		if len(guard.Behind) > 0 {
			return true
		}
	}
	return facts.Impaired
}

// Probe reports whether the cluster looks as it did. It asks one machine's agent for its state,
// and puts the driver's questions to all members through that agent. Whatever goes wrong is a
// difference. A world that has probed must do nothing else.
func (w *World) Probe(ctx context.Context, view *model.View, was *Baseline) bool {
	w.use(view)
	w.mu.Lock()
	w.lookout = was.lookout
	w.mu.Unlock()
	lookout := view.State.Machines[was.lookout]
	// A hook runs only on its own machine, whose connection is not one to keep.
	defer w.links.drop(func(id string, _ host.Host) bool { return id != lookout.ID })
	state, err := w.links.state(ctx, lookout)
	if err != nil {
		return false
	}
	seen := *view
	seen.Facts = copyFacts(model.Facts{})
	for _, member := range was.members {
		node, process := member.id.Node(), member.process
		if process.Uptime += time.Since(was.seen); node == was.lookout {
			process = state.Members[member.id.Name()]
		}
		if process.State != member.process.State || process.Restart != member.process.Restart || process.Live != member.process.Live {
			return false
		}
		seen.Facts.Machines[node] = model.MachineFacts{Reachable: true}
		seen.Facts.Members[member.id] = model.MemberFacts{Process: process}
	}
	if within(ctx, observeLimit, "asking the members", func(ctx context.Context) error { return w.session.Observe(ctx, &seen) }) != nil {
		return false
	}
	for _, member := range was.members {
		if seen.Facts.Members[member.id].Health != member.health {
			return false
		}
	}
	return ailing(seen.Facts) == was.ailing
}

// dialer returns the machine from which to reach an address of a node: a probe's lookout, unless
// the address means something else there.
func (w *World) dialer(node, address string) model.Machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := w.machines[node]
	if w.lookout == "" || !own.Created {
		return own
	}
	lookout := w.machines[w.lookout]
	if name, _, _ := net.SplitHostPort(address); name != own.Location.Address || isLoopback(name) && !isLoopback(lookout.Location.Address) {
		return own
	}
	return lookout
}

// Afar is for driver.Afar. Machines that are folders on one computer share its loopback.
func (n network) Afar(node string) bool {
	w := n.w
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lookout != "" && node != w.lookout && (!isLoopback(w.machines[node].Location.Address) || !isLoopback(w.machines[w.lookout].Location.Address))
}

func isLoopback(address string) bool {
	ip, err := netip.ParseAddr(address)
	return err == nil && ip.IsLoopback()
}
