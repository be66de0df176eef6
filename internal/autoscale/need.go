package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/store"
)

// A need is one change that an alert or the load asks for.
type need struct {
	// key is the same for as long as the need lasts. An alert's is the one that it is stored under.
	key    string
	action api.ScalingAction
	pool   string
	// fromAlert is unset for one that the load asks for.
	fromAlert bool
	// nodes is how many to add. Node, if set, is the one to remove.
	nodes int
	node  string
	// last is set if that node is the cluster's last for work, and has none.
	last bool
	// callsOff is set if it takes back the node that an unfinished operation is removing.
	callsOff bool
	// volume grows to size.
	volume string
	size   api.Size
	reason string
	// obstacle is set if it is plain that it cannot be met.
	obstacle string
}

const (
	noNodeHelps = "no new node would help"
	causePrefix = "autoscale: "
)

// isOwn tells the autoscaler's operations by their cause, since whoever joins one gives it theirs.
func isOwn(cause string) bool { return strings.HasPrefix(cause, causePrefix) }

func podsKey(pool string) string { return "pods " + pool }

// needs puts growing before shrinking.
func (l *look) needs(load driver.Load) (needs []need) {
	for _, key := range pendingAlerts(l.scaling.Alerts, l.now) {
		if alert := l.scaling.Alerts[key]; l.pools()[alert.Pool].Autoscale != nil {
			needs = append(needs, l.alertNeed(key, alert))
		}
	}
	for _, short := range load.Shortages {
		n := need{key: podsKey(short.Pool), action: api.AddNode, pool: short.Pool, nodes: short.Nodes, reason: short.Reason}
		switch l.underWay(short.Pool) {
		case api.AddNode:
			continue // Their nodes may be on the way.
		case api.RemoveNode:
			// A drain may itself be waiting for these pods, so they cannot wait for it.
			n.nodes, n.callsOff = min(n.nodes, 1), l.record.Operation.State != api.OperationPaused
		default:
		}
		needs = append(needs, n)
	}
	if load.Unhelped != "" {
		needs = append(needs, need{key: "pods", action: api.AddNode, reason: load.Unhelped, obstacle: noNodeHelps})
	}
	needs = append(needs, l.idleNeeds(load.Idle)...)
	for i := range needs {
		if needs[i].obstacle == "" {
			needs[i].obstacle = l.outOfBounds(needs[i])
		}
	}
	order := []api.ScalingAction{api.GrowVolume, api.AddNode, api.RemoveNode}
	slices.SortStableFunc(needs, func(a, b need) int { return cmp.Compare(slices.Index(order, a.action), slices.Index(order, b.action)) })
	return needs
}

// underWay returns what the autoscaler's own unfinished operation does to a pool, or nothing.
func (l *look) underWay(pool string) api.ScalingAction {
	last, operation := l.scaling.Last[pool], l.record.Operation
	if operation == nil || operation.ID != last.Operation || !isOwn(operation.Cause) {
		return ""
	}
	return last.Action
}

func (l *look) alertNeed(key string, alert store.HeardAlert) need {
	n := need{key: key, action: alert.Action, pool: alert.Pool, fromAlert: true, nodes: 1, volume: alert.Volume, reason: "alert " + alert.Name + " is firing"}
	if alert.Action != api.GrowVolume {
		return n
	}
	pool := l.pools()[alert.Pool]
	size, sizeErr := pool.Volumes[alert.Volume].Size.GiB()
	most, mostErr := pool.Autoscale.VolumeMax.GiB()
	switch {
	case sizeErr != nil || mostErr != nil:
		n.obstacle = "the volume no longer has a size and a volumeMax"
	case size >= most:
		n.obstacle = "it is at its volumeMax of " + string(pool.Autoscale.VolumeMax)
	default:
		n.size = api.SizeOf(min(size+cmp.Or(alert.By, (size+3)/4), most))
	}
	return n
}

// idleNeeds notes since when each node has been idle, and returns those for which that is long enough.
func (l *look) idleNeeds(idle []driver.IdleNode) (needs []need) {
	since := map[string]time.Time{}
	for _, found := range idle {
		since[found.Node] = cmp.Or(l.watch.idleSince[found.Node], l.now)
		pool := l.pools()[found.Pool]
		if pool.Autoscale == nil || l.now.Sub(since[found.Node]) < idleForOf(pool) || found.Keeps == "" && l.underWay(found.Pool) != "" {
			continue
		}
		needs = append(needs, need{
			key: "idle " + found.Node, action: api.RemoveNode, pool: found.Pool, node: found.Node, last: found.Last, obstacle: found.Keeps,
			reason: fmt.Sprintf("it has been idle for %s", cmp.Or(pool.Autoscale.IdleFor, "5m")),
		})
		if found.Keeps == "" {
			needs[len(needs)-1].reason += " (" + found.Use + ")"
		}
	}
	l.watch.idleSince = since
	return needs
}

func (l *look) outOfBounds(n need) string {
	pool := l.pools()[n.pool]
	switch {
	case n.action == api.AddNode && (n.nodes == 0 || pool.Count+n.nodes > pool.Autoscale.Max):
		return fmt.Sprintf("the pool may not pass its max of %d", pool.Autoscale.Max)
	case n.action != api.RemoveNode:
		return ""
	case pool.Count <= pool.Autoscale.Min:
		return fmt.Sprintf("the pool is at its min of %d", pool.Autoscale.Min)
	}
	for _, key := range sortedKeys(l.scaling.Alerts) {
		if alert := l.scaling.Alerts[key]; alert.Pool == n.pool && alert.Action == api.AddNode && firedWithin(alert, believed, l.now) {
			return "alert " + alert.Name + ", which asks for more nodes, is still firing"
		}
	}
	return ""
}

// deed says what meeting the need does.
func (n need) deed() string {
	switch {
	case n.action == api.GrowVolume && n.size != "":
		return fmt.Sprintf("growing volume %s of %s to %s", n.volume, n.pool, n.size)
	case n.action == api.GrowVolume:
		return fmt.Sprintf("growing volume %s of %s", n.volume, n.pool)
	case n.callsOff:
		return "calling off the removal of a node from " + n.pool
	case n.node != "":
		return "removing " + n.node
	case n.action == api.RemoveNode:
		return "removing a node from " + n.pool
	case n.nodes > 1:
		return fmt.Sprintf("adding %d nodes to %s", n.nodes, n.pool)
	}
	return "adding a node to " + n.pool
}

func (n need) refusal(obstacle string) string {
	if obstacle == noNodeHelps {
		return "not adding a node: " + n.reason
	}
	return fmt.Sprintf("not %s, though %s: %s", n.deed(), n.reason, obstacle)
}

// command returns the one that a person would give.
func (n need) command(cluster string, pool api.Pool) api.Command {
	command := api.Command{Verb: api.VerbScale, Cluster: cluster, Pool: n.pool}
	switch n.action {
	case api.AddNode:
		command.Count = pool.Count + n.nodes
	case api.RemoveNode:
		command.Count, command.Node = pool.Count-1, n.node
	case api.GrowVolume:
		patch := fmt.Sprintf(`{"pools": {%q: {"volumes": {%q: {"size": %q}}}}}`, n.pool, n.volume, n.size)
		command = api.Command{Verb: api.VerbEdit, Cluster: cluster, Patch: patch}
	}
	return command
}
