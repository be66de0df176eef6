package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// lookInterval spaces out the observations of one who watches, since each reads every partition.
const lookInterval = 250 * time.Millisecond

// A survey is one look at the cluster. What could not be seen is nil.
type survey struct {
	view *model.View
	// nodes are those that exist, by id.
	nodes  map[int32]model.Node
	probes []*probe
	quorum *quorum
	// witness is the broker that has followed the metadata log furthest. The rest is its word.
	witness  *probe
	fenced   map[int32]bool
	layout   *layout
	holdings map[int32]holding
	// trouble says why there is a witness and no layout.
	trouble error
}

// Observe asks every running member about itself, and one broker about all partitions.
func (s *session) Observe(ctx context.Context, view *model.View) error {
	if err := s.pace(ctx); err != nil {
		return err
	}
	facts := &view.Facts
	if facts.Values == nil {
		facts.Values = map[string]string{}
	}
	for id, member := range facts.Members {
		member.Process.Log = tellingLines(member.Process.Log)
		facts.Members[id] = member
	}
	v, err := s.survey(ctx, view)
	if err != nil {
		return err
	}
	v.record()
	doubtEmptiedVolumes(view)
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	if s.observeTrials(ctx, v); v.layout == nil {
		return nil
	}
	v.observeVolumes(ctx)
	client, err := s.client(ctx, view)
	if err != nil {
		return nil // No broker serves, and the members' facts say so.
	}
	s.catalog(view, client).Observe(ctx, view, v.layout.metadata)
	if stray, err := client.mover.Stray(ctx, wantOf(view)); stray || err != nil && moved(view) {
		noteLeftovers(facts, throttlesTask)
	}
	return nil
}

// pace lets a plan and its submission look at once, and no more often than lookInterval after that.
func (s *session) pace(ctx context.Context) error {
	s.mu.Lock()
	s.looks++
	var rest time.Duration
	if s.looks > 2 {
		rest = max(lookInterval-time.Since(s.looked), 0)
	}
	s.looked = time.Now().Add(rest)
	s.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(rest):
		return nil
	}
}

func (s *session) survey(ctx context.Context, view *model.View) (*survey, error) {
	probes, err := s.probeAll(ctx, view, func(model.Node) bool { return true })
	if err != nil {
		return nil, err
	}
	v := &survey{view: view, probes: probes, nodes: map[int32]model.Node{}}
	addresses := map[string]bool{}
	for _, node := range existingNodes(view) {
		v.nodes[idOf(node)] = node
		for _, port := range []int{controllerPort, replicationPort} {
			addresses[driver.HostPort(driver.AddressOf(view, node.Name), port)] = true
		}
	}
	s.keepLinks(addresses)
	if v.quorum = v.findQuorum(ctx); v.quorum == nil {
		return v, nil
	}
	if v.chooseWitness(); v.witness != nil {
		if v.layout, v.trouble = readLayout(ctx, v.witness.broker.link); v.layout != nil {
			v.holdings = v.layout.holdings()
		}
	}
	return v, nil
}

func (v *survey) findQuorum(ctx context.Context) *quorum {
	if leader := active(v.probes); leader != nil {
		return leader.quorum
	}
	// The active controller may serve the brokers, on a machine that is out of Drover's reach.
	for _, p := range v.probes {
		if !p.broker.ok() {
			continue
		}
		for _, node := range v.nodes {
			if isController(node) && !v.view.Facts.Machines[node.Name].Reachable {
				ctx, cancel := context.WithTimeout(ctx, probeLimit)
				defer cancel()
				return readQuorum(ctx, p.broker.link)
			}
		}
	}
	return nil
}

func (v *survey) chooseWitness() {
	for _, p := range v.probes {
		id := idOf(p.node)
		if p.broker.ok() && v.quorum.holds() && v.quorum.caughtUp(id) && (v.witness == nil || v.quorum.lag(id) < v.quorum.lag(idOf(v.witness.node))) {
			v.witness = p
		}
	}
	if v.witness != nil {
		v.fenced = fencing(v.witness.broker.cluster)
	}
}

// fencing says of each registered broker whether it is fenced.
func fencing(cluster *kmsg.DescribeClusterResponse) map[int32]bool {
	fenced := make(map[int32]bool, len(cluster.Brokers))
	for _, broker := range cluster.Brokers {
		fenced[broker.NodeID] = broker.IsFenced
	}
	return fenced
}

// member names a broker or controller in a guard or group, even one that belongs to no node.
func (v *survey) member(id int32) model.MemberID {
	if node, ours := v.nodes[id]; ours {
		return memberOf(node.Name)
	}
	return model.MemberID(strconv.Itoa(int(id)))
}

// record writes what was seen into the view's facts.
func (v *survey) record() {
	facts := &v.view.Facts
	facts.Values[brokersValue] = strconv.Itoa(countRole(v.view.Target.Spec.Pools, Broker))
	var answering []string
	level := 0
	for _, p := range v.probes {
		member := facts.Members[memberOf(p.node.Name)]
		member.Health, member.Detail, member.Progress = v.judge(p)
		if said := p.either(); said.ok() {
			member.Version = runningVersion(member.Process.BundleVersion, said.supported(metadataFeature))
			level = max(level, said.finalized(metadataFeature))
		}
		if p.broker.ok() && v.unfenced(p) {
			answering = append(answering, p.node.Name)
		}
		facts.Members[memberOf(p.node.Name)] = member
	}
	facts.Values[answeringValue] = strings.Join(answering, " ")
	if level > 0 {
		facts.Values[levelValue] = strconv.Itoa(level)
	}
	if v.quorum != nil && v.quorum.holds() {
		group := v.group(slices.Sorted(maps.Keys(v.quorum.voters)), Controller)
		group.Leader = v.member(v.quorum.leader)
		facts.Groups[Controller] = group
	}
	if leader := active(v.probes); leader != nil && level >= unregisterLevel && len(formerControllers(v.view, leader)) > 0 {
		noteLeftovers(facts, controllersTask)
	}
	if v.trouble != nil {
		facts.Warnings = append(facts.Warnings, "the partitions could not be read, so no broker is stopped: "+v.trouble.Error())
	}
	if v.layout != nil {
		v.recordLayout()
	}
}

func (v *survey) recordLayout() {
	facts := &v.view.Facts
	facts.Groups[Broker] = v.group(slices.Sorted(maps.Keys(v.fenced)), Broker)
	facts.Guards = v.layout.guards(v.member)
	brokers := 0
	for id, node := range v.nodes {
		if isBroker(node) {
			brokers++
			member := facts.Members[memberOf(node.Name)]
			member.Empty = v.holdings[id].replicas == 0
			facts.Members[memberOf(node.Name)] = member
		}
	}
	copies, declared := v.layout.copies(), declaredCopies(v.view.Target.Spec)
	noteCopies(facts, copies)
	facts.Values[thinValue] = strings.Join(v.layout.thinTopics(), " ")
	for _, topic := range slices.Sorted(maps.Keys(internalTopics())) {
		if have := copies[topic]; have > 0 && have < min(brokers, mostCopies) && declared[topic] == 0 {
			facts.Warnings = append(facts.Warnings, fmt.Sprintf("topic %s has fewer replicas (%d) than the brokers allow; to give it more, set %s in config",
				topic, have, internalTopics()[topic]))
		}
		facts.Resources[copiesTask(topic)] = strconv.Itoa(copies[topic])
	}
	for id, partition := range v.layout.each {
		if _, internal := internalTopics()[id.topic]; internal && len(partition.Replicas) != copies[id.topic] {
			facts.Resources[copiesTask(id.topic)] = "changing"
		}
	}
}

// group seats the given ids. A controller that only follows the log has no seat: it holds none
// that would have to be cleared.
func (v *survey) group(ids []int32, role string) model.Group {
	group := model.Group{Seats: map[model.MemberID]model.Seat{}}
	for _, id := range ids {
		if _, ours := v.nodes[id]; ours {
			group.Seats[v.member(id)] = model.Seated
			continue
		}
		group.Strangers = append(group.Strangers, model.Stranger{ID: string(v.member(id)), Seat: model.Seated})
		v.view.Facts.Warnings = append(v.view.Facts.Warnings, fmt.Sprintf("%s %d belongs to no node", role, id))
	}
	return group
}
