// Package addon keeps the user's add-ons applied, each a set of Kubernetes objects.
// What each set has made is listed in a ConfigMap, so that the list goes with the cluster's data.
package addon

import (
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The kinds of resource, each of which begins its IDs.
const (
	addonKind = "addon"
	// pruneKind deletes what an add-on has dropped that may hold data.
	pruneKind = "prune"
)

// Handles reports whether a resource is one of this package's.
func Handles(resource model.Resource) bool {
	return resource.Kind == addonKind || resource.Kind == pruneKind
}

// Check finds the add-ons that come with a Value that is not Kubernetes objects.
func Check(spec api.Spec) []api.Problem {
	if spec.Kubernetes == nil {
		return nil
	}
	var problems []api.Problem
	for _, name := range slices.Sorted(maps.Keys(spec.Kubernetes.Addons)) {
		if content := spec.Kubernetes.Addons[name]; content != nil {
			if _, err := Parse(content.Value); err != nil {
				problems = append(problems, api.Problem{Path: "kubernetes.addons." + name, Message: err.Error() + "; correct its file"})
			}
		}
	}
	return problems
}

// declared returns the Refs of the spec's add-ons, by resource ID.
func declared(view *model.View) map[string]string {
	refs := map[string]string{}
	if spec := view.Target.Spec.Kubernetes; spec != nil {
		for name, content := range spec.Addons {
			if content != nil {
				refs[addonKind+"/"+name] = content.Ref
			}
		}
	}
	return refs
}

func pruneID(id string) string { return pruneKind + "/" + id }

// Resources returns the spec's add-ons, which are applied after all else in the order of their
// names. Deleting one needs consent, and so does pruning an object that may hold data. That is
// asked for once the rest is applied, because a goal cannot read an add-on.
func Resources(view *model.View) []model.Resource {
	var resources []model.Resource
	refs := declared(view)
	ids := slices.Sorted(maps.Keys(refs))
	for i, id := range ids {
		resources = append(resources, model.Resource{
			ID: id, Kind: addonKind, Digest: model.Digest(refs[id]), Phase: model.After, DependsOn: slices.Clone(ids[:i]),
			Reason: "apply its objects", DeleteRisk: api.RiskDataLoss,
		})
	}
	for _, id := range ids {
		if dropped := view.Facts.Values[pruneID(id)]; dropped != "" && view.Facts.Values[id] == model.Digest(refs[id]) {
			resources = append(resources, model.Resource{
				ID: pruneID(id), Kind: pruneKind, Digest: model.Digest(dropped), Phase: model.After, DependsOn: ids,
				Reason: "delete " + dropped + ", which it no longer declares", Task: true, EnsureRisk: api.RiskDataLoss,
			})
		}
	}
	return resources
}
