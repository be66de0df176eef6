package kafka

import (
	"context"
	"crypto/tls"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const metadataTopic = "__cluster_metadata"

// The kinds of node that DescribeCluster lists.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// A probe is what one running member said of itself. A role that it lacks has a zero answer.
type probe struct {
	node               model.Node
	controller, broker answer
	// quorum is set if it is the active controller.
	quorum *quorum
}

// An answer is from one listener.
type answer struct {
	link     *link
	versions *kmsg.ApiVersionsResponse
	cluster  *kmsg.DescribeClusterResponse
	err      error
}

func (a answer) ok() bool { return a.cluster != nil }

func (a answer) refused() bool {
	return a.err != nil && strings.Contains(a.err.Error(), "connection refused")
}

// supported returns the highest level of a feature that the node can use.
func (a answer) supported(feature string) int {
	for _, f := range a.versions.SupportedFeatures {
		if f.Name == feature {
			return int(f.MaxVersion)
		}
	}
	return 0
}

// finalized returns the level of a feature that the node has seen the cluster to use.
func (a answer) finalized(feature string) int {
	for _, f := range a.versions.FinalizedFeatures {
		if f.Name == feature {
			return int(f.MaxVersionLevel)
		}
	}
	return 0
}

// either returns an answer that the member gave, if there is one.
func (p *probe) either() answer {
	if p.controller.ok() {
		return p.controller
	}
	return p.broker
}

// probeAll asks the running members that pass the test, all at once.
func (s *session) probeAll(ctx context.Context, view *model.View, test func(model.Node) bool) ([]*probe, error) {
	var probes []*probe
	for _, node := range only(existingNodes(view), test) {
		if view.Facts.Members[memberOf(node.Name)].Process.State == model.ProcessRunning {
			probes = append(probes, &probe{node: node})
		}
	}
	if len(probes) == 0 {
		return nil, nil
	}
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var all together.Group
	for _, p := range probes {
		if isBroker(p.node) {
			all.Go(func() { p.broker = s.ask(ctx, view, config, p.node, replicationPort, brokerEndpoints) })
		}
		if isController(p.node) {
			all.Go(func() {
				if p.controller = s.ask(ctx, view, config, p.node, controllerPort, controllerEndpoints); p.controller.ok() {
					p.quorum = readQuorum(ctx, p.controller.link)
				}
			})
		}
	}
	all.Wait()
	return probes, nil
}

func (s *session) ask(ctx context.Context, view *model.View, config *tls.Config, node model.Node, port int, endpoints int8) answer {
	link, err := s.link(view, config, node.Name, port)
	if err != nil {
		return answer{err: err}
	}
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "drover", "1"
	versions, err := request.RequestWith(ctx, link)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return answer{err: err}
	}
	describe := kmsg.NewPtrDescribeClusterRequest()
	describe.EndpointType, describe.IncludeFencedBrokers = endpoints, endpoints == brokerEndpoints
	cluster, err := describe.RequestWith(ctx, link)
	switch {
	case err != nil:
		return answer{err: err}
	case cluster.ErrorCode != 0:
		return answer{err: refusal(cluster.ErrorCode, cluster.ErrorMessage)}
	case cluster.ClusterID != clusterID(view):
		return answer{err: foreignError(cluster.ClusterID)}
	}
	return answer{link: link, versions: versions, cluster: cluster}
}

// A foreignError is the ID of another cluster, whose node answered.
type foreignError string

func (e foreignError) Error() string { return "it belongs to another Kafka cluster, " + string(e) }

type replicaState = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

// A quorum is the active controller's account of who follows the metadata log.
type quorum struct {
	leader, epoch     int32
	voters, observers map[int32]replicaState
}

// readQuorum returns nil unless the node is the active controller, or a broker that reaches it.
func readQuorum(ctx context.Context, node kmsg.Requestor) *quorum {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	response, err := request.RequestWith(ctx, node)
	if err != nil || response.ErrorCode != 0 || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil
	}
	log := response.Topics[0].Partitions[0]
	// Until it has committed a record of its own, a new leader's voters may not be the last word.
	if log.ErrorCode != 0 || log.HighWatermark < 0 {
		return nil
	}
	q := &quorum{leader: log.LeaderID, epoch: log.LeaderEpoch, voters: map[int32]replicaState{}, observers: map[int32]replicaState{}}
	for _, voter := range log.CurrentVoters {
		q.voters[voter.ReplicaID] = voter
	}
	for _, observer := range log.Observers {
		if seen, twice := q.observers[observer.ReplicaID]; !twice || observer.LastFetchTimestamp > seen.LastFetchTimestamp {
			q.observers[observer.ReplicaID] = observer
		}
	}
	return q
}

// caughtUpWithin is Kafka's default for controller.quorum.fetch.timeout.ms.
const caughtUpWithin = 2 * time.Second

func (q *quorum) state(id int32) (replicaState, bool) {
	if voter, votes := q.voters[id]; votes {
		return voter, true
	}
	observer, follows := q.observers[id]
	return observer, follows
}

// caughtUp goes by the leader's clock alone.
func (q *quorum) caughtUp(id int32) bool {
	state, follows := q.state(id)
	leader, _ := q.state(q.leader)
	return follows && state.LastCaughtUpTimestamp > 0 && leader.LastCaughtUpTimestamp-state.LastCaughtUpTimestamp <= caughtUpWithin.Milliseconds()
}

// holds reports whether a majority follows the leader, which may else have been deposed unawares.
func (q *quorum) holds() bool {
	following := 0
	for id := range q.voters {
		if q.caughtUp(id) {
			following++
		}
	}
	return following > len(q.voters)/2
}

func (q *quorum) lag(id int32) int64 {
	state, _ := q.state(id)
	leader, _ := q.state(q.leader)
	return max(leader.LogEndOffset-max(state.LogEndOffset, 0), 0)
}

// active returns the probe of the active controller, or nil.
func active(probes []*probe) *probe {
	var leader *probe
	for _, p := range probes {
		if p.quorum != nil && (leader == nil || p.quorum.epoch > leader.quorum.epoch) {
			leader = p
		}
	}
	return leader
}
