package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// The parameters that routes share. They are exported because huma skips an embedded type that is not.
type (
	// InProject names a project.
	InProject struct {
		Project string `path:"project" doc:"The project. The first is default."`
	}
	// OnCluster names a cluster.
	OnCluster struct {
		InProject
		Cluster string `path:"cluster" doc:"The cluster's name."`
	}
	// ByID names an operation or a backup.
	ByID struct {
		InProject
		ID string `path:"id"`
	}
)

type withBody[T any] struct {
	InProject
	Body T
}

type located[T any] struct {
	Location string `header:"Location" doc:"The operation, or their list unless there is just one."`
	Body     T
}

func routes(parts Parts) []route {
	s := parts.Service
	return slices.Concat(
		operationRoutes(s),
		clusterRoutes(s),
		clusterChangeRoutes(s),
		resourceReadRoutes(s),
		manifestChangeRoutes(s),
		hostRoutes(s),
		orphanRoutes(s),
		careRoutes(s),
		alertRoutes(parts.Alerts),
		actionRoutes(s),
		backupRoutes(s),
		artifactRoutes(s),
		bundleRoutes(s),
		adminRoutes(s),
		packageRoutes(s),
		tokenRoutes(parts.Access),
		projectRoutes(parts.Access),
		usageRoutes(s),
		overviewRoutes(s),
		rolloutRoutes(parts.Fleet),
		calendarRoutes(parts.Fleet),
	)
}

func operationRoutes(s api.Service) []route {
	type submitInput struct {
		InProject
		Keyed
		Body api.Submission
	}
	type retryInput struct {
		ByID
		Keyed
		Body *api.Consent
	}
	return []route{
		jsonRoute(post("plan", "/plans", http.StatusOK, "Says what a manifest or commands would do, and changes nothing").needs(api.RoleViewer),
			func(ctx context.Context, in *withBody[api.Request]) (api.Plan, error) { return s.Plan(ctx, in.Body) }),
		rawRoute(post("submit", "/operations", http.StatusAccepted, "Plans again, checks consent, and starts or joins an operation for each cluster"), nil,
			func(ctx context.Context, in *submitInput) (*located[api.Accepted], error) {
				accepted, err := s.Submit(in.on(ctx), in.Body)
				if len(accepted.Operations) == 1 {
					return &located[api.Accepted]{in.location("operations", accepted.Operations[0].ID), accepted}, err
				}
				return &located[api.Accepted]{in.location("operations"), accepted}, err
			}),
		jsonRoute(get("list-operations", "/operations", "Lists operations, newest first: all, or a page"),
			func(ctx context.Context, in *operationsInput) (api.OperationList, error) { return in.list(ctx, s) }),
		jsonRoute(get("get-operation", "/operations/{id}", "Shows an operation"),
			func(ctx context.Context, in *ByID) (api.Operation, error) { return s.Operation(ctx, in.ID) }),
		jsonRoute(post("cancel-operation", "/operations/{id}/cancel", http.StatusAccepted, "Ends an operation where it stands"),
			func(ctx context.Context, in *ByID) (api.Operation, error) { return s.Cancel(ctx, in.ID) }),
		rawRoute(post("retry-operation", "/operations/{id}/retry", http.StatusAccepted, "Takes up an operation that did not succeed"), nil,
			func(ctx context.Context, in *retryInput) (*located[api.Operation], error) {
				operation, err := s.Retry(in.on(ctx), in.ID, cmp.Or(in.Body, &api.Consent{}).Allow)
				return &located[api.Operation]{in.location("operations", operation.ID), operation}, err
			}),
		jsonRoute(get("list-events", "/events", "Lists events, oldest first, and can wait for the next"),
			func(ctx context.Context, in *eventsInput) (api.EventList, error) { return in.list(ctx, s) }),
		eventStreamRoute(s),
	}
}

type eventsInput struct {
	InProject
	Cluster    string   `query:"cluster" doc:"Keeps only this cluster's."`
	Operations []string `query:"operation,explode" doc:"Keeps only these operations'."`
	After      int64    `query:"after" minimum:"0" doc:"Keeps only those with a greater id."`
	Limit      int      `query:"limit" minimum:"0" doc:"The most to return."`
	Latest     bool     `query:"latest" doc:"Returns the newest ones, and not the first."`
	Wait       string   `query:"wait" doc:"How long to wait if there is none yet, such as 10s."`
}

func (in *eventsInput) list(ctx context.Context, s api.Service) (api.EventList, error) {
	query := api.EventQuery{Cluster: in.Cluster, Operations: in.Operations, After: in.After, Limit: in.Limit, Latest: in.Latest}
	if in.Wait != "" {
		var err error
		if query.Wait, err = time.ParseDuration(in.Wait); err != nil || query.Wait < 0 {
			return api.EventList{}, &api.Error{Code: api.CodeInvalid, Message: "validation failed",
				Problems: []api.Problem{{Path: "query.wait", Message: "expected a duration, such as 10s"}}}
		}
	}
	list, err := s.Events(ctx, query)
	return api.EventList{Events: orEmpty(list)}, err
}

func clusterRoutes(s api.Service) []route {
	type accessInput struct {
		OnCluster
		User string `query:"user" doc:"One of the cluster's users. Default: the administrator."`
	}
	type exportInput struct {
		InProject
		Manifest string `path:"manifest" doc:"The manifest's name."`
		Body     *api.ExportOptions
	}
	return []route{
		jsonRoute(get("list-clusters", "/clusters", "Gives a page of clusters as last observed; with no parameter, the live state of every one"),
			func(ctx context.Context, in *clustersInput) (api.ClusterList, error) { return in.list(ctx, s) }),
		jsonRoute(get("list-names", "/names", "Lists clusters and their nodes without observing them"),
			func(ctx context.Context, _ *InProject) (api.NameList, error) {
				names, err := s.Names(ctx)
				return api.NameList{Names: names}, err
			}),
		statusRoute(s),
		jsonRoute(get("why", "/clusters/{cluster}/why", "Says what a cluster waits for, and the way out"),
			func(ctx context.Context, in *OnCluster) (api.Why, error) { return s.Why(ctx, in.Cluster) }),
		jsonRoute(post("access", "/clusters/{cluster}/access", http.StatusOK, "Issues a client's certificate and settings"),
			func(ctx context.Context, in *accessInput) (api.Access, error) {
				if in.User != "" {
					note(ctx, "as "+in.User)
				}
				return s.Access(ctx, in.Cluster, in.User)
			}),
		logsRoute(s),
		shellRoute(s),
		jsonRoute(get("list-revisions", "/clusters/{cluster}/revisions", "Lists a cluster's revisions, newest first"),
			func(ctx context.Context, in *OnCluster) (api.RevisionList, error) {
				list, err := s.History(ctx, in.Cluster)
				return api.RevisionList{Revisions: orEmpty(list)}, err
			}),
		jsonRoute(post("export", "/manifests/{manifest}/export", http.StatusOK, "Gives a manifest of the live specs, and on request keys and inventory"),
			func(ctx context.Context, in *exportInput) (api.Export, error) {
				handover := in.Body != nil && in.Body.Handover
				if handover {
					note(ctx, "with keys and credentials")
				}
				return s.Export(ctx, in.Manifest, handover)
			}),
	}
}

func backupRoutes(s api.Service) []route {
	return []route{
		jsonRoute(post("create-backup", "/clusters/{cluster}/backups", http.StatusCreated, "Takes a backup"),
			func(ctx context.Context, in *OnCluster) (api.Backup, error) { return s.CreateBackup(ctx, in.Cluster) }),
		jsonRoute(get("list-backups", "/clusters/{cluster}/backups", "Lists the backups of a cluster, which need not exist any more"),
			func(ctx context.Context, in *OnCluster) (api.BackupList, error) {
				list, err := s.Backups(ctx, in.Cluster)
				return api.BackupList{Backups: orEmpty(list)}, err
			}),
		importRoute(s),
		downloadRoute(s),
		rawRoute(newEndpoint("delete-backup", http.MethodDelete, "/backups/{id}", http.StatusNoContent, "Removes a backup and its file"), nil,
			func(ctx context.Context, in *ByID) (*struct{}, error) { return nil, s.DeleteBackup(ctx, in.ID) }),
	}
}

func artifactRoutes(s api.Service) []route {
	return []route{
		jsonRoute(get("list-artifacts", "/artifacts", "Lists the software in the cache"),
			func(ctx context.Context, _ *InProject) (api.ArtifactList, error) {
				list, err := s.Artifacts(ctx)
				return api.ArtifactList{Artifacts: orEmpty(list)}, err
			}),
		jsonRoute(post("fetch-artifacts", "/artifacts", http.StatusOK, "Puts all that a manifest needs into the cache"),
			func(ctx context.Context, in *withBody[api.Manifest]) (api.ArtifactList, error) {
				list, err := s.FetchArtifacts(ctx, in.Body)
				return api.ArtifactList{Artifacts: orEmpty(list)}, err
			}),
	}
}
