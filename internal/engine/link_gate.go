package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/queue"
	"github.com/drover/drover/internal/store"
)

// producerGrace is how long a consumer waits for a producer on which nothing works. One command
// submits its manifests one after another.
const producerGrace = 10 * time.Second

// A linkGate keeps one operation in step with the clusters that its own is linked with. Like the
// loop it reads where things stand in each turn, and keeps only timers.
type linkGate struct {
	*worker
	// forlorn is since when a needed producer has had no prospect of serving.
	forlorn time.Time
	// stuck is since when each consumer has been waiting, and excused holds those not waited for.
	stuck   map[string]time.Time
	excused map[string]bool
}

func newLinkGate(w *worker) *linkGate {
	return &linkGate{worker: w, stuck: map[string]time.Time{}, excused: map[string]bool{}}
}

// Restrain implements loop.Neighbours.
func (g *linkGate) Restrain(ctx context.Context, view *model.View, decision *plan.Decision) error {
	target := &view.Target
	if target.Delete || !target.KeepUntil.IsZero() {
		return g.outliveConsumers(ctx, view, decision)
	}
	if !target.Stopped && slices.ContainsFunc(slices.Collect(maps.Values(target.Links)), model.Link.Pending) {
		return g.awaitProducers(ctx, view, decision)
	}
	return g.leadConsumers(ctx, view, decision)
}

func replaceByWaits(decision *plan.Decision, waits []plan.Wait) {
	*decision = plan.Decision{Goal: decision.Goal, Waits: waits}
}

// outliveConsumers lets a producer go only after them.
func (g *linkGate) outliveConsumers(ctx context.Context, view *model.View, decision *plan.Decision) error {
	consumers, err := g.store.Consumers(ctx, view.Name)
	var waits []plan.Wait
	for _, consumer := range consumers {
		name := consumer.Cluster.Name
		if !view.Target.Delete && consumer.Cluster.Lifecycle == api.Deleted {
			continue
		}
		wait := api.Wait{For: "for " + name + " to let go of it", Reason: name + " links to " + view.Name + ", and " + doing(consumer)}
		if wait.Remedy = remedyFor(consumer); consumer.Operation == nil {
			wait.Remedy = fmt.Sprintf("Destroy %s or remove its link, or keep %s with drover operation cancel %s", name, view.Name, g.job.Operation)
		}
		waits = append(waits, plan.Wait{Wait: wait, Brief: wait.Remedy == ""})
	}
	if waits != nil {
		replaceByWaits(decision, waits)
	}
	return err
}

// awaitProducers fills in a consumer's pending links, and lets it do nothing until then.
func (g *linkGate) awaitProducers(ctx context.Context, view *model.View, decision *plan.Decision) error {
	var names []string
	for _, link := range view.Target.Links {
		if link.Pending() {
			names = append(names, link.Cluster)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	producers, err := g.store.Records(ctx, names)
	if err != nil {
		return err
	}
	offered := g.offerTo(view.Name, view.Target)
	var waits []plan.Wait
	var lost *api.Wait
	for _, name := range names {
		producer, exists := producers[name]
		// One that waits may be waiting for this cluster, by way of another.
		if operation := producer.Operation; serves(producer.Cluster) && (operation == nil || operation.State == api.OperationWaiting || operation.State == api.OperationPaused) {
			if err := offered.from(ctx, producer.Cluster); err != nil {
				return err
			}
		}
		wait := api.Wait{For: "for " + name + " to serve", Reason: view.Name + " links to " + name + ", and " + doing(producer), Remedy: remedyFor(producer)}
		if !exists {
			wait.Reason, wait.Remedy = view.Name+" links to "+name+", which does not exist", "Apply the manifest that has it"
		}
		if producer.Operation == nil || producer.Operation.State == api.OperationPaused {
			lost = &wait
		}
		waits = append(waits, plan.Wait{Wait: wait})
	}
	if len(offered.links) > 0 {
		return g.takeLinks(ctx, view, offered)
	}
	replaceByWaits(decision, waits)
	g.giveUpOn(lost, decision)
	return nil
}

// giveUpOn fails the change once a producer has had no prospect of serving for a while.
func (g *linkGate) giveUpOn(lost *api.Wait, decision *plan.Decision) {
	if lost == nil || g.forlorn.IsZero() {
		g.forlorn = g.now()
	} else if g.now().Sub(g.forlorn) >= producerGrace {
		decision.Failure = &plan.Failure{Error: api.Errorf(api.CodeFailed, "%s", lost.Reason).WithRemedy("%s", lost.Remedy)}
	}
}

// takeLinks changes the operation's own target, so the turn ends as after any other such change.
func (g *linkGate) takeLinks(ctx context.Context, view *model.View, offered *offer) error {
	if _, err := g.deliver(ctx, view, offered); err != nil {
		return err
	}
	return model.ErrRetargeted
}

// deliver stores an offer for the sake of the view's operation, and returns the consumer as it
// then stands. It fails with model.ErrRetargeted if either cluster has changed since it was read.
func (g *linkGate) deliver(ctx context.Context, view *model.View, offered *offer) (record model.Record, err error) {
	if err := g.job.Journal.Check(ctx, view.Target.Serial); err != nil {
		return record, err
	}
	err = g.queue.Update(ctx, func(tx *queue.Tx) (err error) {
		record, err = tx.Record(ctx, offered.consumer)
		if api.HasCode(err, api.CodeNotFound) || err == nil && record.Cluster.Target.Serial != offered.target.Serial {
			return model.ErrRetargeted
		}
		if err != nil {
			return err
		}
		if err := tx.CheckMayAct(ctx, record.Cluster.ID); err != nil {
			return err
		}
		for _, value := range offered.values {
			if _, err := tx.PutSecret(ctx, value); err != nil {
				return err
			}
		}
		var events []api.Event
		if record, events = plan.Follow(record, offered.links, "follow "+view.Name, store.NewID(), g.now()); len(events) > 0 {
			tx.Run(record.Operation.ID)
			events = append(events, api.Event{
				Cluster: view.Name, Operation: g.job.Operation, Type: api.EventNote,
				Message: fmt.Sprintf("%s takes the new endpoints and credentials, in operation %s", offered.consumer, record.Operation.ID),
			})
		}
		return tx.Save(ctx, record, events)
	})
	return record, err
}

// doing says where a linked cluster stands, as the end of a sentence.
func doing(record model.Record) string {
	switch operation := record.Operation; {
	case operation == nil && record.Cluster.Lifecycle == api.Failed:
		return "its last operation did not succeed"
	case operation == nil:
		return "it is " + string(record.Cluster.Lifecycle)
	case operation.State == api.OperationPaused:
		return "it is paused in: " + operation.Cause
	case operation.Interrupted:
		return "no process is running its unfinished work: " + operation.Cause
	case operation.State == api.OperationWaiting && len(operation.Waits) > 0:
		return "it is waiting " + operation.Waits[0].For + ": " + operation.Waits[0].Reason
	default:
		return "it is at work on: " + operation.Cause
	}
}

// remedyFor is empty for a linked cluster that goes on by itself.
func remedyFor(record model.Record) string {
	switch operation := record.Operation; {
	case operation != nil && operation.Interrupted:
		return "Resume it: drover operation retry " + operation.ID
	case operation == nil || plan.AwaitsConsent(operation):
		return "To see the way out: drover why " + record.Cluster.Name
	}
	return ""
}
