package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// A fate is what a command leaves of a cluster.
type fate struct {
	exists, deleted bool
	producers       []string
	// target is nil if another manifest of the command decides it.
	target *model.Target
}

func (f fate) kept() bool { return f.target != nil && !f.deleted && !f.target.KeepUntil.IsZero() }

// A linkCheck judges the links that a request's proposals would leave.
type linkCheck struct {
	*Engine
	reader  store.Reader
	changes map[string]*change
	// beside is the request's, and outline is all of it together.
	beside  map[string]api.Outline
	outline api.Outline
	records map[string]model.Record
	// consumers names the stored ones of each producer.
	consumers map[string][]string
	problems  []api.Problem
}

// checkLinks refuses what would leave a consumer without its producer, and puts the order of
// linked clusters into their plans. It runs again in the transaction that stores the changes.
func (e *Engine) checkLinks(ctx context.Context, reader store.Reader, changes []*change) error {
	k := &linkCheck{Engine: e, reader: reader, changes: map[string]*change{}, outline: api.Outline{}, consumers: map[string][]string{}}
	specs, err := k.read(ctx, changes)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.fault == nil {
			c.proposal.Plan.After, c.proposal.Plan.Followers = nil, nil
			k.asConsumer(ctx, c)
			k.asProducer(c)
		}
	}
	if err := k.cycles(ctx, specs); err != nil || k.problems == nil {
		return err
	}
	if len(changes) == 1 && changes[0].ask.Command != nil {
		return api.Errorf(api.CodeInvalid, "%s", k.problems[0].Message) // There is no file to point into.
	}
	return &api.Error{Code: api.CodeInvalid, Message: "links between clusters do not allow this", Problems: k.problems}
}

// linkFaults is checkLinks for a plan. One that only wants the software needs no other cluster.
func (p *planning) linkFaults(ctx context.Context, changes []*change) error {
	if !p.live {
		return nil
	}
	return p.checkLinks(ctx, p.store.Reader, changes)
}

// read loads the neighbours of the changes, and returns the proposed specs that have links.
func (k *linkCheck) read(ctx context.Context, changes []*change) (specs map[string]api.Spec, err error) {
	var producers, changing []string
	specs, k.records = map[string]api.Spec{}, map[string]model.Record{}
	for _, c := range changes {
		k.changes[c.name()], k.beside = c, c.beside
		if spec := c.proposal.Target.Spec; len(spec.Links) > 0 && !c.proposal.Target.Delete {
			specs[c.name()], producers = spec, append(producers, spec.Producers()...)
		}
		if c.exists() && c.fault == nil && c.proposal.Plan.Action != api.PlanNone {
			changing = append(changing, c.name())
		}
	}
	for _, outline := range k.beside {
		maps.Copy(k.outline, outline)
	}
	if len(producers) > 0 {
		if k.records, err = k.reader.Records(ctx, producers); err != nil {
			return nil, err
		}
	}
	if len(changing) == 0 {
		return specs, nil
	}
	consumers, err := k.reader.Consumers(ctx, changing...)
	for _, record := range consumers {
		k.records[record.Cluster.Name] = record
		for producer := range record.Cluster.Producers() {
			k.consumers[producer] = append(k.consumers[producer], record.Cluster.Name)
		}
	}
	return specs, err
}

func (k *linkCheck) fate(name string) fate {
	of := func(target model.Target) fate {
		return fate{exists: true, deleted: target.Delete, producers: target.Spec.Producers(), target: &target}
	}
	c, requested := k.changes[name]
	record, stored := k.records[name]
	producers, listed := k.outline[name]
	_, ownerBeside := k.beside[record.Cluster.Manifest]
	switch {
	case requested && c.fault == nil:
		return of(c.proposal.Target)
	case requested || listed:
		return fate{exists: true, producers: producers}
	case stored && ownerBeside:
		return fate{exists: true, deleted: true}
	case stored:
		return of(record.Cluster.Target)
	}
	return fate{}
}

func (k *linkCheck) failf(path, format string, args ...any) {
	k.problems = append(k.problems, api.Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

func (k *linkCheck) asConsumer(ctx context.Context, c *change) {
	target, before := &c.proposal.Target, &c.record.Cluster.Target
	if target.Delete || !target.KeepUntil.IsZero() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(target.Spec.Links)) {
		link := target.Spec.Links[name]
		// A repair or a restart must not be refused over a link that it leaves alone.
		if c.ask.File != nil || link != before.Spec.Links[name] || !before.KeepUntil.IsZero() {
			if reason := k.refusal(ctx, c, name); reason != "" {
				k.failf(manifest.LinkPath(c.name(), name), "%s", reason)
			}
		}
		if plan := &c.proposal.Plan; target.Links[name].Pending() && !target.Stopped && !slices.Contains(plan.After, link.Cluster) {
			plan.After = append(plan.After, link.Cluster)
		}
	}
}

// refusal says why a cluster cannot have one of its links.
func (k *linkCheck) refusal(ctx context.Context, c *change, name string) string {
	target := &c.proposal.Target
	link := target.Spec.Links[name]
	switch producer := k.fate(link.Cluster); {
	case !producer.exists:
		return k.unknown(ctx, c, link.Cluster)
	case producer.deleted:
		return fmt.Sprintf("%s links to %s, which is to be deleted; keep that cluster, or remove the link", c.name(), link.Cluster)
	case producer.kept():
		return fmt.Sprintf("%s links to %s, which was destroyed; bring that back first: drover recover %[2]s", c.name(), link.Cluster)
	case producer.target == nil:
		return ""
	case producer.target.Stopped && !target.Stopped && target.Links[name].Pending():
		return fmt.Sprintf("%s links to %s, which is stopped; start that first: drover start %[2]s", c.name(), link.Cluster)
	case c.pack != nil && cmp.Or(c.pack.Links[name].Kind, producer.target.Spec.Kind) != producer.target.Spec.Kind:
		return fmt.Sprintf("must be a cluster of kind %s, and %s is of kind %s", c.pack.Links[name].Kind, link.Cluster, producer.target.Spec.Kind)
	default:
		return k.userRefusal(c.name(), target.Spec, link, producer.target)
	}
}

func (k *linkCheck) unknown(ctx context.Context, c *change, producer string) string {
	names := slices.Concat(slices.Collect(maps.Keys(k.changes)), slices.Collect(maps.Keys(k.outline)))
	if len(k.problems) == 0 { // Once is enough for a hint, in a project of thousands.
		records, _ := k.reader.AllRecords(ctx)
		for _, record := range records {
			names = append(names, record.Cluster.Name)
		}
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == c.name() })
	return fmt.Sprintf("this project has no cluster %q to link to; %s", producer, model.Suggest(producer, names))
}

func (k *linkCheck) userRefusal(consumer string, spec api.Spec, link api.Link, producer *model.Target) string {
	if !takesInputs(spec) {
		if link.User == "" {
			return ""
		}
		return fmt.Sprintf("a cluster of kind %s takes no credentials from a link; remove user", spec.Kind)
	}
	kind, err := k.driver(producer.Spec.Kind)
	if err != nil {
		return err.Error()
	}
	user, _, err := linkIdentity(kind, &model.View{Name: link.Cluster, Target: *producer}, consumer, link)
	switch {
	case api.HasCode(err, api.CodeNotFound):
		return fmt.Sprintf("%s connects to %s as the user %q, which that cluster would not have; declare it there, or link as another with {cluster: %[2]s, user: NAME}",
			consumer, link.Cluster, user)
	case err != nil:
		return fmt.Sprintf("%s is of kind %s, which has no users; remove user", link.Cluster, producer.Spec.Kind)
	}
	return ""
}

func (k *linkCheck) asProducer(c *change) {
	plan, self := &c.proposal.Plan, k.fate(c.name())
	var left []string
	for _, name := range k.consumers[c.name()] {
		consumer := k.fate(name)
		stays := !consumer.deleted && slices.Contains(consumer.producers, c.name())
		other, requested := k.changes[name]
		switch {
		case stays && requested && other.ask.File != nil && (self.deleted || self.kept()):
			// It is refused at its own line.
		case stays && (self.deleted || self.kept() && !consumer.kept()):
			left = append(left, name)
		case self.deleted || self.kept():
			plan.After = append(plan.After, name)
		case stays && consumer.target != nil:
			k.keepServing(c, name, consumer.target)
		}
	}
	if len(left) > 0 {
		k.failf("clusters."+c.name(), "%s cannot be destroyed while it has consumers: %s. Destroy them with it or before it, purge any that is being kept, or remove their links",
			c.name(), strings.Join(left, ", "))
	}
}

// keepServing looks at what a producer's change means to a consumer that stays.
func (k *linkCheck) keepServing(c *change, name string, consumer *model.Target) {
	plan, target, before := &c.proposal.Plan, &c.proposal.Target, &c.record.Cluster.Target
	if warning := name + " links to it, and is without it until it starts again"; target.Stopped && !before.Stopped && !consumer.Stopped && !slices.Contains(plan.Warnings, warning) {
		plan.Warnings = append(plan.Warnings, warning)
	}
	revised := target.Revision != before.Revision
	if takesInputs(consumer.Spec) && (revised || !target.Trust.Equal(before.Trust) || model.Digest(target.Nodes) != model.Digest(before.Nodes)) {
		plan.Followers = append(plan.Followers, name)
	}
	if other, requested := k.changes[name]; !revised || requested && other.ask.File != nil {
		return
	}
	for _, link := range consumer.Spec.Links {
		if link.Cluster != c.name() {
			continue
		}
		if reason := k.userRefusal(name, consumer.Spec, link, target); reason != "" {
			k.failf("clusters."+c.name(), "%s", reason)
			return
		}
	}
}

func (k *linkCheck) cycles(ctx context.Context, specs map[string]api.Spec) error {
	if len(specs) == 0 {
		return nil
	}
	links, err := k.reader.Links(ctx)
	if err != nil {
		return err
	}
	maps.Copy(links, k.outline)
	for name := range k.changes {
		links[name] = specs[name].Producers()
	}
	k.problems = append(k.problems, manifest.CycleProblems(links, specs)...)
	return nil
}
