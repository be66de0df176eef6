package console

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
)

const mostTokens = 200

type tokensView struct {
	Tokens []token
	// Unlisted counts those beyond mostTokens.
	Unlisted int
	// Everywhere is set for an admin of all projects.
	Everywhere bool
	Request    api.TokenRequest
	Issued     *api.IssuedToken
	Refusal    *api.Error
}

type token struct {
	api.Token
	// State is active, expired or revoked. Own is set on the visitor's.
	State string
	Own   bool
}

// administered is the project whose tokens and audit log are shown, or none for all.
func (v *visit) administered() string {
	if v.identity.Role == api.RoleAdmin {
		return ""
	}
	return v.client.Project()
}

func (v *visit) tokens() (page, error) { return v.tokensPage(tokensView{}) }

func (v *visit) tokensPage(view tokensView) (page, error) {
	all, err := v.client.Tokens(v.ctx, v.administered())
	for _, found := range slices.Backward(all) {
		shown := token{found, "active", found.ID == v.identity.Token}
		if !found.Revoked.IsZero() {
			shown.State = "revoked"
		} else if found.Expires.Before(time.Now()) {
			shown.State = "expired"
		}
		view.Tokens = append(view.Tokens, shown)
	}
	slices.SortStableFunc(view.Tokens, func(a, b token) int { return cmp.Compare(a.State, b.State) })
	view.Unlisted = max(len(view.Tokens)-mostTokens, 0)
	view.Tokens = view.Tokens[:len(view.Tokens)-view.Unlisted]
	view.Everywhere = v.administered() == ""
	return page{view: "tokens", Title: "Tokens", Section: "tokens", Data: view, status: statusOf(view.Refusal)}, err
}

func (v *visit) createToken() (page, error) {
	request := api.TokenRequest{Name: v.field("name"), Role: api.Role(v.field("role")), Lifetime: api.Duration(v.field("lifetime"))}
	if request.AllProjects = v.field("scope") == "all"; !request.AllProjects {
		request.Project = v.client.Project()
	}
	issued, err := v.client.CreateToken(v.ctx, request)
	if err != nil {
		return v.tokensPage(tokensView{Request: request, Refusal: api.AsError(err)})
	}
	return v.tokensPage(tokensView{Issued: &issued})
}

func (v *visit) revokeToken() (page, error) {
	_, err := v.client.RevokeToken(v.ctx, v.r.PathValue("id"))
	return page{redirect: v.path("admin", "tokens")}, err
}

type auditView struct {
	Entries []auditEntry
	Who     string
	// After is where this page begins, and Next where the older entries do.
	After, Next string
}

type auditEntry struct {
	api.AuditEntry
	// Path leads to its operation.
	Path string
}

func (v *visit) audit() (page, error) {
	before, _ := strconv.ParseInt(v.field("after"), 10, 64)
	view := auditView{Who: v.field("who"), After: v.field("after")}
	found, err := v.client.Audit(v.ctx, api.AuditQuery{Project: v.administered(), Who: view.Who, Before: before, Limit: rowsPerPage})
	for _, entry := range found.Entries {
		view.Entries = append(view.Entries, auditEntry{entry, v.projectPath(entry.Project) + "/operations/" + entry.Operation})
	}
	if found.Next > 0 {
		view.Next = strconv.FormatInt(found.Next, 10)
	}
	return page{view: "audit", Title: "Audit log", Section: "audit", Data: view, Live: true}, err
}

type usageView struct {
	api.Usage
	api.NodeTime
	// FirstDay and LastDay are both counted.
	FirstDay, LastDay string
	All, MayAll       bool
	// Heaviest are the first of so many Clusters.
	Heaviest []clusterUsage
	Clusters int
	Refusal  *api.Error
}

type clusterUsage struct {
	api.ClusterUsage
	Project string
}

func (v *visit) usage() (page, error) {
	const listed = 100
	now := time.Now().UTC()
	view := usageView{
		FirstDay: cmp.Or(v.field("from"), now.Format("2006-01")+"-01"), LastDay: cmp.Or(v.field("to"), now.Format(time.DateOnly)),
		All: v.field("scope") == "all", MayAll: v.identity.Role != "",
	}
	from, badFrom := time.Parse(time.DateOnly, view.FirstDay)
	last, badLast := time.Parse(time.DateOnly, view.LastDay)
	err := error(api.Errorf(api.CodeInvalid, "a day is written as 2027-01-31"))
	if badFrom == nil && badLast == nil {
		view.Usage, err = v.client.Usage(v.ctx, api.UsageQuery{From: from, To: last.Add(day), AllProjects: view.All})
	}
	if err == nil && v.field("format") == "csv" {
		v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		v.w.Header().Set("Content-Disposition", `attachment; filename="usage-`+view.FirstDay+`.csv"`)
		_ = view.WriteCSV(v.w) // Only the browser can have gone.
		return page{}, nil
	}
	for _, project := range view.Projects {
		view.NodeHours, view.StoppedNodeHours = view.NodeHours+project.NodeHours, view.StoppedNodeHours+project.StoppedNodeHours
		for _, cluster := range project.Clusters {
			view.Heaviest = append(view.Heaviest, clusterUsage{cluster, project.Project})
		}
	}
	slices.SortStableFunc(view.Heaviest, func(a, b clusterUsage) int { return cmp.Compare(b.NodeMilliseconds, a.NodeMilliseconds) })
	view.Clusters, view.Refusal = len(view.Heaviest), mendable(err)
	view.Heaviest = view.Heaviest[:min(view.Clusters, listed)]
	return page{view: "usage", Title: "Usage", Section: "usage", Data: view, status: statusOf(view.Refusal)}, nil
}
