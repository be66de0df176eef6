// Package plan decides, without I/O, what happens to a cluster and in what order.
package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An Ask is one request for one cluster. It has a File or a Command, or neither if the cluster
// was dropped from its manifest.
type Ask struct {
	// File is the manifest's spec, with every secret's Ref set and Value cleared.
	File      *api.Spec
	Manifest  string
	Providers map[string]api.Provider
	Overwrite bool
	// NewestPatch is the full version to use if File has no patch number and the cluster is not
	// on that minor already.
	NewestPatch string

	Command *api.Command
	// History is the cluster's revisions, newest first, for a rollback.
	History []api.Revision
	// Backup is for a restore. If the cluster does not exist, File is the backup's spec.
	Backup *api.Backup

	// Cause, if set, stands for the one that would be made from the file or the command.
	Cause string
	// KeepZone holds a replacement to the zone of the node that it replaces.
	KeepZone bool
	// Visit asks for an operation even if it has no step.
	Visit bool
	// Taken names, by host ID, the clusters that hold the user's hosts.
	Taken map[string]string
	// Throttle is the request's, if it has one.
	Throttle int64
	// Records has File noted as the last applied, even if it is that already.
	Records bool
	// Links are those whose producers have something new for the cluster.
	Links map[string]model.Link
	// Published holds each set of nodes whose addresses clients were given.
	Published [][]string
	// Abilities may be nil, and Platforms adds to the target's.
	Abilities func(config api.Provider, resizes [][2]string) model.Abilities
	Platforms map[string]string
	Now       time.Time
}

// A Proposal is an ask worked out: what it would do, and what approving it grants.
type Proposal struct {
	Plan   api.ClusterPlan
	Target model.Target
	Grant  model.Grant
	// Artifacts are all that its steps would stage.
	Artifacts []model.ArtifactRef
	// Demands are what it asks of each machine that it makes or stages.
	Demands []model.Demand

	intent
}

// An intent is what accepting a proposal needs besides its target and grant.
type intent struct {
	manifest, cause string
	// file counts as the last applied once the target is reached, and dropsFile says that the
	// one that an unfinished operation carries never will.
	file      *api.Spec
	dropsFile bool
	abandons  bool
}

// A draft is a proposal in the making.
type draft struct {
	intent
	rules      model.Rules
	ask        Ask
	cluster    model.Cluster
	unfinished *model.Operation
	facts      model.Facts
	// present judges the cluster against its present target. It is nil if that has no goal.
	present *planner

	target model.Target
	plan   api.ClusterPlan
	// proposed is the first goal of the new target, once it has been needed.
	proposed *aim
	// chores are those that the ask needs the kind to offer.
	chores []string
	// consents is the risk that the command is its own consent to.
	consents api.Risk
}

// Propose works out an ask. For a cluster that does not exist, the record has only Cluster.Name
// and perhaps Cluster.ID. Its errors are *api.Error, with the paths of problems relative to the spec.
func Propose(rules model.Rules, record model.Record, facts model.Facts, ask Ask) (Proposal, error) {
	d := newDraft(rules, record, facts, ask)
	var err error
	switch {
	case ask.File != nil && !ask.Edits():
		err = d.applyFile()
	case ask.Command == nil:
		err = d.dropFromManifest()
	}
	if err == nil && ask.Command != nil {
		err = d.applyCommand(*ask.Command)
	}
	if err != nil {
		return Proposal{}, err
	}
	if ask.File != nil && !ask.Edits() {
		d.replaceLost()
	}
	if ask.Throttle > 0 {
		d.target.Throttle = ask.Throttle
	}
	return d.finish()
}

// Retry proposes to go on with the cluster's target, or with the operation's if an undo has left it.
func Retry(rules model.Rules, record model.Record, facts model.Facts, operation model.Operation, now time.Time) (Proposal, error) {
	d := newDraft(rules, record, facts, Ask{Now: now})
	d.cause = operation.Cause
	if operation.State.Ended() && operation.Revision != d.target.Revision {
		return Proposal{}, api.Errorf(api.CodeStale, "%s has moved on to revision %d since operation %s", d.cluster.Name, d.target.Revision, operation.ID).
			WithRemedy("Apply the manifest, or run the command, again.")
	}
	d.file = operation.File
	if operation.Undoing && !d.target.Delete {
		set := d.override
		if operation.File != nil {
			set = d.setSpec
		}
		if err := set(operation.Goal); err != nil {
			return Proposal{}, err
		}
	}
	d.plan.Resumes = true
	return d.finish()
}

func newDraft(rules model.Rules, record model.Record, facts model.Facts, ask Ask) *draft {
	d := &draft{rules: rules, ask: ask, cluster: record.Cluster, facts: facts, unfinished: record.Operation}
	if d.unfinished != nil && d.unfinished.State.Ended() {
		d.unfinished = nil
	}
	d.manifest = ask.Manifest
	view := viewOf(record.Cluster, facts)
	d.cluster.State = view.State
	d.present = judge(rules, &view)

	d.target = model.Clone(record.Cluster.Target)
	d.target.Serial++
	d.target.Numbers, d.target.Providers = copyOf(d.target.Numbers), copyOf(d.target.Providers)
	if _, named := d.target.Providers[api.LocalProvider]; !named {
		d.target.Providers[api.LocalProvider] = api.Provider{Kind: api.LocalProvider}
	}
	if _, named := d.target.Providers[api.SandboxProvider]; !named {
		d.target.Providers[api.SandboxProvider] = api.Provider{Kind: api.SandboxProvider}
	}
	d.plan = api.ClusterPlan{
		Name: d.cluster.Name, Revision: d.target.Revision, Resumes: d.unfinished != nil || ask.Visit,
		Risks: []api.Risk{}, Steps: []api.Step{},
	}
	return d
}

// viewOf returns a view with a state of its own, which has learned from the facts.
func viewOf(cluster model.Cluster, facts model.Facts) model.View {
	view := model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cloneState(cluster.State), Facts: facts}
	Learn(&view)
	return view
}

// judge returns a planner that has decided nothing, or nil if the view has no goal.
func judge(rules model.Rules, view *model.View) *planner {
	if view.Target.Revision == 0 || clearing(view) {
		return nil
	}
	a, err := newAim(rules, view)
	if err != nil {
		return nil
	}
	return &planner{aim: a, view: view, members: survey(view, a)}
}

// setSpec makes a spec the target's, as a new revision if it means something new.
func (d *draft) setSpec(spec api.Spec) error {
	spec, warnings, err := complete(d.rules, spec)
	if err != nil {
		return err
	}
	if !sameSpec(spec, d.target.Spec) || d.target.Life != d.cluster.Target.Life {
		d.target.Revision++
		d.target.Cause = d.cause
		d.plan.Warnings = append(d.plan.Warnings, warnings...)
	}
	d.target.FormerPools = copyOf(d.target.FormerPools)
	maps.Copy(d.target.FormerPools, d.target.Spec.Pools)
	d.target.Spec = spec
	followCA(&d.target)
	return nil
}

// replaceLost plans new nodes for those that can never serve again.
func (d *draft) replaceLost() {
	state := &d.cluster.State
	switch {
	case d.present == nil || state.Generation != d.target.Restore.Generation || d.target.Stopped:
		return
	case d.present.quorumLost():
		if !state.Bootstrapped && state.Generation == 0 {
			d.beginLife()
			followCA(&d.target)
			d.warn("it lost most of its founders before it ever served, so it is created again")
		}
		return
	}
	for m := range d.present.each {
		if m.lost == "" || m.committed || m.out && !m.reboots || slices.Contains(d.target.Replaced, m.node.Name) {
			continue
		}
		// One that is on its way out needs no word, but this spec must not take it back.
		if d.target.Replaced = append(d.target.Replaced, m.node.Name); !m.leaving {
			d.warn(m.node.Name + " is replaced, because " + m.lost)
		}
	}
}

// renewCertificates asks for new certificates if any in use is due.
func (d *draft) renewCertificates() {
	if d.present == nil || d.target.Stopped || d.target.Delete || d.target.Renewals != d.cluster.Target.Renewals {
		return
	}
	for m := range d.present.each {
		// A member that has yet to take the last renewal needs no other, unless that has aged too.
		if due := m.facts.Process.Renew; !due.IsZero() && d.ask.Now.After(due) && !m.leaving && !m.out && (!m.staleLive() || m.staged()) {
			d.target.Renewals++
			d.warn("its certificates have passed two thirds of their life, so they are renewed")
			return
		}
	}
}

func (d *draft) ailing() map[string]bool {
	ailing := map[string]bool{}
	if d.present != nil {
		for m := range d.present.each {
			if !m.healthy() && !m.inMotion() {
				ailing[m.node.Name] = true
			}
		}
	}
	return ailing
}

func (d *draft) warn(text string) { d.plan.Warnings = append(d.plan.Warnings, text) }
