package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// A survey is the cluster as one call saw it.
type survey struct {
	link link
	want Want
	// brokers is sorted by id, and holds those that are wanted or unfenced.
	brokers []*broker
	// witness is the broker that tells of partitions and of topics' settings. Asking just one means
	// that the settings are at least as new as the partitions.
	witness       int32
	reassignments map[key]kmsg.ListPartitionReassignmentsResponseTopicPartition
	// partitions is sorted by topic and number.
	partitions []*partition
	byKey      map[key]*partition
	lists      map[string]throttleLists
}

type broker struct {
	Broker
	wanted, unfenced, answers bool
	// silence says why an unfenced broker does not answer.
	silence   error
	canCordon bool
	// settings holds its own dynamic settings, as they were written.
	settings map[string]string
	folders  []kmsg.DescribeLogDirsResponseDir
}

type key struct {
	topic  string
	number int32
}

func (k key) String() string { return fmt.Sprintf("%s/%d", k.topic, k.number) }

type partition struct {
	key
	leader                    int32
	replicas, inSync, offline []int32
	adding, removing          []int32
	// logs are its copies on the brokers that answer, and futures those being made on another volume.
	logs, futures []log
	// marked is set if a move of ours is under way, is about to begin or has just ended.
	marked bool
	// settled lists the brokers whose replica has already moved once to even out bytes.
	settled []int32
}

type log struct {
	broker int32
	folder int16
	bytes  int64
}

func (p *partition) reassigning() bool { return len(p.adding)+len(p.removing) > 0 }
func (p *partition) moving() bool      { return p.reassigning() || len(p.futures) > 0 }
func (p *partition) ours() bool        { return p.marked && p.moving() }
func (p *partition) ended() bool       { return p.marked && !p.moving() }

// target is the replicas that it will have once its reassignment ends.
func (p *partition) target() []int32 { return without(p.replicas, p.removing) }

func (p *partition) bytes() (largest int64) {
	for _, l := range p.logs {
		largest = max(largest, l.bytes)
	}
	return largest
}

func logOn(logs []log, broker int32) (log, bool) {
	for _, l := range logs {
		if l.broker == broker {
			return l, true
		}
	}
	return log{}, false
}

func without(ids, others []int32) []int32 {
	if len(others) == 0 {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}

func newSurvey(link link, want Want) *survey {
	if want.Throttle <= 0 {
		want.Throttle = DefaultThrottle
	}
	return &survey{link: link, want: want}
}

// takeSurvey reads everything, in an order in which the witness can be caught lagging.
func takeSurvey(ctx context.Context, link link, want Want) (*survey, error) {
	s := newSurvey(link, want)
	if err := s.readReassignments(ctx); err != nil {
		return nil, err
	}
	if err := s.readBrokers(ctx, true); err != nil {
		return nil, err
	}
	if err := s.readPartitions(ctx); err != nil {
		return nil, err
	}
	for _, p := range s.partitions {
		if len(without(p.adding, p.replicas)) > 0 {
			return nil, model.NotYetf("%s has yet to hear that %s is moving", s.broker(s.witness).Name, p)
		}
	}
	return s, nil
}

// broker returns a blank one for an id that is neither wanted nor unfenced.
func (s *survey) broker(id int32) *broker {
	if i, found := slices.BinarySearchFunc(s.brokers, id, func(b *broker, id int32) int { return cmp.Compare(b.ID, id) }); found {
		return s.brokers[i]
	}
	return &broker{Broker: Broker{ID: id, Name: fmt.Sprint("broker ", id)}}
}

func (s *survey) where(holds func(*partition) bool) (found []*partition) {
	for _, p := range s.partitions {
		if holds(p) {
			found = append(found, p)
		}
	}
	return found
}

func (s *survey) readReassignments(ctx context.Context) error {
	response, err := ask[*kmsg.ListPartitionReassignmentsResponse](ctx, s.link, anyBroker, kmsg.NewPtrListPartitionReassignmentsRequest())
	if err != nil {
		return err
	}
	s.reassignments = map[key]kmsg.ListPartitionReassignmentsResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			s.reassignments[key{topic.Topic, p.Partition}] = p
		}
	}
	return refusal(response.ErrorCode, response.ErrorMessage, "list reassignments")
}

func (s *survey) readBrokers(ctx context.Context, withFolders bool) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	response, err := ask[*kmsg.MetadataResponse](ctx, s.link, anyBroker, request)
	if err != nil {
		return err
	}
	byID := map[int32]*broker{}
	for _, b := range s.want.Brokers {
		byID[b.ID] = &broker{Broker: b, wanted: true}
	}
	for _, b := range response.Brokers {
		if byID[b.NodeID] == nil {
			byID[b.NodeID] = &broker{Broker: Broker{ID: b.NodeID}}
		}
		byID[b.NodeID].unfenced = true
	}
	s.brokers = nil
	var group together.Group
	for _, b := range byID {
		b.Name = cmp.Or(b.Name, fmt.Sprint("broker ", b.ID))
		s.brokers = append(s.brokers, b)
		if b.unfenced {
			group.Go(func() {
				b.silence = s.readBroker(ctx, b, withFolders)
				b.answers = b.silence == nil
			})
		}
	}
	group.Wait()
	slices.SortFunc(s.brokers, func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) })
	err = api.Errorf(api.CodeUnavailable, "no broker is up")
	for _, b := range s.brokers {
		if b.answers {
			s.witness = b.ID
			return nil
		}
		err = cmp.Or(b.silence, err)
	}
	return err
}

func (s *survey) readBroker(ctx context.Context, b *broker, withFolders bool) error {
	name := strconv.Itoa(int(b.ID))
	settings, err := s.describe(ctx, b.ID, kmsg.ConfigResourceTypeBroker, []string{name}, append(rateKeys(), cordonKey))
	if err != nil || !withFolders {
		b.settings = settings[name]
		return err
	}
	response, err := ask[*kmsg.DescribeLogDirsResponse](ctx, s.link, b.ID, kmsg.NewPtrDescribeLogDirsRequest())
	if err != nil {
		return err
	}
	b.settings, b.folders, b.canCordon = settings[name], response.Dirs, response.Version >= cordonVersion
	slices.SortFunc(b.folders, func(a, b kmsg.DescribeLogDirsResponseDir) int { return cmp.Compare(a.Dir, b.Dir) })
	return refusal(response.ErrorCode, nil, "describe the volumes of %s", b.Name)
}

func (s *survey) readMetadata(ctx context.Context, from int32) error {
	response, err := ask[*kmsg.MetadataResponse](ctx, s.link, from, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return err
	}
	s.byKey = map[key]*partition{}
	for _, topic := range response.Topics {
		if topic.Topic == nil || vanished(topic.ErrorCode) {
			continue
		}
		if err := refusal(topic.ErrorCode, nil, "describe topic %s", *topic.Topic); err != nil {
			return err
		}
		for _, given := range topic.Partitions {
			p := &partition{
				key: key{*topic.Topic, given.Partition}, leader: given.Leader,
				replicas: given.Replicas, inSync: given.ISR, offline: given.OfflineReplicas,
			}
			p.adding, p.removing = s.reassignments[p.key].AddingReplicas, s.reassignments[p.key].RemovingReplicas
			s.partitions, s.byKey[p.key] = append(s.partitions, p), p
		}
	}
	slices.SortFunc(s.partitions, func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.number, b.number))
	})
	return nil
}

func (s *survey) readPartitions(ctx context.Context) error {
	if err := s.readMetadata(ctx, s.witness); err != nil {
		return err
	}
	for _, b := range s.brokers {
		for i, folder := range b.folders {
			for _, topic := range folder.Topics {
				for _, given := range topic.Partitions {
					p, found := s.byKey[key{topic.Topic, given.Partition}], log{b.ID, int16(i), given.Size}
					switch {
					case p == nil || !slices.Contains(p.replicas, b.ID):
					case given.IsFuture:
						p.futures = append(p.futures, found)
					default:
						p.logs = append(p.logs, found)
					}
				}
			}
		}
	}
	return s.readMarks(ctx)
}
