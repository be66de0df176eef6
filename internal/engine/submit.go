package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/queue"
	"github.com/drover/drover/internal/store"
)

// submitAttempts is how often a request is planned when its clusters keep changing meanwhile.
const submitAttempts = 8

// Submit implements api.Service. All of its clusters take their new targets, or none does.
func (e *Engine) Submit(ctx context.Context, submission api.Submission) (api.Accepted, error) {
	return submitOnce(ctx, e, "submit", submission, submission, func() ([]*change, error) { return e.changesOf(ctx, submission.Request) })
}

func (e *Engine) submit(ctx context.Context, submission api.Submission, terms Terms, read func() ([]*change, error)) (api.Accepted, error) {
	if err := checkAllow(submission.Allow); err != nil {
		return api.Accepted{}, err
	}
	ctx, err := e.accepting(ctx, submission.HostKeys)
	if err != nil {
		return api.Accepted{}, err
	}
	planner := &planning{Engine: e, live: true, terms: terms}
	for range submitAttempts {
		changes, err := read()
		if err != nil {
			return api.Accepted{}, err
		}
		accepted, err := planner.attempt(ctx, submission, changes)
		if err == nil && len(submission.HostKeys) == 0 {
			caller.MarkAudited(ctx)
		}
		if !errors.Is(err, model.ErrRetargeted) {
			return accepted, err
		}
	}
	return api.Accepted{}, api.Errorf(api.CodeStale, "the clusters kept changing while the request was planned, so nothing was changed").
		WithRemedy("Run the command again.")
}

func (p *planning) attempt(ctx context.Context, submission api.Submission, changes []*change) (api.Accepted, error) {
	if err := p.checkThawed(ctx, changes); err != nil {
		return api.Accepted{}, err
	}
	if slices.ContainsFunc(changes, (*change).bringsSecrets) {
		// Refs depend on the home's key, so it must be settled before they are worked out.
		if err := p.store.Prepare(ctx); err != nil {
			return api.Accepted{}, err
		}
	}
	if err := checkRevisions(submission, changes); err != nil {
		return api.Accepted{}, err
	}
	if err := p.proposeAll(ctx, changes); err != nil {
		return api.Accepted{}, err
	}
	accepted := api.Accepted{Plan: planOf(changes), Operations: []api.Operation{}}
	if err := cmp.Or(checkBarred(changes), checkRemoves(submission, accepted.Plan), checkApprovedHosts(submission, changes)); err != nil {
		return api.Accepted{}, err
	}
	if err := checkConsent(submission.Allow, accepted.Plan); err != nil {
		return api.Accepted{}, err
	}
	changes = slices.DeleteFunc(changes, (*change).idle)
	if len(changes) == 0 && len(submission.HostKeys) == 0 && p.terms.Within == nil {
		return accepted, nil
	}
	err := p.queue.Update(ctx, func(tx *queue.Tx) (err error) {
		if accepted.Operations, err = p.acceptAll(ctx, tx, changes, submission.Detach && !p.queue.Serving()); err != nil || p.terms.Within == nil {
			return err
		}
		return p.terms.Within(ctx, tx.Tx, accepted)
	})
	if err != nil {
		return api.Accepted{}, err
	}
	return accepted, nil
}

// acceptAll stores the changes, and returns their operations.
func (p *planning) acceptAll(ctx context.Context, tx *queue.Tx, changes []*change, detach bool) ([]api.Operation, error) {
	if err := p.terms.begin(ctx, tx.Tx); err != nil {
		return nil, err
	}
	if err := p.checkLinks(ctx, tx.Reader, changes); err != nil {
		return nil, err
	}
	if err := prepareAcceptance(ctx, tx.Tx, changes); err != nil {
		return nil, err
	}
	operations := []api.Operation{}
	for _, c := range changes {
		operation, err := p.accept(ctx, tx.Tx, c)
		if err != nil {
			return nil, err
		}
		if operation == nil {
			continue
		}
		if !detach && !operation.State.Ended() {
			tx.Run(operation.ID)
		}
		operation.Interrupted = operation.Interrupted && detach && !operation.State.Ended()
		operations = append(operations, operation.Operation)
	}
	return operations, nil
}

// prepareAcceptance does what a submission's changes have in common.
func prepareAcceptance(ctx context.Context, tx *store.Tx, changes []*change) error {
	if err := pinAccepted(ctx, tx); err != nil || len(changes) == 0 {
		return err
	}
	if err := checkQuota(ctx, tx, changes); err != nil {
		return err
	}
	for _, value := range changes[max(slices.IndexFunc(changes, (*change).bringsProviders), 0)].providers.values {
		if _, err := tx.PutSecret(ctx, value); err != nil {
			return err
		}
	}
	return checkHostsFree(ctx, tx, changes)
}

// idle reports whether there is nothing to store.
func (c *change) idle() bool {
	proposed := c.proposal.Plan
	return proposed.Action == api.PlanNone && !proposed.Resumes && !proposed.Records && c.retry == nil
}

// accept stores one change, and returns its operation if it has one.
func (p *planning) accept(ctx context.Context, tx *store.Tx, c *change) (*model.Operation, error) {
	record, err := tx.Record(ctx, c.name())
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		return nil, err
	}
	if record.Cluster.ID != c.record.Cluster.ID {
		return nil, model.ErrRetargeted // It was created or destroyed meanwhile.
	}
	if err := p.terms.admit(record); err != nil {
		return nil, err
	}
	if !c.exists() {
		record = model.Record{Cluster: model.Cluster{ID: store.NewID(), Name: c.name(), Project: caller.Project(ctx), Manifest: c.ask.Manifest}}
	}
	for _, value := range c.secrets {
		if _, err := tx.PutSecret(ctx, value); err != nil {
			return nil, err
		}
	}
	if err := keepPackage(ctx, tx, record.Cluster.ID, c); err != nil {
		return nil, err
	}
	if command := c.ask.Command; command != nil && command.Verb == api.VerbAbandon && len(record.Cluster.State.Grounds) > 0 {
		if err := tx.NoteAbandoned(ctx, record.Cluster.ID, record.Cluster.Name); err != nil {
			return nil, err
		}
	}
	record, events, err := plan.Accept(record, c.proposal, store.NewID(), p.now())
	if err != nil {
		return nil, err
	}
	if record.Operation != nil {
		p.terms.sign(ctx, c, record.Operation)
	}
	if err := c.audit(ctx, tx, record); err != nil {
		return nil, err
	}
	if err := tx.Save(ctx, record, events); err != nil {
		return nil, err
	}
	return record.Operation, p.settle(ctx, tx, record)
}

func checkAllow(allow []string) error {
	risks := []string{string(api.RiskDataLoss), string(api.RiskOutage), string(api.RiskIrreversible)}
	for _, entry := range allow {
		risk, cluster, narrowed := strings.Cut(entry, ":")
		if !slices.Contains(risks, risk) {
			return api.Errorf(api.CodeInvalid, "%q cannot be allowed, as it is no risk; %s", risk, model.Suggest(risk, risks))
		}
		if narrowed && cluster == "" {
			return api.Errorf(api.CodeInvalid, "%q lacks a cluster's name after the colon", entry)
		}
	}
	return nil
}

func stale(format string, args ...any) error {
	return api.Errorf(api.CodeStale, "the plan is stale, so nothing was changed: "+format, args...).WithRemedy("Make a new plan.")
}

func checkRevisions(submission api.Submission, changes []*change) error {
	for _, c := range changes {
		approved, listed := submission.Revisions[c.name()]
		if present := c.record.Cluster.Target.Revision; listed && approved != present {
			return stale("it was made against revision %d of %s, which is now at %d", approved, c.name(), present)
		}
	}
	return nil
}

func checkRemoves(submission api.Submission, now api.Plan) error {
	for _, cluster := range now.Clusters {
		_, seen := submission.Revisions[cluster.Name]
		if len(submission.Revisions) > 0 && !seen && cluster.Action == api.PlanDelete {
			return stale("%s would now be deleted too", cluster.Name)
		}
		approved, listed := submission.Removes[cluster.Name]
		for _, node := range cluster.Removes {
			if listed && !slices.Contains(approved, node) {
				return stale("%s would now lose %s, which the plan did not show", cluster.Name, node)
			}
		}
	}
	return nil
}

func checkConsent(allow []string, now api.Plan) error {
	var reasons, entries []string
	for _, cluster := range now.Clusters {
		missing := cluster.Missing(allow)
		for _, risk := range missing {
			entries = append(entries, string(risk)+":"+cluster.Name)
		}
		for _, reason := range cluster.Reasons {
			if slices.Contains(missing, reason.Risk) {
				reasons = append(reasons, fmt.Sprintf("\n%s risks %s: %s", cluster.Name, reason.Risk, reason.Reason))
			}
		}
	}
	if entries == nil {
		return nil
	}
	return api.Errorf(api.CodeConsent, "nothing was changed, since a risk has not been accepted%s", strings.Join(reasons, "")).
		WithRemedy("To go on, add: --allow %s", strings.Join(entries, ","))
}
