package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/plan"
)

// A change is what a request means for one cluster, as it is worked out.
type change struct {
	// record has only a name if the cluster does not exist.
	record model.Record
	ask    plan.Ask
	// retry, if set, is the operation to take up, and there is no ask.
	retry *model.Operation

	// secrets are the values behind the refs in ask.File.
	secrets   [][]byte
	providers sealedProviders
	// storedLogins names the providers whose secrets came from the store, and not from the caller.
	storedLogins []string
	// pack is the package that ask.File names.
	pack *pack.Package
	// reserved and beside are the request's.
	reserved map[string]string
	beside   map[string]api.Outline
	facts    model.Facts
	proposal plan.Proposal
	// fault is why it has no plan.
	fault error
	// barred is why its caller may plan it, and not submit it.
	barred error
	// platforms are those of the target's machines.
	platforms []string
	// remote is set if some are not on this computer.
	remote bool
}

func (c *change) name() string { return c.record.Cluster.Name }
func (c *change) exists() bool { return c.record.Cluster.ID != "" }

func newRecord(name string) model.Record { return model.Record{Cluster: model.Cluster{Name: name}} }

// changesOf returns the clusters that a request touches, by name.
func (e *Engine) changesOf(ctx context.Context, request api.Request) (changes []*change, err error) {
	switch {
	case (request.Manifest != nil) == (len(request.Commands) > 0):
		return nil, api.Errorf(api.CodeInvalid, "a request needs either a manifest or commands")
	case request.Throttle < 0:
		return nil, api.Errorf(api.CodeInvalid, "a throttle is in bytes a second, and cannot be %d", request.Throttle)
	case request.Manifest != nil && len(request.Providers) > 0:
		return nil, api.Errorf(api.CodeInvalid, "providers go only with commands, since a manifest has its own")
	case request.Manifest != nil:
		changes, err = e.manifestChanges(ctx, *request.Manifest, request.Overwrite)
	default:
		if changes, err = e.commandChanges(ctx, request.Commands); err == nil {
			err = e.attachLogins(ctx, changes, request.Providers)
		}
	}
	for _, c := range changes {
		c.ask.Throttle, c.reserved, c.beside = request.Throttle, request.Reserved, request.Beside
	}
	slices.SortFunc(changes, func(a, b *change) int { return cmp.Compare(a.name(), b.name()) })
	return changes, err
}

func (e *Engine) checkManifest(file api.Manifest) error {
	problems := slices.DeleteFunc(manifest.Check(file, e.manifestOptions()), func(problem api.Problem) bool { return problem.Warning })
	if len(problems) > 0 {
		return &api.Error{Code: api.CodeInvalid, Message: "the manifest is not valid", Problems: problems}
	}
	return nil
}

func (e *Engine) manifestChanges(ctx context.Context, file api.Manifest, overwrite bool) ([]*change, error) {
	file, err := e.pinPackages(ctx, file)
	if err != nil {
		return nil, err
	}
	if err := e.checkManifest(file); err != nil {
		return nil, err
	}
	records, err := e.store.Records(ctx, slices.Collect(maps.Keys(file.Clusters)))
	if err != nil {
		return nil, err
	}
	owned, err := e.store.Owned(ctx, file.Name)
	if err != nil {
		return nil, err
	}
	var changes []*change
	for name, spec := range file.Clusters {
		record, ok := records[name]
		if !ok {
			record = newRecord(name)
		}
		ask := plan.Ask{File: &spec, Manifest: file.Name, Providers: file.Providers, Overwrite: overwrite}
		changes = append(changes, &change{record: record, ask: ask})
	}
	for _, record := range owned {
		if _, named := file.Clusters[record.Cluster.Name]; !named {
			changes = append(changes, &change{record: record, ask: plan.Ask{Manifest: file.Name, Providers: file.Providers}})
		}
	}
	return changes, nil
}

func (e *Engine) commandChanges(ctx context.Context, commands []api.Command) ([]*change, error) {
	names := map[string]bool{}
	for _, command := range commands {
		if names[command.Cluster] {
			return nil, api.Errorf(api.CodeInvalid, "there are two commands for %s; send them one after the other", command.Cluster)
		}
		names[command.Cluster] = true
	}
	records, err := e.store.Records(ctx, slices.Collect(maps.Keys(names)))
	if err != nil {
		return nil, err
	}
	var changes []*change
	for _, command := range commands {
		record, exists := records[command.Cluster]
		switch {
		case command.Manifest != "" && record.Cluster.Manifest != command.Manifest:
			continue
		case !exists && command.Verb != api.VerbRestore:
			return nil, e.noSuchCluster(ctx, command.Cluster)
		case !exists:
			record = newRecord(command.Cluster)
		}
		c := &change{record: record, ask: plan.Ask{Command: &command}}
		if command.Verb == api.VerbRollback {
			c.ask.History, err = e.store.Revisions(ctx, record.Cluster.ID)
		}
		if command.Verb == api.VerbEdit {
			err = e.attachPatch(ctx, c)
		}
		if command.Verb == api.VerbRestore {
			err = e.attachBackup(ctx, c)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// attachBackup completes the ask of a restore. A new cluster is made like the backup's own.
func (e *Engine) attachBackup(ctx context.Context, c *change) error {
	if kind := c.record.Cluster.Target.Spec.Kind; e.drivers[kind] != nil {
		if _, err := backups.Of(kind, e.drivers[kind]); err != nil {
			return err
		}
	}
	backup, err := e.shared.Shelf.Verify(ctx, c.ask.Command.Backup)
	if err != nil {
		return err
	}
	c.ask.Backup = &backup.Backup
	if c.exists() {
		if kind := c.record.Cluster.Target.Spec.Kind; kind != backup.Kind {
			return api.Errorf(api.CodeInvalid, "backup %s holds %s data, and %s is of kind %s", backup.ID, backup.Kind, c.name(), kind)
		}
		return nil
	}
	if backup.Spec == nil {
		return api.Errorf(api.CodeNotFound, "there is no cluster %q, and backup %s does not say what one should be like", c.name(), backup.ID).
			WithRemedy("Apply a manifest that makes the cluster, and restore into that.")
	}
	c.ask.File, c.ask.Manifest, c.ask.Providers = backup.Spec, backup.Manifest, backup.Providers
	return e.checkManifest(api.Manifest{
		APIVersion: api.Version, Name: cmp.Or(backup.Manifest, c.name()), Providers: declared(backup.Providers),
		Clusters: map[string]api.Spec{c.name(): *backup.Spec},
	})
}
