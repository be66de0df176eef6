package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	rowsPerPage = 50
	// mostVersions are shown of one kind, and mostAsking rollouts at the top of the fleet.
	mostVersions = 5
	mostAsking   = 5
	mostNodeDots = 9
)

type fleetView struct {
	Query           api.OverviewQuery
	Health          bar
	Concerned, Busy int
	Spreads         []spread
	Kinds, Versions []string
	// Asking holds the rollouts that wait for a person.
	Asking          []api.Rollout
	Attention, Rows []brief
	Next            string
}

// A spread is the versions of one kind or package, newest first.
type spread struct {
	Kind     string
	Total    int
	Versions []versionShare
	// Others counts the clusters on versions that are not listed.
	Others int
}

type versionShare struct {
	Version string
	Count   int
}

// A brief is a cluster as lists and headings show it.
type brief struct{ api.Brief }

// Software names what it runs.
func (b brief) Software() string { return cmp.Or(b.Package, b.Kind) }

// Condition is its health, unless it is stopped on purpose.
func (b brief) Condition() string {
	if b.State == api.Stopped || b.State == api.Deleted {
		return string(b.State)
	}
	return string(b.Health)
}

// Dots gives the state of each node of a small cluster.
func (b brief) Dots() []api.NodeStatus {
	if len(b.Nodes) > mostNodeDots {
		return nil
	}
	return b.Nodes
}

// Trouble puts its concern into words.
func (b brief) Trouble() string {
	switch operation := b.Operation; {
	case b.Concern == api.ConcernWaiting && operation != nil && len(operation.Waits) > 0:
		return "Waiting " + operation.Waits[0].For + ": " + operation.Waits[0].Reason
	case (b.Concern == api.ConcernPaused || b.Concern == api.ConcernFailed) && b.Failure != nil && b.Failure.Error != nil:
		return sentence(b.Failure.Error.Message)
	case b.Concern == api.ConcernUpkeep && b.Maintenance != nil:
		return sentence(b.Maintenance.Reason)
	case b.Concern == api.ConcernBackup:
		return "Its scheduled backup keeps failing."
	case b.Concern == api.ConcernDrifted:
		return "A member or a resource differs from the spec."
	case b.Repair != nil:
		return sentence(b.Repair.Message)
	}
	down := slices.DeleteFunc(slices.Clone(b.Nodes), func(node api.NodeStatus) bool { return node.State == string(api.Healthy) })
	if len(down) == 1 {
		return down[0].Name + " is " + down[0].State + "."
	}
	return number(len(b.Nodes)-len(down)) + " of " + count(len(b.Nodes), "node") + " healthy."
}

func briefs(list []api.Brief) []brief {
	shown := make([]brief, len(list))
	for i, cluster := range list {
		shown[i] = brief{cluster}
	}
	return shown
}

func (v *visit) fleet() (page, error) {
	query := api.OverviewQuery{Search: v.field("q"), Kind: v.field("kind"), Version: v.field("version"), Condition: v.field("health"), Only: v.field("only")}
	var view fleetView
	query.Page = api.Page{After: v.field("after"), Limit: rowsPerPage}
	overview, err := v.client.Overview(v.ctx, query)
	if err != nil {
		return page{}, err
	}
	rollouts, err := v.client.Rollouts(v.ctx)
	for _, rollout := range rollouts {
		if needsPerson(rollout) && len(view.Asking) < mostAsking {
			view.Asking = append(view.Asking, rollout)
		}
	}
	view.Query, view.Attention, view.Rows, view.Next = query, briefs(overview.Attention), briefs(overview.Clusters), overview.Next
	view.sum(overview.Counts)
	return page{view: "fleet", Title: "Fleet", Section: "fleet", Data: view, Live: true}, err
}

func needsPerson(rollout api.Rollout) bool {
	return !rollout.State.Ended() && (rollout.State == api.RolloutPaused || rollout.WaitsFor == api.ObstacleApproval || rollout.Stalled || rollout.Interrupted)
}

func (view *fleetView) sum(counts []api.Headcount) {
	byCondition, byKind, versions := map[string]int{}, map[string]map[string]int{}, map[string]int{}
	for _, alike := range counts {
		kind := cmp.Or(alike.Package, alike.Kind)
		if byKind[kind] == nil {
			byKind[kind] = map[string]int{}
		}
		byKind[kind][alike.Version] += alike.Clusters
		byCondition[alike.Condition] += alike.Clusters
		if view.Query.Kind == "" || view.Query.Kind == kind || view.Query.Version == alike.Version {
			versions[alike.Version] += alike.Clusters
		}
		if alike.Concern != "" {
			view.Concerned += alike.Clusters
		}
		if alike.Busy {
			view.Busy += alike.Clusters
		}
	}
	var shares []share
	for _, condition := range []string{"healthy", "degraded", "unavailable", "unknown", "stopped"} {
		shares = append(shares, share{condition, byCondition[condition]})
	}
	view.Health, view.Kinds, view.Versions = newBar(shares...), slices.Sorted(maps.Keys(byKind)), newestFirst(versions)
	for _, kind := range view.Kinds {
		view.Spreads = append(view.Spreads, spreadOf(kind, byKind[kind]))
	}
}

func spreadOf(kind string, byVersion map[string]int) spread {
	s := spread{Kind: kind}
	for i, version := range newestFirst(byVersion) {
		if s.Total += byVersion[version]; i < mostVersions {
			s.Versions = append(s.Versions, versionShare{version, byVersion[version]})
		} else {
			s.Others += byVersion[version]
		}
	}
	return s
}

func newestFirst(byVersion map[string]int) []string {
	return slices.SortedFunc(maps.Keys(byVersion), func(first, second string) int {
		a, _ := model.ParseVersion(first)
		b, _ := model.ParseVersion(second)
		return cmp.Or(b.Compare(a), cmp.Compare(second, first))
	})
}
