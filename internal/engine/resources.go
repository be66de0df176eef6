package engine

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

var _ api.Resources = (*Engine)(nil)

// Cluster implements api.Resources. Its secrets have refs, by which a PUT keeps them.
func (e *Engine) Cluster(ctx context.Context, name string) (cluster api.Cluster, etag string, err error) {
	record, err := e.record(ctx, name)
	if err != nil {
		return cluster, "", err
	}
	target := &record.Cluster.Target
	return api.Cluster{Name: name, Manifest: record.Cluster.Manifest, Spec: target.Spec, Providers: declared(target.Providers)}, etagOf(record), nil
}

// CreateCluster implements api.Resources.
func (e *Engine) CreateCluster(ctx context.Context, cluster api.Cluster, options api.ChangeOptions) (api.Receipt, error) {
	return e.putCluster(ctx, subject{Cluster: cluster.Name, New: true}, cluster, options)
}

// PutCluster implements api.Resources.
func (e *Engine) PutCluster(ctx context.Context, cluster api.Cluster, options api.ChangeOptions) (api.Receipt, error) {
	return e.putCluster(ctx, subject{Cluster: cluster.Name}, cluster, options)
}

func (e *Engine) putCluster(ctx context.Context, on subject, cluster api.Cluster, options api.ChangeOptions) (api.Receipt, error) {
	receipt, err := order[api.Cluster]{
		Subject: on, Body: cluster, Options: options, verb: "put", hostKeys: cluster.HostKeys,
		changes: func() ([]*change, error) { return e.clusterChange(ctx, model.Clone(cluster)) },
	}.place(ctx, e)
	if err == nil {
		return receipt, nil
	}
	// The paths of its problems are those of a manifest with this one cluster.
	refusal := api.AsError(err)
	refusal.Message = strings.Replace(refusal.Message, "the manifest is", "the cluster is", 1)
	refusal.Problems = slices.DeleteFunc(slices.Clone(refusal.Problems), func(p api.Problem) bool { return p.Path == "clusters."+cluster.Name && hasProblemAt(err, "name") })
	for i, problem := range refusal.Problems {
		if rest, ours := strings.CutPrefix(problem.Path, "clusters."+cluster.Name); ours {
			refusal.Problems[i].Path = "spec" + rest
		}
	}
	return receipt, refusal
}

func hasProblemAt(err error, path string) bool {
	return slices.ContainsFunc(api.AsError(err).Problems, func(p api.Problem) bool { return p.Path == path })
}

// clusterChange is the apply of a manifest of one cluster, which keeps its owner and leaves the
// owner's other clusters alone.
func (e *Engine) clusterChange(ctx context.Context, cluster api.Cluster) ([]*change, error) {
	present, err := e.store.Record(ctx, cluster.Name)
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		return nil, err
	}
	if cluster.Manifest != "" && cluster.Manifest != present.Cluster.Manifest {
		return nil, &api.Error{Code: api.CodeInvalid, Message: "a cluster's owner cannot be chosen",
			Problems: []api.Problem{{Path: "manifest", Message: "leave it out, or put the whole manifest"}}}
	}
	file := api.Manifest{APIVersion: api.Version, Name: cluster.Name, Providers: cluster.Providers, Clusters: map[string]api.Spec{cluster.Name: cluster.Spec}}
	if cluster.Providers == nil {
		file.Providers = declared(present.Cluster.Target.Providers)
	}
	changes, err := e.putChanges(ctx, file, true, present)
	changes = slices.DeleteFunc(changes, func(c *change) bool { return c.name() != cluster.Name })
	for _, c := range changes {
		c.ask.Manifest = c.record.Cluster.Manifest
	}
	return changes, err
}

// putChanges is the apply of a manifest whose providers may be as they were read from present.
func (e *Engine) putChanges(ctx context.Context, file api.Manifest, overwrite bool, present ...model.Record) ([]*change, error) {
	opened, err := e.openKnownSecrets(ctx, file.Providers, present)
	if err != nil {
		return nil, err
	}
	changes, err := e.changesOf(ctx, api.Request{Manifest: &file, Overwrite: overwrite})
	for _, c := range changes {
		c.storedLogins = opened
	}
	return changes, err
}

// openKnownSecrets gives their values to the secrets of providers that come back as they were read,
// and names those. A changed provider could send them elsewhere, so it must bring its own.
func (e *Engine) openKnownSecrets(ctx context.Context, providers map[string]api.Provider, present []model.Record) (opened []string, err error) {
	for name, given := range providers {
		text, _ := json.Marshal(given) // It is plain data.
		if len(given.Secrets()) == 0 || !slices.ContainsFunc(present, func(record model.Record) bool {
			stored, _ := json.Marshal(record.Cluster.Target.Providers[name])
			return string(stored) == string(text)
		}) {
			continue
		}
		providers[name], opened = model.Clone(given), append(opened, name)
		for _, secret := range providers[name].Secrets() {
			if secret.Value, err = e.store.Secret(ctx, secret.Ref); err != nil {
				return nil, err
			}
			secret.Ref = ""
		}
	}
	return opened, nil
}

// PatchCluster implements api.Resources.
func (e *Engine) PatchCluster(ctx context.Context, name string, patch json.RawMessage, options api.ChangeOptions) (api.Receipt, error) {
	return e.commandCluster(ctx, api.Command{Verb: api.VerbEdit, Cluster: name, Patch: string(patch)}, options)
}

// DeleteCluster implements api.Resources.
func (e *Engine) DeleteCluster(ctx context.Context, name string, options api.ChangeOptions) (api.Receipt, error) {
	return e.commandCluster(ctx, api.Command{Verb: api.VerbDestroy, Cluster: name, Keep: options.Keep}, options)
}

func (e *Engine) commandCluster(ctx context.Context, command api.Command, options api.ChangeOptions) (api.Receipt, error) {
	return order[api.Command]{
		Subject: subject{Cluster: command.Cluster}, Body: command, Options: options, verb: "command",
		changes: func() ([]*change, error) { return e.changesOf(ctx, api.Request{Commands: []api.Command{command}}) },
	}.place(ctx, e)
}

// owned returns a manifest's clusters, or an error that suggests another name.
func (e *Engine) owned(ctx context.Context, manifest string) ([]model.Record, error) {
	records, err := e.store.Owned(ctx, manifest)
	if err == nil && (len(records) == 0 || manifest == "") {
		return nil, e.noSuchManifest(ctx, manifest)
	}
	return records, err
}

// Manifest implements api.Resources. Its secrets have refs, by which a PUT keeps them.
func (e *Engine) Manifest(ctx context.Context, name string) (manifest api.Manifest, etag string, err error) {
	records, err := e.owned(ctx, name)
	if err != nil {
		return manifest, "", err
	}
	manifest = api.Manifest{APIVersion: api.Version, Name: name, Providers: map[string]api.Provider{}, Clusters: map[string]api.Spec{}}
	for _, record := range records {
		if target := &record.Cluster.Target; !target.Delete && target.KeepUntil.IsZero() {
			manifest.Clusters[record.Cluster.Name] = target.Spec
			maps.Copy(manifest.Providers, declared(target.Providers))
		}
	}
	return manifest, etagOf(records...), nil
}

// PutManifest implements api.Resources.
func (e *Engine) PutManifest(ctx context.Context, manifest api.Manifest, options api.ChangeOptions) (api.Receipt, error) {
	return order[api.Manifest]{
		Subject: subject{Manifest: manifest.Name}, Body: manifest, Options: options, verb: "put",
		changes: func() ([]*change, error) {
			present, err := e.store.Owned(ctx, manifest.Name)
			if err != nil {
				return nil, err
			}
			return e.putChanges(ctx, model.Clone(manifest), options.Overwrite, present...)
		},
	}.place(ctx, e)
}

// DeleteManifest implements api.Resources.
func (e *Engine) DeleteManifest(ctx context.Context, name string, options api.ChangeOptions) (api.Receipt, error) {
	return order[struct{}]{
		Subject: subject{Manifest: name}, Options: options, verb: "delete",
		changes: func() ([]*change, error) {
			records, err := e.owned(ctx, name)
			if err != nil {
				return nil, err
			}
			commands := make([]api.Command, len(records))
			for i, record := range records {
				commands[i] = api.Command{Verb: api.VerbDestroy, Cluster: record.Cluster.Name, Manifest: name, Keep: options.Keep}
			}
			return e.changesOf(ctx, api.Request{Commands: commands})
		},
	}.place(ctx, e)
}

// OpenBackup implements api.BackupReader.
func (e *Engine) OpenBackup(ctx context.Context, id string) (io.ReadCloser, error) {
	backup, err := e.shared.Shelf.Verify(ctx, id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(backup.Path)
	if err != nil {
		return nil, api.Errorf(api.CodeFailed, "backup %s cannot be read: %v", id, err)
	}
	return file, nil
}
