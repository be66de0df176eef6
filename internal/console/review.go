package console

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

const (
	// mostPlans are shown in full, each with at most mostSteps. Those with a risk always are.
	mostPlans = 50
	mostSteps = 200
)

// A proposal is a change on its way from a form to the API.
type proposal struct {
	request api.Request
	// put, if set, takes the place of planning and submitting the request.
	put func(api.ChangeOptions) (api.Receipt, error)
	// against is the ETag of what it changes, which tells a cluster from an earlier one of its name.
	against string
	// keyless is set if put cannot carry host keys.
	keyless bool
	// destroys names a cluster whose deletion the API takes as its own consent. A button is too easily pressed for that.
	destroys string
}

// A review is what a person sees of a proposal before it is applied.
type review struct {
	Planned bool
	// Clusters have work to do, and Others more of it than is shown. Unchanged counts the rest.
	Clusters          []clusterPlan
	Others, Unchanged int
	// Applies is unset if applying would do nothing at all.
	Applies  bool
	Consents []consent
	HostKeys []hostKey
	// Basis stands for the request and its plan. It comes back with Apply, and must still be the same.
	Basis string
	// Notice says why the plan is shown again.
	Notice  *api.Error
	Refusal *api.Error
}

type clusterPlan struct {
	api.ClusterPlan
	Batches [][]api.Step
	// Hidden counts the steps that are left out.
	Hidden int
}

// A consent is to one risk in one cluster.
type consent struct {
	Risk    api.Risk
	Cluster string
	Reasons []string
}

// Value is the entry of a submission's Allow.
func (c consent) Value() string { return string(c.Risk) + ":" + c.Cluster }

type hostKey struct {
	api.HostKey
	Value   string
	Trusted bool
}

// consider plans a proposal, and applies it if the form says so and shows the same plan.
// It returns the page to go on to, if it has.
func (v *visit) consider(p proposal) (r review, next string, err error) {
	p.request.HostKeys, r.HostKeys = v.trustedKeys()
	plan, err := v.plan(p)
	if err == nil && v.r.PostFormValue("do") == "apply" {
		if next, err = v.apply(p, plan); api.HasCode(err, api.CodeStale) || api.HasCode(err, api.CodeConsent) {
			r.Notice = api.AsError(err)
			plan, err = v.plan(p)
		}
	}
	if r.Refusal = mendable(err); r.Refusal != nil {
		r.askAboutKeys(p)
		return r, "", nil
	}
	r.show(p, plan)
	r.Basis = v.basis(p, plan)
	return r, next, err
}

func (v *visit) plan(p proposal) (api.Plan, error) {
	if p.put == nil {
		return v.client.Plan(v.ctx, p.request)
	}
	receipt, err := p.put(api.ChangeOptions{DryRun: true})
	return receipt.Plan, err
}

// basis leaves out the steps and the warnings, which change with each leader and each step of a roll.
func (v *visit) basis(p proposal, plan api.Plan) string {
	type approved struct {
		api.ClusterPlan
		Hosts []string
	}
	var clusters []approved
	for _, c := range plan.Clusters {
		hosts := hostsOf(c)
		c.Steps, c.Warnings = nil, nil
		c.Reasons = slices.SortedFunc(slices.Values(c.Reasons), func(a, b api.RiskReason) int { return cmp.Compare(a.Reason, b.Reason) })
		clusters = append(clusters, approved{c, hosts})
	}
	// Both are plain data.
	asked, _ := json.Marshal(p.request)
	planned, _ := json.Marshal(clusters)
	return v.secret.digest("request "+string(asked)) + "." + v.secret.digest("plan "+p.against+string(planned))
}

func hostsOf(plan api.ClusterPlan) (hosts []string) {
	for _, step := range plan.Steps {
		if step.Host != "" {
			hosts = append(hosts, step.Host)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// checkApproval refuses what differs from the plan on the screen, or lacks one of its consents.
func (v *visit) checkApproval(p proposal, plan api.Plan) (allow []string, err error) {
	asked, planned, _ := strings.Cut(v.basis(p, plan), ".")
	shownAsked, shownPlanned, _ := strings.Cut(v.field("basis"), ".")
	switch {
	case asked != shownAsked && shownPlanned == planned || shownAsked == "":
		return nil, api.Errorf(api.CodeStale, "nothing was applied, since the form was changed after the plan was made")
	case planned != shownPlanned:
		return nil, api.Errorf(api.CodeStale, "nothing was applied, since the plan is stale: the form or a cluster changed after it was made")
	}
	for _, c := range consentsOf(p, plan) {
		if allow = append(allow, c.Value()); !slices.Contains(v.r.PostForm["allow"], c.Value()) {
			return nil, api.Errorf(api.CodeConsent, "nothing was applied, since the risk %s in %s has not been accepted", c.Risk, c.Cluster)
		}
	}
	return allow, nil
}

func (v *visit) apply(p proposal, plan api.Plan) (next string, err error) {
	var allow []string
	// Those who may not apply are left for the API to refuse, which records it.
	if v.may(api.RoleOperator) {
		if allow, err = v.checkApproval(p, plan); err != nil {
			return "", err
		}
	}
	var receipt api.Receipt
	if p.put == nil {
		receipt.Accepted, err = v.client.Submit(v.ctx, submissionOf(p.request, plan, allow))
	} else if receipt, err = p.put(api.ChangeOptions{Allow: allow}); api.HasCode(err, api.CodePrecondition) {
		err = api.Errorf(api.CodeStale, "nothing was applied, since the plan is stale")
	}
	switch operations := receipt.Operations; {
	case err != nil:
		return "", err
	case len(operations) == 1:
		return v.path("operations", operations[0].ID), nil
	case len(operations) > 1:
		return v.path("operations"), nil
	}
	return v.path(), nil
}

// submissionOf has the engine refuse whatever has moved on since the plan.
func submissionOf(request api.Request, plan api.Plan, allow []string) api.Submission {
	s := api.Submission{Request: request, Allow: allow, Revisions: map[string]int{}, Removes: map[string][]string{}, Hosts: map[string][]string{}}
	for _, cluster := range plan.Clusters {
		s.Revisions[cluster.Name], s.Removes[cluster.Name] = cluster.Revision, append([]string{}, cluster.Removes...)
		if hosts := hostsOf(cluster); hosts != nil {
			s.Hosts[cluster.Name] = hosts
		}
	}
	return s
}

func consentsOf(p proposal, plan api.Plan) (consents []consent) {
	for _, cluster := range plan.Clusters {
		for _, risk := range cluster.Risks {
			c := consent{Risk: risk, Cluster: cluster.Name}
			for _, reason := range cluster.Reasons {
				if reason.Risk == risk {
					c.Reasons = append(c.Reasons, reason.Reason)
				}
			}
			consents = append(consents, c)
		}
		if cluster.Name == p.destroys && !slices.Contains(cluster.Risks, api.RiskDataLoss) {
			consents = append(consents, consent{api.RiskDataLoss, cluster.Name, []string{"its machines go, with all their data; only backups stay"}})
		}
	}
	return consents
}

func (r *review) show(p proposal, plan api.Plan) {
	r.Planned, r.Consents, r.Applies = true, consentsOf(p, plan), len(p.request.HostKeys) > 0
	for _, cluster := range plan.Clusters {
		works := cluster.Action != api.PlanNone || cluster.Resumes
		r.Applies = r.Applies || works || cluster.Records
		switch {
		case !works && len(cluster.Overrides) == 0 && len(cluster.Warnings) == 0:
			r.Unchanged++
		case len(r.Clusters) >= mostPlans && len(cluster.Risks) == 0:
			r.Others++
		default:
			r.Clusters = append(r.Clusters, batched(cluster))
		}
	}
}

func batched(plan api.ClusterPlan) clusterPlan {
	shown := clusterPlan{ClusterPlan: plan, Hidden: max(len(plan.Steps)-mostSteps, 0)}
	for i, step := range plan.Steps[:len(plan.Steps)-shown.Hidden] {
		if i == 0 || step.Batch != plan.Steps[i-1].Batch {
			shown.Batches = append(shown.Batches, nil)
		}
		shown.Batches[len(shown.Batches)-1] = append(shown.Batches[len(shown.Batches)-1], step)
	}
	return shown
}

// trustedKeys returns the host keys that the form accepts.
func (v *visit) trustedKeys() (keys []api.HostKey, shown []hostKey) {
	for _, value := range v.r.PostForm["trust"] {
		var key api.HostKey
		if json.Unmarshal([]byte(value), &key) == nil {
			keys, shown = append(keys, key), append(shown, hostKey{key, value, true})
		}
	}
	return keys, shown
}

// askAboutKeys turns a refusal's unknown host keys into questions.
func (r *review) askAboutKeys(p proposal) {
	for _, problem := range r.Refusal.Problems {
		key := problem.HostKey
		if key == nil {
			continue
		}
		r.Refusal.Message, r.Refusal.Remedy = "a host's key has not been accepted yet", "Accept the keys that you have checked, and plan again."
		if p.keyless {
			r.Refusal.Remedy = "Accept the keys that you have checked, give the providers' secrets again, and plan again."
		}
		if !slices.ContainsFunc(r.HostKeys, func(k hostKey) bool { return k.HostKey == *key }) {
			value, _ := json.Marshal(key) // It is plain data.
			r.HostKeys = append(r.HostKeys, hostKey{HostKey: *key, Value: string(value)})
		}
	}
}

// Summary counts the clusters by what happens to them.
func (r review) Summary() string {
	var parts []string
	for _, action := range []api.PlanAction{api.PlanCreate, api.PlanUpdate, api.PlanDelete} {
		if n := len(slices.DeleteFunc(slices.Clone(r.Clusters), func(c clusterPlan) bool { return c.Action != action })); n > 0 {
			parts = append(parts, number(n)+" to "+string(action))
		}
	}
	if r.Others > 0 {
		parts = append(parts, number(r.Others)+" more to change without risk")
	}
	if r.Unchanged > 0 {
		parts = append(parts, number(r.Unchanged)+" unchanged")
	}
	return cmp.Or(strings.Join(parts, ", "), "no change")
}
