package plan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// FollowType is that of an operation in which a consumer takes what its producer has changed.
const FollowType = "follow"

// linksFor returns, for each of the spec's links, the first candidate that answers it, or else a
// pending one.
func linksFor(spec api.Spec, candidates ...map[string]model.Link) map[string]model.Link {
	if len(spec.Links) == 0 {
		return nil
	}
	links := make(map[string]model.Link, len(spec.Links))
	for name, wanted := range spec.Links {
		links[name] = model.Link{Cluster: wanted.Cluster, User: wanted.User}
		for _, held := range candidates {
			if link := held[name]; link.Cluster == wanted.Cluster && link.User == wanted.User && !link.Pending() {
				links[name] = link
				break
			}
		}
	}
	return links
}

// linkChanges lists the links whose producers have something that the members do not have yet.
func (d *draft) linkChanges() (changes []api.Change) {
	if d.cluster.Converged == nil || d.target.Stopped || d.target.Delete {
		return nil
	}
	for _, name := range sortedKeys(d.target.Links) {
		was, now := d.cluster.Converged.Links[name], d.target.Links[name]
		if was.Cluster == now.Cluster && was.User == now.User && was.Serial != now.Serial && !now.Pending() {
			changes = append(changes, api.Change{
				Path: "links." + name + ".serial", From: strconv.Itoa(was.Serial), To: strconv.Itoa(now.Serial),
				Consequence: "takes the present endpoints and credentials of " + now.Cluster,
			})
		}
	}
	return changes
}

// Follow gives a consumer newer links. An unfinished operation takes them as it goes on. One is
// begun with the given ID only if the cluster runs and has no other change left over, and it is
// granted no risk.
func Follow(record model.Record, links map[string]model.Link, cause, operationID string, now time.Time) (model.Record, []api.Event) {
	cluster := &record.Cluster
	cluster.Target.Links = linksFor(cluster.Target.Spec, links, cluster.Target.Links)
	cluster.Target.Serial++
	if record.Operation != nil || !onlyLinksLeft(cluster) {
		return record, nil
	}
	strays := sortedKeys(cluster.State.Strays)
	record.Operation = &model.Operation{
		Operation: api.Operation{
			ID: operationID, Cluster: cluster.Name, Type: FollowType, Cause: cause, State: api.OperationPending,
			Revision: cluster.Target.Revision, Created: now,
		},
		Grant: model.Grant{Destroy: strays, MaxMachines: len(cluster.Target.Nodes) + len(strays)},
		Goal:  cluster.Target.Spec,
	}
	cluster.Lifecycle = workingLifecycle(cluster)
	return record, []api.Event{Event(record, api.EventAccepted, "began: "+cause, now)}
}

func onlyLinksLeft(cluster *model.Cluster) bool {
	if cluster.Converged == nil || cluster.Target.Stopped || cluster.Target.Delete {
		return false
	}
	reached := *cluster.Converged
	reached.Links = cluster.Target.Links
	return demands(&reached) == demands(&cluster.Target)
}

// AwaitsConsent reports whether only a person can move the operation on.
func AwaitsConsent(operation *model.Operation) bool {
	return operation.State == api.OperationPaused ||
		slices.ContainsFunc(operation.Waits, func(wait api.Wait) bool { return strings.HasPrefix(wait.For, forConsent) })
}
