package server

import (
	"context"
	"io"
	"strings"

	"github.com/drover/drover/api"
)

// A recorder is a service that notes the last call and answers as it was told to.
type recorder struct {
	answer any
	err    error
	during func(context.Context)

	method    string
	arguments []any
}

// An upload stands for a reader with this content.
type upload string

func record[T any](ctx context.Context, r *recorder, method string, arguments ...any) (T, error) {
	r.method, r.arguments = method, arguments
	if r.during != nil {
		r.during(ctx)
	}
	answer, _ := r.answer.(T)
	return answer, r.err
}

func (r *recorder) Plan(ctx context.Context, request api.Request) (api.Plan, error) {
	return record[api.Plan](ctx, r, "Plan", request)
}

func (r *recorder) Submit(ctx context.Context, submission api.Submission) (api.Accepted, error) {
	return record[api.Accepted](ctx, r, "Submit", submission)
}

func (r *recorder) Operations(ctx context.Context, cluster string) ([]api.Operation, error) {
	return record[[]api.Operation](ctx, r, "Operations", cluster)
}

func (r *recorder) Operation(ctx context.Context, id string) (api.Operation, error) {
	return record[api.Operation](ctx, r, "Operation", id)
}

func (r *recorder) Cancel(ctx context.Context, id string) (api.Operation, error) {
	return record[api.Operation](ctx, r, "Cancel", id)
}

func (r *recorder) Retry(ctx context.Context, id string, allow []string) (api.Operation, error) {
	return record[api.Operation](ctx, r, "Retry", id, allow)
}

func (r *recorder) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	return record[[]api.Event](ctx, r, "Events", query)
}

func (r *recorder) Clusters(ctx context.Context) ([]api.Status, error) {
	return record[[]api.Status](ctx, r, "Clusters")
}

func (r *recorder) Names(ctx context.Context) (map[string][]string, error) {
	return record[map[string][]string](ctx, r, "Names")
}

func (r *recorder) Status(ctx context.Context, cluster string) (api.Status, error) {
	return record[api.Status](ctx, r, "Status", cluster)
}

func (r *recorder) Why(ctx context.Context, cluster string) (api.Why, error) {
	return record[api.Why](ctx, r, "Why", cluster)
}

func (r *recorder) Access(ctx context.Context, cluster, user string) (api.Access, error) {
	return record[api.Access](ctx, r, "Access", cluster, user)
}

func (r *recorder) Logs(ctx context.Context, query api.LogQuery) (io.ReadCloser, error) {
	log, err := record[io.ReadCloser](ctx, r, "Logs", query)
	if text, ok := r.answer.(string); ok {
		log = io.NopCloser(strings.NewReader(text))
	}
	return log, err
}

func (r *recorder) History(ctx context.Context, cluster string) ([]api.Revision, error) {
	return record[[]api.Revision](ctx, r, "History", cluster)
}

func (r *recorder) Export(ctx context.Context, manifest string, handover bool) (api.Export, error) {
	return record[api.Export](ctx, r, "Export", manifest, handover)
}

func (r *recorder) CreateBackup(ctx context.Context, cluster string) (api.Backup, error) {
	return record[api.Backup](ctx, r, "CreateBackup", cluster)
}

func (r *recorder) Backups(ctx context.Context, cluster string) ([]api.Backup, error) {
	return record[[]api.Backup](ctx, r, "Backups", cluster)
}

func (r *recorder) ImportBackup(ctx context.Context, cluster string, data io.Reader) (api.Backup, error) {
	content, err := io.ReadAll(data)
	if err != nil {
		return api.Backup{}, err
	}
	return record[api.Backup](ctx, r, "ImportBackup", cluster, upload(content))
}

func (r *recorder) DeleteBackup(ctx context.Context, id string) error {
	_, err := record[struct{}](ctx, r, "DeleteBackup", id)
	return err
}

func (r *recorder) Artifacts(ctx context.Context) ([]api.Artifact, error) {
	return record[[]api.Artifact](ctx, r, "Artifacts")
}

func (r *recorder) FetchArtifacts(ctx context.Context, manifest api.Manifest) ([]api.Artifact, error) {
	return record[[]api.Artifact](ctx, r, "FetchArtifacts", manifest)
}
