package engine

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// What a consumer cannot do without.
const (
	lostCA      = "the CA"
	lostAddress = "the last address"
)

// A handover is a moment at which a producer's consumers should have what it now offers: it is
// about to take something away, or has come to rest.
type handover struct {
	view *model.View
	// leaving names the serving nodes that the decision begins to take out, and dropsCA is set
	// while the producer moves away from a CA.
	leaving []string
	dropsCA bool
	// due is unset if a consumer need follow only where it would be cut off.
	due bool
}

func handoverOf(view *model.View, decision *plan.Decision) handover {
	h := handover{view: view, due: decision.Done()}
	for _, step := range decision.Steps {
		if step.Final && serving(view, step.Node) {
			h.leaving = append(h.leaving, step.Node)
		}
		h.due = h.due || len(h.leaving) > 0 || step.Action == model.DeleteResource
	}
	have, want := view.State.Trust, view.Target.Trust
	h.dropsCA = len(have.Trusted) > 0 && (have.Signer != want.Signer || !slices.Contains(want.Trusted, have.Newest()))
	return h
}

func serving(view *model.View, node string) bool {
	for id, member := range view.Facts.Members {
		if id.Node() == node && member.Health == model.Healthy {
			return true
		}
	}
	return false
}

// cutsOff says what a consumer with this link would lose for good, if anything.
func (h handover) cutsOff(link model.Link) string {
	if link.Cluster != h.view.Name || link.Pending() {
		return ""
	}
	want, held := h.view.Target.Trust, model.Trust{Trusted: link.Trusted}
	if h.dropsCA && len(link.Trusted) > 0 && (!slices.Contains(link.Trusted, want.Signer) || !slices.Contains(want.Trusted, held.Newest())) {
		return lostCA
	}
	going := func(node string) bool { return slices.Contains(h.leaving, node) }
	stays := func(node string) bool { return !going(node) && serving(h.view, node) }
	for _, nodes := range h.entrances(link) {
		if slices.ContainsFunc(nodes, going) && !slices.ContainsFunc(nodes, stays) {
			return lostAddress
		}
	}
	return ""
}

// entrances returns a link's nodes, and then those behind each of its endpoints: a node that
// stays for one purpose is of no use for another.
func (h handover) entrances(link model.Link) [][]string {
	sets := [][]string{link.Nodes}
	for _, addresses := range link.Endpoints {
		hosts := map[string]bool{}
		for _, address := range addresses {
			host, _, _ := net.SplitHostPort(address[strings.LastIndexByte(address, '/')+1:])
			hosts[host] = true
		}
		sets = append(sets, slices.DeleteFunc(slices.Clone(link.Nodes), func(node string) bool {
			return !hosts[h.view.State.Machines[node].Location.Address]
		}))
	}
	return sets
}

// holds reports whether a step must wait for a consumer that is behind.
func (h handover) holds(step model.Step, forCA bool) bool {
	return forCA && !step.Mends || step.Final && slices.Contains(h.leaving, step.Node) || step.Action == model.DeleteResource
}

// leadConsumers gives a producer's consumers what it now offers, and waits for them to take it.
// Waiting here is what makes them follow within the producer's own command, and after its crash.
func (g *linkGate) leadConsumers(ctx context.Context, view *model.View, decision *plan.Decision) error {
	h := handoverOf(view, decision)
	if !h.due && !h.dropsCA {
		return nil
	}
	consumers, err := g.store.Consumers(ctx, view.Name)
	if err != nil {
		return err
	}
	for _, consumer := range consumers {
		wait, loss, err := g.lead(ctx, h, consumer)
		if err != nil {
			return err
		}
		if wait != nil {
			decision.Steps = slices.DeleteFunc(decision.Steps, func(step model.Step) bool { return h.holds(step, loss == lostCA) })
			decision.Waits = append(decision.Waits, plan.Wait{Wait: *wait})
		}
	}
	return nil
}

// lead brings one consumer up to date. It returns the wait for it, if any, and what it would lose.
func (g *linkGate) lead(ctx context.Context, h handover, consumer model.Record) (*api.Wait, string, error) {
	inUse, loss := linksInUse(consumer.Cluster, h.view.Name), ""
	for _, link := range inUse {
		if lost := h.cutsOff(link); lost != "" && loss != lostCA {
			loss = lost
		}
	}
	if len(inUse) == 0 || !h.due && loss == "" {
		return nil, "", nil
	}
	offered := g.offerTo(consumer.Cluster.Name, consumer.Cluster.Target)
	if err := offered.from(ctx, model.Cluster{ID: h.view.ID, Name: h.view.Name, Target: h.view.Target, State: h.view.State}); err != nil {
		return nil, "", err
	}
	lagging := len(offered.links) > 0
	if lagging {
		delivered, err := g.deliver(ctx, h.view, offered)
		if err == nil {
			consumer = delivered
		} else if !api.HasCode(err, api.CodeBusy) {
			return nil, "", err
		}
	} else if operation := consumer.Operation; operation != nil && operation.Interrupted && behind(consumer.Cluster, h.view.Name) {
		if err := g.queue.Run(ctx, []string{operation.ID}); err != nil {
			return nil, "", err
		}
		operation.Interrupted = false
	}
	if !runs(consumer) || !lagging && !behind(consumer.Cluster, h.view.Name) {
		return nil, "", nil
	}
	return g.waitFor(ctx, h, consumer, loss), loss, nil
}

// waitFor never gives up on a consumer that would be cut off. Any other is left to itself once
// it needs a person, or has been stuck for the producer's update.timeout.
func (g *linkGate) waitFor(ctx context.Context, h handover, consumer model.Record, loss string) *api.Wait {
	name, operation := consumer.Cluster.Name, consumer.Operation
	wait := &api.Wait{For: "for " + name + " to follow", Remedy: remedyFor(consumer)}
	if loss != "" {
		wait.Reason = name + " still holds " + loss + " that would go, and " + doing(consumer)
		return wait
	}
	if g.stuck[name].IsZero() || operation != nil && operation.State != api.OperationWaiting {
		g.stuck[name] = g.now()
	}
	if operation != nil && !plan.AwaitsConsent(operation) && g.now().Sub(g.stuck[name]) < plan.Timeout(h.view.Target.Spec) {
		wait.Reason = name + " does not have the new endpoints and credentials yet, and " + doing(consumer)
		return wait
	}
	if !g.excused[name] {
		g.excused[name] = true
		g.note(ctx, name+" has not taken the new endpoints and credentials: "+doing(consumer)+". To see the way out: drover why "+name)
	}
	return nil
}

// linksInUse returns the links to a producer that a consumer's members have or are being given.
func linksInUse(consumer model.Cluster, producer string) []model.Link {
	if !takesInputs(consumer.Target.Spec) {
		return nil
	}
	links := slices.Collect(maps.Values(consumer.Target.Links))
	if consumer.Converged != nil {
		links = slices.AppendSeq(links, maps.Values(consumer.Converged.Links))
	}
	return slices.DeleteFunc(links, func(link model.Link) bool { return link.Cluster != producer || link.Pending() })
}

// behind reports whether a consumer's members may have other links to a producer than its target.
func behind(consumer model.Cluster, producer string) bool {
	if consumer.Converged == nil {
		return true
	}
	for name, link := range consumer.Converged.Links {
		if link.Cluster == producer && model.Digest(link) != model.Digest(consumer.Target.Links[name]) {
			return true
		}
	}
	return false
}

// runs is false for a consumer that takes its links when it next starts, or that never came up.
func runs(consumer model.Record) bool {
	cluster := consumer.Cluster
	return !cluster.Target.Stopped && !cluster.Target.Delete && (cluster.Converged != nil || consumer.Operation != nil)
}
