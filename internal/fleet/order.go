package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// An order is a stored one, ready to be carried out.
type order struct {
	store.RolloutOrder
	project   string
	selection course.Selection
	// patch is empty for a task, and text is the same as JSON. Their secrets have their values.
	patch manifest.Patch
	text  string
}

// accept checks a spec, and that the caller may ask for it.
func (s *Service) accept(ctx context.Context, spec api.RolloutSpec) (*order, error) {
	spec = model.Clone(spec)
	patch, err := manifest.CheckRollout(spec, s.engine.ManifestOptions())
	if err != nil {
		return nil, err
	}
	project := caller.Project(ctx)
	if course.Wide(spec.Select, project) && !adminOfAll(ctx) {
		return nil, api.Errorf(api.CodeForbidden, "only an admin of all projects may select clusters outside %s", project).
			WithRemedy("Leave project out of the selection.")
	}
	secrets := manifest.RolloutSecrets(spec, patch)
	for _, path := range slices.Sorted(maps.Keys(secrets)) {
		if secrets[path].Ref = ""; len(secrets[path].Value) == 0 {
			return nil, invalid(path, "has no value; its file or variable is empty, or the caller did not read it")
		}
	}
	o := &order{
		RolloutOrder: store.RolloutOrder{Spec: spec, Caller: caller.Of(ctx)},
		project:      project, selection: course.Select(spec.Select, project), patch: patch, text: patch.String(),
	}
	return o, s.checkAddresses(ctx, spec)
}

func adminOfAll(ctx context.Context) bool {
	who := caller.Of(ctx)
	return caller.Identity(ctx).Role == api.RoleAdmin && who.Can(api.RoleAdmin) && !who.Confined
}

func invalid(path, message string) *api.Error {
	return &api.Error{Code: api.CodeInvalid, Message: "the rollout was not started", Problems: []api.Problem{{Path: path, Message: message}}}
}

// checkAddresses makes sure that the caller may have the server call the webhooks and the gates.
func (s *Service) checkAddresses(ctx context.Context, spec api.RolloutSpec) error {
	addresses := addressesOf(spec)
	may, err := privilege.Of(ctx, s.store.Reader)
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(addresses)) {
		if err := may.URL(*addresses[path]); err != nil {
			refusal := api.AsError(err)
			refusal.Problems = []api.Problem{{Path: path, Message: refusal.Message}}
			refusal.Message = "the rollout was not started"
			return refusal
		}
	}
	return nil
}

// sealed returns the order as it is stored, and its secrets by path, with only their refs. The
// values are stored as well, so the transaction must go on to hold them.
func (o *order) sealed(ctx context.Context, tx *store.Tx) (store.RolloutOrder, map[string]*api.Secret, error) {
	stored := o.RolloutOrder
	stored.Spec = model.Clone(o.Spec)
	patch, err := manifest.ParsePatch(o.text)
	if err != nil {
		return stored, nil, err
	}
	secrets := manifest.RolloutSecrets(stored.Spec, patch)
	for _, secret := range secrets {
		if len(secret.Value) == 0 {
			continue // A rollback's are those of the rollout that it undoes.
		}
		if secret.Ref, err = tx.PutSecret(ctx, secret.Value); err != nil {
			return stored, nil, err
		}
		secret.Value = nil
	}
	if stored.Spec.Change.Task() == "" {
		stored.Spec.Change = patch.Amendment()
	}
	err = sealAddresses(ctx, tx, &stored)
	for path, ref := range stored.Addresses {
		secrets[path] = &api.Secret{Ref: ref}
	}
	return stored, secrets, err
}

// order reads a rollout's.
func (s *Service) order(ctx context.Context, rollout model.Rollout) (*order, error) {
	stored, err := s.store.RolloutOrder(ctx, rollout.ID)
	if err != nil {
		return nil, err
	}
	o := &order{RolloutOrder: stored, project: rollout.Project, selection: course.Select(stored.Spec.Select, rollout.Project), text: "{}"}
	if stored.Spec.Change.Task() == "" {
		o.patch, err = s.opened(ctx, textOf(stored.Spec.Change))
		o.text = o.patch.String()
	}
	return o, err
}

// opened reads a patch whose secrets have only refs, and gives them their values.
func (s *Service) opened(ctx context.Context, text string) (manifest.Patch, error) {
	patch, err := manifest.ParsePatch(text)
	for _, secret := range patch.Secrets() {
		if err == nil {
			secret.Value, err = s.store.Secret(ctx, secret.Ref)
			secret.Ref = ""
		}
	}
	return patch, err
}

// summary says in a few words what the order does.
func (o *order) summary() string { return cmp.Or(string(o.Spec.Change.Task()), o.patch.Summary()) }

// acting returns the context in which the order works on a cluster of a project.
func (o *order) acting(ctx context.Context, project string) context.Context {
	return caller.As(caller.In(ctx, project), o.Caller)
}

// command returns what the order asks of a cluster. It is no use for a backup.
func (o *order) command(cluster string) api.Command {
	switch task := o.Spec.Change.Task(); task {
	case api.TaskRestart, api.TaskReboot:
		return api.Command{Verb: api.VerbRestart, Cluster: cluster, Reboot: task == api.TaskReboot}
	case api.TaskRotateCertificates:
		return api.Command{Verb: api.VerbRotateCertificates, Cluster: cluster}
	case api.TaskFinalize:
		return api.Command{Verb: api.VerbFinalize, Cluster: cluster}
	default:
		return api.Command{Verb: api.VerbEdit, Cluster: cluster, Patch: o.text}
	}
}

// missing returns the risks of a plan that the order does not allow. The command finalize is its
// own consent, but a rollout consents to nothing that it does not list.
func (o *order) missing(plan api.ClusterPlan) []api.Risk {
	if o.Spec.Change.Task() == api.TaskFinalize && len(plan.Steps) > 0 && !slices.Contains(plan.Risks, api.RiskIrreversible) {
		plan.Risks = append(slices.Clip(plan.Risks), api.RiskIrreversible)
	}
	return plan.Missing(o.Spec.Allow)
}

// targets lists the selected clusters by project and name. Those that are likely to need nothing
// come last, so that the first wave tries the change on something.
func (s *Service) targets(ctx context.Context, o *order) ([]model.RolloutTarget, error) {
	const page = 200
	projects := []api.Project{{Name: o.project}}
	if course.Wide(o.Spec.Select, o.project) {
		var err error
		if projects, err = s.store.Projects(ctx); err != nil {
			return nil, err
		}
	}
	var first, last []model.RolloutTarget
	for _, project := range projects {
		for after, more := "", o.selection.Reaches(project.Name); more; {
			clusters, err := s.store.ClustersAfter(caller.In(ctx, project.Name), after, page)
			if err != nil {
				return nil, err
			}
			for _, cluster := range clusters {
				target := model.RolloutTarget{ClusterID: cluster.ID}
				target.Cluster, target.Project, target.State, after = cluster.Name, cluster.Project, api.RolloutPending, cluster.Name
				switch {
				case !o.selection.Matches(&cluster):
				case cluster.Target.Stopped || o.fitsAlready(cluster.Target.Spec):
					last = append(last, target)
				default:
					first = append(first, target)
				}
			}
			more = len(clusters) == page
		}
	}
	return append(first, last...), nil
}

func (o *order) fitsAlready(spec api.Spec) bool {
	if o.Spec.Change.Task() != "" {
		return false
	}
	patched, err := o.patch.Apply(spec)
	return err == nil && model.Digest(patched) == model.Digest(spec)
}

func textOf(change api.Amendment) string {
	text, _ := json.Marshal(change) // It was read from JSON.
	return string(text)
}
