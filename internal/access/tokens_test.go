package access_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/sim/farm"
)

// replica returns another gate on the same database, whose clock is ahead.
func (s *site) replica(ahead time.Duration) *access.Gate {
	gate, err := access.New(access.Options{Store: s.Engine.Store(), Now: func() time.Time { return time.Now().Add(ahead) }})
	must(s.t, err)
	return gate
}

func TestATokenExpires(t *testing.T) {
	s := newSite(t, settings.Access{})
	issued, err := s.root.CreateToken(t.Context(), api.TokenRequest{Name: "ci", Role: api.RoleViewer, Lifetime: "2h"})
	must(t, err)
	identity, err := s.replica(time.Hour).Authenticate(t.Context(), issued.Secret)
	must(t, err)
	late := s.replica(2 * time.Hour)
	refused(t, errorOf(late.Authenticate(t.Context(), issued.Secret)), api.CodeUnauthenticated, "expired")
	open, end := late.While(t.Context(), identity)
	defer end()
	<-open.Done()
	refused(t, context.Cause(open), api.CodeUnauthenticated, "expired")
}

func TestATokenIsDroppedAMonthAfterItEnds(t *testing.T) {
	const day = 24 * time.Hour
	s, ctx := newSite(t, settings.Access{}), t.Context()
	must(t, errorOf(s.root.CreateToken(ctx, api.TokenRequest{Name: "expired", Role: api.RoleViewer, Lifetime: "10d"})))
	revoked, err := s.root.CreateToken(ctx, api.TokenRequest{Name: "revoked", Role: api.RoleViewer})
	must(t, err)
	must(t, errorOf(s.root.RevokeToken(ctx, revoked.ID)))
	for _, c := range []struct {
		days time.Duration
		want string
	}{{29, "expired revoked root"}, {31, "expired root"}, {41, "root"}} {
		must(t, s.replica(c.days*day).Prune(ctx))
		tokens, err := s.root.Tokens(ctx, "")
		must(t, err)
		var names []string
		for _, token := range tokens {
			names = append(names, token.Name)
		}
		if slices.Sort(names); strings.Join(names, " ") != c.want {
			t.Errorf("after %d days there are %v, want %s", c.days, names, c.want)
		}
	}
	refused(t, errorOf(s.client(revoked.Secret).Whoami(ctx)), api.CodeUnauthenticated, "not known")
}

func TestRevokingOnOneReplicaEndsRequestsAndStreamsOnAnother(t *testing.T) {
	s := newSite(t, settings.Access{})
	issued, err := s.root.CreateToken(t.Context(), api.TokenRequest{Name: "ci", Role: api.RoleViewer})
	must(t, err)
	client := s.client(issued.Secret)
	waited := make(chan error)
	go func() { waited <- errorOf(client.Events(t.Context(), api.EventQuery{Wait: time.Minute})) }()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/v1/projects/default/events/stream", nil)
	request.Header.Set("Authorization", "Bearer "+issued.Secret)
	stream, err := http.DefaultClient.Do(request)
	must(t, err)
	defer stream.Body.Close()
	if stream.StatusCode != http.StatusOK {
		t.Fatal(stream.Status)
	}

	must(t, errorOf(s.replica(0).RevokeToken(t.Context(), issued.ID)))
	refused(t, errorOf(client.Whoami(t.Context())), api.CodeUnauthenticated, "revoked")
	refused(t, <-waited, api.CodeUnauthenticated, "revoked")
	_, _ = io.Copy(io.Discard, stream.Body) // It returns only if the stream ends.
}

func TestWhereATokenHolds(t *testing.T) {
	s := newSite(t, settings.Access{})
	own := s.as(api.RoleAdmin, "shop")
	for _, c := range []struct {
		by      *api.Client
		request api.TokenRequest
		project string
		code    api.Code
	}{
		{s.root, api.TokenRequest{Role: api.RoleAdmin}, "", ""},
		{s.root, api.TokenRequest{Role: api.RoleOperator}, "default", ""},
		{s.root, api.TokenRequest{Role: api.RoleViewer, AllProjects: true}, "", ""},
		{s.root, api.TokenRequest{Role: api.RoleViewer, Project: "fresh"}, "fresh", ""},
		{own, api.TokenRequest{Role: api.RoleAdmin}, "shop", ""},
		{own, api.TokenRequest{Role: api.RoleViewer, AllProjects: true}, "", api.CodeForbidden},
		{own, api.TokenRequest{Role: api.RoleViewer, Project: "default"}, "", api.CodeForbidden},
		{own, api.TokenRequest{Role: api.RoleViewer, Project: "unmade"}, "", api.CodeForbidden},
		{s.root, api.TokenRequest{Role: "owner"}, "", api.CodeInvalid},
		{s.root, api.TokenRequest{Role: api.RoleViewer, Project: "No\x00"}, "", api.CodeInvalid},
		{s.root, api.TokenRequest{Role: api.RoleViewer, Lifetime: "0s"}, "", api.CodeInvalid},
		{s.root, api.TokenRequest{Role: api.RoleViewer, Lifetime: "never"}, "", api.CodeInvalid},
		{s.root, api.TokenRequest{Role: api.RoleViewer, Name: "local:root"}, "", api.CodeInvalid},
	} {
		c.request.Name += "x"
		issued, err := c.by.CreateToken(t.Context(), c.request)
		if c.code != "" {
			refused(t, err, c.code)
		} else if err != nil || issued.Project != c.project || issued.NewProject != (c.project == "fresh") {
			t.Errorf("%+v gave %+v, %v", c.request, issued.Token, err)
		}
	}
}

func TestWhatTheAdminOfOneProjectMayNotDo(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	own, one, yes := s.as(api.RoleAdmin, "shop"), 1, true
	root, err := s.root.Whoami(ctx)
	must(t, err)
	refused(t, errorOf(own.RevokeToken(ctx, root.Token)), api.CodeNotFound)
	refused(t, errorOf(own.CreateProject(ctx, api.Project{Name: "more"})), api.CodeForbidden)
	refused(t, own.DeleteProject(ctx, "shop"), api.CodeForbidden)
	refused(t, errorOf(own.ChangeProject(ctx, "shop", api.ProjectChange{Quota: &api.Quota{Nodes: &one}})), api.CodeForbidden)
	refused(t, errorOf(own.Audit(ctx, api.AuditQuery{Project: "default"})), api.CodeForbidden)
	if tokens, err := own.Tokens(ctx, ""); err != nil || len(tokens) != 1 {
		t.Errorf("it lists %+v, %v", tokens, err)
	}

	allow := api.ProjectChange{Allow: &api.Allowances{SSH: true}}
	must(t, errorOf(own.ChangeProject(ctx, "shop", allow)))
	must(t, s.run(own, applying("before", farm.Spec(1))))
	s.change("shop", api.ProjectChange{Confine: &yes})
	refused(t, errorOf(own.ChangeProject(ctx, "shop", allow)), api.CodeForbidden)
	refused(t, s.run(own, applying("after", farm.Spec(1))), api.CodeForbidden, "local provider")
}

func TestOnlyAnEmptyProjectIsDeletedAndItsSuccessorStartsAfresh(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	old := s.as(api.RoleAdmin, "shop")
	must(t, s.run(old, applying("coord", farm.Spec(1))))
	must(t, s.run(s.root, applying("coord", farm.Spec(3))))
	backup, err := old.CreateBackup(ctx, "coord")
	must(t, err)
	refused(t, s.run(s.root, ordering(api.Command{Verb: api.VerbRestore, Cluster: "coord", Backup: backup.ID})), api.CodeNotFound)
	refused(t, s.root.DeleteProject(ctx, "shop"), api.CodeBusy, "clusters")
	must(t, s.run(old, ordering(api.Command{Verb: api.VerbDestroy, Cluster: "coord"})))
	refused(t, s.root.DeleteProject(ctx, "shop"), api.CodeBusy, "backups")
	backups, err := old.Backups(ctx, "coord")
	must(t, err)
	for _, backup := range backups {
		must(t, old.DeleteBackup(ctx, backup.ID))
	}
	must(t, s.root.DeleteProject(ctx, "shop"))
	refused(t, s.root.DeleteProject(ctx, "default"), api.CodeInvalid)
	refused(t, errorOf(s.root.WithProject("shop").Names(ctx)), api.CodeNotFound, "no project")

	must(t, errorOf(s.replica(time.Millisecond).CreateProject(ctx, api.Project{Name: "shop"})))
	refused(t, errorOf(s.root.CreateProject(ctx, api.Project{Name: "shop"})), api.CodeExists)
	refused(t, errorOf(old.Whoami(ctx)), api.CodeUnauthenticated)
	fresh := s.as(api.RoleAdmin, "shop")
	operations, _ := fresh.Operations(ctx, "")
	events, _ := fresh.Events(ctx, api.EventQuery{})
	page, err := fresh.Audit(ctx, api.AuditQuery{Who: "admin"})
	if err != nil || len(operations)+len(events)+len(page.Entries) > 0 {
		t.Errorf("the new project has %+v, %+v and %+v; %v", operations, events, page, err)
	}
	if usage, err := fresh.Usage(ctx, api.UsageQuery{From: time.Now().Add(-time.Hour)}); err != nil || len(usage.Projects) > 0 {
		t.Errorf("the new project has used %+v; %v", usage, err)
	}
	if usage, err := s.root.WithProject("shop").Usage(ctx, api.UsageQuery{From: time.Now().Add(-time.Hour)}); err != nil || len(usage.Projects) != 1 {
		t.Errorf("the old project's usage is now %+v; %v", usage, err)
	}
	if metrics := s.call(s.token("scraper", api.RoleViewer, "shop"), http.MethodGet, "/metrics", nil).body; strings.Contains(metrics, `type="destroy"`) {
		t.Errorf("the new project's metrics are %s", metrics)
	}
	if status, err := s.root.Status(ctx, "coord"); err != nil || len(status.Nodes) != 3 {
		t.Errorf("the first project's cluster of that name is %+v, %v", status, err)
	}
}

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	operator, viewer, secret := s.as(api.RoleOperator, "default"), s.as(api.RoleViewer, "default"), s.token("spare", api.RoleViewer, "")
	must(t, s.run(s.root, applying("coord", secured(1))))
	scale := ordering(api.Command{Verb: api.VerbScale, Cluster: "coord", Pool: "main", Count: 3})
	must(t, errorOf(viewer.Plan(ctx, scale)))
	refused(t, s.run(viewer, scale), api.CodeForbidden)
	must(t, s.run(operator, scale))
	must(t, errorOf(operator.Access(ctx, "coord", "")))
	must(t, errorOf(operator.Export(ctx, "coord", true)))
	refused(t, errorOf(operator.CreateBackup(ctx, secret)), api.CodeNotFound)
	last := s.call("", http.MethodGet, "/v1/whoami", nil)

	var got []string
	var newest api.AuditEntry
	for query := (api.AuditQuery{Limit: 3}); ; {
		page, err := s.root.Audit(ctx, query)
		must(t, err)
		if query.Before == 0 {
			newest = page.Entries[0]
		}
		for _, entry := range page.Entries {
			if entry.Action != "create-token" {
				got = append(got, strings.Join([]string{entry.Who, entry.Action, entry.Target, string(entry.Outcome), entry.Detail}, "|"))
			}
		}
		if query.Before = page.Next; page.Next == 0 {
			break
		}
	}
	slices.Reverse(got)
	if want := []string{
		"root|create|clusters/coord|done|apply, revision 1",
		"viewer|submit|operations|refused|",
		"operator|scale|clusters/coord|done|scale main to 3, revision 2",
		"operator|access|clusters/coord/access|done|",
		"operator|export|manifests/coord/export|done|with keys and credentials",
		"operator|create-backup|clusters/drv_...|failed|",
		"|authenticate|GET /v1/whoami|refused|the request has no token",
	}; !slices.Equal(got, want) {
		t.Errorf("the log has\n%s", strings.Join(got, "\n"))
	}
	if newest.Correlation != last.header.Get(api.CorrelationHeader) || newest.Address != "127.0.0.1" {
		t.Errorf("%+v does not match its answer, %v", newest, last.header)
	}

	must(t, s.Engine.Store().PruneAudit(ctx, time.Now().Add(time.Minute)))
	if page, err := s.root.Audit(ctx, api.AuditQuery{}); err != nil || len(page.Entries) > 0 {
		t.Errorf("old entries stay: %+v, %v", page, err)
	}
}

func TestARefusedCallerIsToldWhatAnAdminMustRun(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	viewer := s.as(api.RoleViewer, "shop")
	refused(t, s.run(viewer, applying("coord", farm.Spec(1))), api.CodeForbidden, "drover token create viewer --role operator --project shop")
	refused(t, errorOf(viewer.WithProject("default").Names(ctx)), api.CodeForbidden, "DROVER_PROJECT=shop", "drover token create viewer --role viewer --project PROJECT")
	refused(t, errorOf(viewer.CreateProject(ctx, api.Project{Name: "more"})), api.CodeForbidden, "drover token create viewer --role admin --all-projects")
}
