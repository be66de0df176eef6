package move

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/driver/kafka/balance"
	"github.com/drover/drover/internal/model"
)

// mostPerRequest bounds the partitions or topics that one request changes.
const mostPerRequest = 1000

// An assignment without replicas cancels a reassignment.
type assignment struct {
	key
	replicas []int32
}

// start steers each copy to its volume, and then reassigns. A broker remembers the volume of a
// replica that it does not have yet.
func (s *survey) start(ctx context.Context, wave []balance.Move) error {
	steering := map[site][]key{}
	var same, resized []assignment
	for _, move := range wave {
		p := s.partitions[move.Partition]
		for _, r := range arrivals(move) {
			if to := (site{r.Broker, r.Volume}); len(s.broker(r.Broker).folders) > 1 {
				steering[to] = append(steering[to], p.key)
			}
		}
		if target := brokersOf(move.To); len(target) != len(p.replicas) {
			resized = append(resized, assignment{p.key, target})
		} else if !slices.Equal(target, p.replicas) {
			same = append(same, assignment{p.key, target})
		}
	}
	if err := s.steer(ctx, steering); err != nil {
		return err
	}
	if err := s.reassign(ctx, same, false); err != nil {
		return err
	}
	return s.reassign(ctx, resized, true)
}

func (s *survey) steer(ctx context.Context, steering map[site][]key) error {
	for to, keys := range steering {
		b := s.broker(to.broker)
		folder := kmsg.AlterReplicaLogDirsRequestDir{Dir: b.folders[to.folder].Dir}
		for topic, numbers := range byTopic(keys) {
			folder.Topics = append(folder.Topics, kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: topic, Partitions: numbers})
		}
		request := kmsg.NewPtrAlterReplicaLogDirsRequest()
		request.Dirs = append(request.Dirs, folder)
		response, err := ask[*kmsg.AlterReplicaLogDirsResponse](ctx, s.link, b.ID, request)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 && p.ErrorCode != kerr.ReplicaNotAvailable.Code && !vanished(p.ErrorCode) {
					return refusal(p.ErrorCode, nil, "put %s in %s on %s", key{topic.Topic, p.Partition}, folder.Dir, b.Name)
				}
			}
		}
	}
	return nil
}

func byTopic(keys []key) map[string][]int32 {
	numbers := map[string][]int32{}
	for _, k := range keys {
		numbers[k.topic] = append(numbers[k.topic], k.number)
	}
	return numbers
}

// reassign lets the controller refuse a change of the replica count unless one is meant, in case
// the survey was behind.
func (s *survey) reassign(ctx context.Context, assignments []assignment, resize bool) error {
	refusals, err := s.assign(ctx, assignments, resize)
	if err != nil {
		return err
	}
	for _, a := range assignments {
		switch refused := refusals[a.key]; {
		case refused.ErrorCode == kerr.InvalidReplicationFactor.Code:
			return model.NotYetf("the replicas of %s changed while its move was being planned", a.key)
		case refused.ErrorMessage != nil && strings.Contains(*refused.ErrorMessage, "cordoned"):
			// The controller hears of a lifted cordon only with the broker's next heartbeat.
			return model.NotYetf("%s cannot move yet: %s", a.key, *refused.ErrorMessage)
		case refused.ErrorCode != 0 && !vanished(refused.ErrorCode):
			return refusal(refused.ErrorCode, refused.ErrorMessage, "move %s to brokers %v", a.key, a.replicas)
		}
	}
	return nil
}

func (s *survey) assign(ctx context.Context, assignments []assignment, resize bool) (map[key]kmsg.AlterPartitionAssignmentsResponseTopicPartition, error) {
	if len(assignments) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.AllowReplicationFactorChange = resize
	topics := map[string][]kmsg.AlterPartitionAssignmentsRequestTopicPartition{}
	for _, a := range assignments {
		topics[a.topic] = append(topics[a.topic], kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: a.number, Replicas: a.replicas})
	}
	for topic, partitions := range topics {
		request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic, Partitions: partitions})
	}
	response, err := ask[*kmsg.AlterPartitionAssignmentsResponse](ctx, s.link, anyBroker, request)
	if err != nil {
		return nil, err
	}
	answers := map[key]kmsg.AlterPartitionAssignmentsResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			answers[key{topic.Topic, p.Partition}] = p
		}
	}
	return answers, refusal(response.ErrorCode, response.ErrorMessage, "reassign partitions")
}

// cancel calls off moves, and says how many it could. Kafka keeps one whose newcomers are the only
// replicas in sync.
func (s *survey) cancel(ctx context.Context, partitions []*partition) (int, error) {
	steering := map[site][]key{}
	var cancels []assignment
	for _, p := range partitions {
		for _, future := range p.futures {
			if current, found := logOn(p.logs, future.broker); found {
				back := site{current.broker, current.folder}
				steering[back] = append(steering[back], p.key)
			}
		}
		if p.reassigning() {
			cancels = append(cancels, assignment{key: p.key})
		}
	}
	if err := s.steer(ctx, steering); err != nil {
		return 0, err
	}
	answers, err := s.assign(ctx, cancels, true)
	if err != nil {
		return 0, err
	}
	canceled := len(partitions)
	for k, answer := range answers {
		switch answer.ErrorCode {
		case 0, kerr.NoReassignmentInProgress.Code, kerr.UnknownTopicOrPartition.Code:
		case kerr.InvalidReplicaAssignment.Code:
			canceled--
		default:
			return 0, refusal(answer.ErrorCode, answer.ErrorMessage, "call off the move of %s", k)
		}
	}
	return canceled, nil
}

// reorder changes preferred leaders, which copies nothing.
func (p *plan) reorder(ctx context.Context) error {
	var assignments []assignment
	for _, move := range p.Moves {
		if move.Round == 0 && len(assignments) < mostPerRequest {
			assignments = append(assignments, assignment{p.partitions[move.Partition].key, brokersOf(move.To)})
		}
	}
	if err := p.reassign(ctx, assignments, false); err != nil {
		return err
	}
	return model.NotYetf("changing the preferred leaders of %s", count(len(p.Moves), "partition"))
}

func (s *survey) elect(ctx context.Context) error {
	var due []key
	for _, p := range s.partitions {
		if len(p.replicas) > 0 && p.leader != p.replicas[0] && slices.Contains(p.inSync, p.replicas[0]) && !slices.Contains(p.offline, p.replicas[0]) {
			due = append(due, p.key)
		}
	}
	for batch := range slices.Chunk(due, mostPerRequest) {
		request := kmsg.NewPtrElectLeadersRequest()
		for topic, numbers := range byTopic(batch) {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: numbers})
		}
		response, err := ask[*kmsg.ElectLeadersResponse](ctx, s.link, anyBroker, request)
		if err != nil {
			return err
		}
		if err := electionError(response); err != nil {
			return err
		}
	}
	return nil
}

func electionError(response *kmsg.ElectLeadersResponse) error {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			switch k := (key{topic.Topic, p.Partition}); p.ErrorCode {
			case 0, kerr.ElectionNotNeeded.Code, kerr.UnknownTopicOrPartition.Code:
			case kerr.PreferredLeaderNotAvailable.Code:
				return model.NotYetf("the preferred leader of %s is not ready to lead", k)
			default:
				return refusal(p.ErrorCode, p.ErrorMessage, "elect the preferred leader of %s", k)
			}
		}
	}
	return refusal(response.ErrorCode, nil, "elect preferred leaders")
}
