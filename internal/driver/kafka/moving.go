package kafka

import (
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// thinValue names the topics that have fewer replicas than their min.insync.replicas.
const thinValue = "thin"

func (l *layout) thinTopics() []string {
	var thin []string
	for id, partition := range l.each {
		if l.copiesOf(id, partition) < l.minInSync[id.topic] {
			thin = append(thin, id.topic)
		}
	}
	slices.Sort(thin)
	return slices.Compact(thin)
}

func movesReplicas(resource model.Resource) bool {
	return slices.Contains([]string{fillTask, rebalanceTask, copiesKind}, resource.Kind)
}

func brokerLeaves(view *model.View) bool {
	stays := staying(view)
	return slices.ContainsFunc(joinedBrokers(view), func(node model.Node) bool { return !stays[node.Name] })
}

// moved reports whether the pass under way may have set a throttle.
func moved(view *model.View) bool {
	for _, resource := range view.State.Resources {
		if resource.Kind == fillTask || resource.Kind == emptyKind || resource.Digest == "" && movesReplicas(resource) {
			return true
		}
	}
	// A drain leaves no task behind, but the marks name its broker until the pass ends.
	stays := staying(view)
	for mark := range view.State.Marks {
		if node, ok := strings.CutPrefix(mark, volumesMark); ok && !stays[node] {
			return true
		}
	}
	return false
}

// addMoveConsent asks before thin topics move. Kafka caps a partition's minimum at its number of
// replicas and counts one that is still being copied, so such a partition refuses acks=all meanwhile.
func (g *goal) addMoveConsent() {
	thin := strings.Fields(g.view.Facts.Values[thinValue])
	if len(thin) == 0 {
		return
	}
	if brokerLeaves(g.view) || slices.ContainsFunc(g.Resources, func(r model.Resource) bool { return movesReplicas(r) && due(g.view, r) }) {
		consent := task("moves", noteKind, model.Before, "allowed", "acks=all writes to "+list(thin)+" fail while their replicas move, since they have fewer than min.insync.replicas")
		consent.EnsureRisk = api.RiskOutage
		g.add(consent)
	}
}
