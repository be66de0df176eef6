package api

import (
	"context"
	"io"
)

// Service is all that Drover does. The engine implements it, the server serves it over HTTP,
// and Client calls it. Its errors are *Error.
type Service interface {
	// Plan changes nothing.
	Plan(ctx context.Context, request Request) (Plan, error)
	// Submit plans again, checks consent, and starts or joins one operation for each cluster.
	Submit(ctx context.Context, submission Submission) (Accepted, error)

	// Operations lists those of a cluster, or of all if it is empty, newest first.
	Operations(ctx context.Context, cluster string) ([]Operation, error)
	Operation(ctx context.Context, id string) (Operation, error)
	Cancel(ctx context.Context, id string) (Operation, error)
	// Retry takes up a paused or interrupted operation, or starts a new one with the target of
	// a failed or canceled one, and returns the operation to follow.
	Retry(ctx context.Context, id string, allow []string) (Operation, error)
	Events(ctx context.Context, query EventQuery) ([]Event, error)

	Clusters(ctx context.Context) ([]Status, error)
	// Names lists the clusters with their nodes, without observing them.
	Names(ctx context.Context) (map[string][]string, error)
	Status(ctx context.Context, cluster string) (Status, error)
	Why(ctx context.Context, cluster string) (Why, error)
	// Access is a user's, or the administrator's if user is empty.
	Access(ctx context.Context, cluster, user string) (Access, error)
	Logs(ctx context.Context, query LogQuery) (io.ReadCloser, error)
	// History lists a cluster's revisions, newest first.
	History(ctx context.Context, cluster string) ([]Revision, error)
	Export(ctx context.Context, manifest string, handover bool) (Export, error)

	CreateBackup(ctx context.Context, cluster string) (Backup, error)
	// Backups lists those of a cluster, which need not exist any more, newest first.
	Backups(ctx context.Context, cluster string) ([]Backup, error)
	ImportBackup(ctx context.Context, cluster string, data io.Reader) (Backup, error)
	DeleteBackup(ctx context.Context, id string) error

	Artifacts(ctx context.Context) ([]Artifact, error)
	// FetchArtifacts puts all that a manifest needs into the cache.
	FetchArtifacts(ctx context.Context, manifest Manifest) ([]Artifact, error)
}
