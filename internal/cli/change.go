package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// A change is one command's requests on their way from a plan to a result.
type change struct {
	changeFlags
	asks []ask
	// question asks for approval, if the usual one would say too little.
	question string
	// again is a command line that resumes the change, if it has one of its own.
	again string
	// saved is the plan that was approved before, if any.
	saved *savedPlan
	// throttle, if set, goes with each request.
	throttle rate
	// steers is set if the change only adjusts an operation, and leaves it with whoever runs it.
	steers bool
	// abandons is set if the clusters are to be forgotten and left running.
	abandons bool
}

// An outcome is the JSON result of a change.
type outcome struct {
	Plan       *api.Plan       `json:"plan,omitempty"`
	Operations []api.Operation `json:"operations"`
	// LeftBehind holds what abandoned clusters last consisted of.
	LeftBehind []api.Status `json:"leftBehind,omitempty"`
	Error      *failure     `json:"error,omitempty"`
}

// plan plans each request, and adds to them the host keys that a person accepts on the way.
func (a *app) plan(ctx context.Context, service api.Service, asks []ask, acceptKeys bool) (plans []api.Plan, err error) {
	err = a.trusting(ctx, acceptKeys, func(accepted []api.HostKey) (err error) {
		for i := range asks {
			request := &asks[i].request
			for _, key := range accepted {
				if !slices.Contains(request.HostKeys, key) {
					request.HostKeys = append(request.HostKeys, key)
				}
			}
		}
		plans, err = a.planEach(ctx, service, asks)
		return err
	})
	return plans, err
}

// planEach goes on after bad input, to report all of it.
func (a *app) planEach(ctx context.Context, service api.Service, asks []ask) ([]api.Plan, error) {
	defer a.busy("Planning")()
	plans := make([]api.Plan, len(asks))
	planned, reserved := map[string]bool{}, map[string]string{}
	var failures []*failure
	setBeside(asks)
	for i := range asks {
		s := &asks[i]
		s.request.Reserved = maps.Clone(reserved)
		var err error
		if plans[i], err = service.Plan(ctx, s.request); err != nil {
			failures = append(failures, s.locate(err))
		}
		for _, cluster := range plans[i].Clusters {
			if planned[cluster.Name] {
				return nil, api.Errorf(api.CodeInvalid, "two manifests name the cluster %q", cluster.Name).
					WithRemedy("A cluster has one owner. Rename one of the two, or drop it.")
			}
			planned[cluster.Name] = true
			for _, host := range hostsTaken(cluster) {
				reserved[host] = cluster.Name
			}
		}
	}
	return plans, merge(failures)
}

// combine joins plans, with no list left null.
func combine(plans ...api.Plan) api.Plan {
	whole := api.Plan{Clusters: []api.ClusterPlan{}}
	for _, plan := range plans {
		for _, cluster := range plan.Clusters {
			cluster.Risks, cluster.Changes, cluster.Steps = orEmpty(cluster.Risks), orEmpty(cluster.Changes), orEmpty(cluster.Steps)
			whole.Clusters = append(whole.Clusters, cluster)
		}
	}
	return whole
}

// change plans, shows, asks, submits and waits.
func (a *app) change(ctx context.Context, c change) error {
	service, err := a.connect(ctx)
	if err != nil {
		return err
	}
	for i := range c.asks {
		c.asks[i].request.Throttle = int64(c.throttle)
	}
	plans, err := a.plan(ctx, service, c.asks, c.acceptKeys)
	if err != nil {
		return err
	}
	whole := combine(plans...)
	if c.saved != nil {
		if err := c.saved.check(whole); err != nil {
			return err
		}
	}
	result := &outcome{Plan: &whole}
	return a.finish(ctx, result, a.carryOut(ctx, service, c, plans, result))
}

// finish gives the JSON result of a change, which has its plan and operations even on failure.
func (a *app) finish(ctx context.Context, result *outcome, err error) error {
	if a.format != formatJSON {
		return err
	}
	if result.Operations = orEmpty(result.Operations); err != nil {
		result.Error = explain(ctx, err)
		_ = writeJSON(a, result) // The first error matters more.
		return err
	}
	return writeJSON(a, result)
}

func (a *app) carryOut(ctx context.Context, service api.Service, c change, plans []api.Plan, result *outcome) error {
	a.outliveReaders()
	if err := a.approve(ctx, &c, *result.Plan); err != nil {
		return err
	}
	if !slices.ContainsFunc(plans, worthSubmitting) && !slices.ContainsFunc(c.asks, ask.pinsKeys) {
		return nil
	}
	after, err := lastEvent(ctx, service)
	if err != nil {
		return err
	}
	if c.abandons {
		result.LeftBehind = inventory(ctx, service, *result.Plan)
	}
	// What was accepted runs, whatever became of the other requests.
	refused := a.submit(ctx, service, c, plans, result)
	if len(result.Operations) > 0 {
		err = a.see(ctx, service, c, after, result)
	}
	switch {
	case refused != nil && err != nil && ctx.Err() == nil:
		return merge([]*failure{asFailure(refused), asFailure(err)})
	case err != nil:
		return err
	case refused != nil:
		return refused
	}
	a.prose().Lines(leftBehindLines(result.LeftBehind)...)
	return nil
}

func worthSubmitting(plan api.Plan) bool {
	return slices.ContainsFunc(plan.Clusters, func(c api.ClusterPlan) bool { return hasWork(c) || c.Records })
}

// approve shows the plan, and adds the risks that a person accepts to the change.
func (a *app) approve(ctx context.Context, c *change, plan api.Plan) error {
	q := question{text: c.question, yes: c.yes, risks: missingRisks(plan, c.allow)}
	if q.text == "" {
		q.text = "Go ahead?"
	}
	work := slices.ContainsFunc(plan.Clusters, hasWork)
	view := a.prose()
	if work && q.open() && a.stderr.Terminal() && !view.Terminal() {
		view = a.stderr // Nobody should approve what went into a file.
	}
	view.Lines(a.planLines(plan)...)
	if !work {
		return nil
	}
	if err := a.consent(ctx, q); err != nil {
		return err
	}
	c.allow = append(slices.Clone(c.allow), q.allowances()...)
	view.Lines("")
	return nil
}

func (a *app) submit(ctx context.Context, service api.Service, c change, plans []api.Plan, result *outcome) error {
	defer a.busy("Submitting")()
	var failures []*failure
	for i, s := range c.asks {
		if !worthSubmitting(plans[i]) && !s.pinsKeys() {
			continue
		}
		submission := api.Submission{Request: s.request, Allow: c.allow, Detach: c.detach && !a.remote(), Revisions: revisions(plans[i])}
		if c.saved == nil {
			submission.Removes, submission.Hosts = approvedMachines(plans[i])
		}
		accepted, err := service.Submit(ctx, submission)
		if ctx.Err() != nil && err != nil {
			return api.Errorf(codeInterrupted, "Interrupted before any step was seen to begin.").
				WithRemedy("To go on, run the same command again. To see whether it was accepted: drover operation list")
		}
		if err != nil {
			failures = append(failures, s.locate(err))
		}
		result.Operations = append(result.Operations, accepted.Operations...)
	}
	return merge(failures)
}

// approvedMachines returns, by cluster, the nodes that a plan removes and the hosts that it takes.
func approvedMachines(plan api.Plan) (removes, hosts map[string][]string) {
	removes, hosts = map[string][]string{}, map[string][]string{}
	for _, cluster := range plan.Clusters {
		removes[cluster.Name] = orEmpty(cluster.Removes)
		if taken := hostsTaken(cluster); taken != nil {
			hosts[cluster.Name] = taken
		}
	}
	return removes, hosts
}

func hostsTaken(cluster api.ClusterPlan) (hosts []string) {
	for _, step := range cluster.Steps {
		if takesHost(step) {
			hosts = append(hosts, step.Host)
		}
	}
	return hosts
}

func revisions(plan api.Plan) map[string]int {
	byCluster := map[string]int{}
	for _, cluster := range plan.Clusters {
		byCluster[cluster.Name] = cluster.Revision
	}
	return byCluster
}

// see sees accepted operations through: to the background, or to their ending.
func (a *app) see(ctx context.Context, service api.Service, c change, after int64, result *outcome) error {
	if c.steers {
		operation, err := service.Operation(ctx, result.Operations[0].ID)
		if err == nil && !operation.Interrupted {
			a.prose().Line("%s: operation %s goes on at %s.", screen.Bold.Of(operation.Cluster), operation.ID, c.throttle.String())
			return nil
		}
	}
	if c.detach {
		return a.detach(ctx, result.Operations)
	}
	accepted := slices.Clone(result.Operations)
	err := a.follow(ctx, service, result.Operations, after, c.timeout.length(), adopterBeats)
	closing := ctx
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		closing, cancel = parting(ctx)
		defer cancel()
	}
	if !c.abandons {
		a.tidyClients(closing, service, result.Operations)
	}
	a.report(closing, service, c, result)
	if err := a.verdict(ctx, c, result.Operations, err); err != nil {
		return err
	}
	return withdrawn(accepted, result.Operations)
}

// inventory notes what clusters consist of before they are forgotten. Abandoning must work when
// nothing else does, so a cluster that cannot be described is only named.
func inventory(ctx context.Context, service api.Service, plan api.Plan) []api.Status {
	var all []api.Status
	for _, cluster := range plan.Clusters {
		if !hasWork(cluster) {
			continue
		}
		status, err := service.Status(ctx, cluster.Name)
		if err != nil {
			status = api.Status{Name: cluster.Name}
		}
		all = append(all, filled(status))
	}
	return all
}

func leftBehindLines(clusters []api.Status) []screen.Text {
	var lines []screen.Text
	for _, cluster := range clusters {
		lines = append(lines, screen.Format("Drover has forgotten %s.", screen.Bold.Of(cluster.Name)))
		rows := [][]screen.Text{screen.Header("NODE", "PROVIDER", "ADDRESS", "PID", "FOLDER")}
		for _, node := range cluster.Nodes {
			var pids []string
			for _, member := range node.Members {
				pids = append(pids, pid(member))
			}
			rows = append(rows, []screen.Text{cell(node.Name), cell(node.Provider), cell(node.Address), cell(some(pids)), cell(node.Folder)})
		}
		if len(rows) > 1 {
			lines = append(append(lines, "Left behind, for you to run or remove:"), screen.Table("  ", rows)...)
		}
		lines = append(lines, billedLines(cluster)...)
	}
	return lines
}
