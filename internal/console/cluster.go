package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

const (
	// firstLook is how long a page waits for the machines, before it shows what is stored.
	firstLook = 3 * time.Second
	// laterLooks are short enough that a browser does not take the stream's silence for its end.
	laterLooks = 12 * time.Second
	// mostCards are nodes that are drawn in full. Beyond that, well nodes get a line each.
	mostCards     = 36
	recentEvents  = 6
	listedEvents  = 200
	expiryWarning = 30 * day
)

// A clusterView is any of a cluster's pages. Each fills in its own part.
type clusterView struct {
	brief
	Tab string
	// Stored is set if the machines were not asked.
	Stored    bool
	Zones     []zone
	Events    []api.Event
	Revisions []revision
	Copies    []api.Backup
	Log       logView
	Refusal   *api.Error
	Window    string
}

type zone struct {
	Name  string
	Nodes []node
}

type node struct {
	api.NodeStatus
	Cluster string
	// Condition sums up its members, and Doing is the step under way on it.
	Condition, Doing string
	Leader, Compact  bool
}

// Certificates says how they stand.
func (c clusterView) Certificates() string {
	switch left := time.Until(c.CertificatesExpire); {
	case left < 0:
		return "expired"
	case left < expiryWarning:
		return "expiring"
	}
	return "valid"
}

// storedCluster observes nothing, unless there is no such cluster: the refusal then suggests another name.
func (v *visit) storedCluster(tab string) (clusterView, error) {
	name := v.r.PathValue("cluster")
	overview, err := v.client.Overview(v.ctx, api.OverviewQuery{Name: name})
	if err == nil && len(overview.Clusters) > 0 {
		return clusterView{brief: brief{overview.Clusters[0]}, Tab: tab, Stored: true}, nil
	}
	status, err := v.client.Status(v.ctx, name)
	return clusterView{brief: brief{api.Brief{Status: status}}, Tab: tab}, err
}

func (c clusterView) page(view string) page {
	return page{view: view, Title: c.Name, Section: "fleet", Data: c, Live: true, follows: api.EventQuery{Cluster: c.Name}}
}

func (v *visit) cluster() (page, error) {
	view, err := v.storedCluster("overview")
	if err != nil {
		return page{}, err
	}
	patience := firstLook
	if v.streaming {
		patience = laterLooks
	}
	ctx, cancel := context.WithTimeout(v.ctx, patience)
	defer cancel()
	switch status, err := v.client.Status(ctx, view.Name); {
	case err == nil:
		view.Status, view.Stored = status, false
	case ctx.Err() == nil:
		view.Refusal = api.AsError(err)
	}
	if opening, err := v.client.NextWindow(v.ctx, view.Name); err == nil {
		view.Window = windowText(opening, time.Now())
	}
	view.Zones = zonesOf(view.Status)
	view.Events, err = v.latestEvents(view.Name, recentEvents)
	return view.page("cluster"), err
}

func zonesOf(status api.Status) (zones []zone) {
	doing := map[string]string{}
	if status.Operation != nil {
		for _, step := range status.Operation.Running {
			doing[step.Node] = step.Action
		}
	}
	for _, found := range status.Nodes {
		n := node{NodeStatus: found, Cluster: status.Name, Condition: conditionOf(found), Doing: doing[found.Name]}
		n.Leader = slices.ContainsFunc(found.Members, func(member api.MemberStatus) bool { return member.Leader })
		n.Compact = len(status.Nodes) > mostCards && n.Condition == string(api.Healthy) && n.Doing == ""
		at := slices.IndexFunc(zones, func(z zone) bool { return z.Name == found.Zone })
		if at < 0 {
			at, zones = len(zones), append(zones, zone{Name: found.Zone})
		}
		zones[at].Nodes = append(zones[at].Nodes, n)
	}
	slices.SortFunc(zones, func(a, b zone) int { return cmp.Compare(a.Name, b.Name) })
	return zones
}

// conditionOf is that of the node's worst member.
func conditionOf(n api.NodeStatus) string {
	switch {
	case n.Out:
		return "out"
	case len(n.Members) == 0:
		return cmp.Or(n.State, string(api.UnknownHealth))
	}
	for _, state := range []string{"lost", "crashing", "dead", "stopped", "switching", "absent", "down", "unknown", "recovering"} {
		if slices.ContainsFunc(n.Members, func(member api.MemberStatus) bool { return member.State == state || member.Health == state }) {
			return state
		}
	}
	return string(api.Healthy)
}

func (v *visit) latestEvents(cluster string, limit int) ([]api.Event, error) {
	events, err := v.client.Events(v.ctx, api.EventQuery{Cluster: cluster, Latest: true, Limit: limit})
	slices.Reverse(events)
	return events, err
}

func (v *visit) events() (page, error) {
	view, err := v.storedCluster("events")
	if err == nil {
		view.Events, err = v.latestEvents(view.Name, listedEvents)
	}
	return view.page("events"), err
}

type revision struct {
	api.Revision
	Current, Open bool
}

func (v *visit) revisions() (page, error) {
	const opened, listed = 3, 100
	view, err := v.storedCluster("revisions")
	if err != nil {
		return page{}, err
	}
	history, err := v.client.History(v.ctx, view.Name)
	for i, found := range history[:min(len(history), listed)] {
		view.Revisions = append(view.Revisions, revision{found, found.Number == view.Revision, i < opened})
	}
	return view.page("revisions"), err
}

func (v *visit) backups() (page, error) {
	view, err := v.storedCluster("backups")
	if err == nil {
		view.Copies, err = v.client.Backups(v.ctx, view.Name)
	}
	return view.page("backups"), err
}

func (v *visit) takeBackup() (page, error) {
	name := v.r.PathValue("cluster")
	_, err := v.client.CreateBackup(v.ctx, name)
	return page{redirect: v.path("clusters", name, "backups")}, err
}
