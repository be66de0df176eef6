package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const mib = 1 << 20

// A fake is a Kafka cluster, as far as moving replicas goes. Copies advance only in tick.
type fake struct {
	mu         sync.Mutex
	brokers    map[int32]*fakeBroker
	partitions []*fakePartition
	// settings is by topic name or broker id.
	settings map[string]map[string]string
	cordons  bool
	// lagging, if set, is what metadata says of a partition's replicas.
	lagging map[key][]int32
	// Once writes reaches crashAt, requests fail. That last write takes effect, but its answer is lost.
	writes, crashAt int
	reads, copied   int
	// faults lists what must never happen.
	faults []string
}

type fakeBroker struct {
	fenced, silent bool
	folders        []string
	capacity       int64
	offline        string
	preferred      map[key]string
}

type fakePartition struct {
	key
	bytes                              int64
	leader                             int32
	replicas, inSync, adding, removing []int32
	logs, futures                      map[int32]*fakeLog
}

type fakeLog struct {
	folder string
	bytes  int64
}

func (f *fake) find(k key) *fakePartition {
	return f.partitions[slices.IndexFunc(f.partitions, func(p *fakePartition) bool { return p.key == k })]
}

func (f *fake) used(id int32, folder string) (bytes int64) {
	for _, p := range f.partitions {
		for _, l := range []*fakeLog{p.logs[id], p.futures[id]} {
			if l != nil && l.folder == folder {
				bytes += l.bytes
			}
		}
	}
	return bytes
}

func (f *fake) send(_ context.Context, id int32, request kmsg.Request) (kmsg.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	crashed := func() bool { return f.crashAt > 0 && f.writes >= f.crashAt }
	if b := f.brokers[id]; crashed() || b != nil && (b.fenced || b.silent) {
		return nil, errors.New("connection refused")
	}
	if response := f.read(id, request); response != nil {
		f.reads++
		return response, nil
	}
	f.writes++
	if response := f.write(id, request); !crashed() {
		return response, nil
	}
	return nil, errors.New("connection reset")
}

func (f *fake) read(id int32, request kmsg.Request) kmsg.Response {
	switch r := request.(type) {
	case *kmsg.MetadataRequest:
		return f.metadata(r.Topics == nil)
	case *kmsg.DescribeLogDirsRequest:
		return f.logDirs(id)
	case *kmsg.DescribeConfigsRequest:
		return f.describe(r)
	case *kmsg.ListPartitionReassignmentsRequest:
		response := &kmsg.ListPartitionReassignmentsResponse{}
		for _, p := range f.partitions {
			if len(p.adding)+len(p.removing) > 0 {
				response.Topics = append(response.Topics, kmsg.ListPartitionReassignmentsResponseTopic{
					Topic: p.topic, Partitions: []kmsg.ListPartitionReassignmentsResponseTopicPartition{
						{Partition: p.number, Replicas: p.replicas, AddingReplicas: p.adding, RemovingReplicas: p.removing},
					},
				})
			}
		}
		return response
	}
	return nil
}

func (f *fake) metadata(withTopics bool) kmsg.Response {
	response := &kmsg.MetadataResponse{}
	for id, b := range f.brokers {
		if !b.fenced {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: id})
		}
	}
	for _, p := range f.partitions {
		given := kmsg.MetadataResponseTopicPartition{Partition: p.number, Leader: p.leader, Replicas: p.replicas, ISR: p.inSync}
		for _, id := range p.replicas {
			if b := f.brokers[id]; b.fenced || p.logs[id] != nil && p.logs[id].folder == b.offline {
				given.OfflineReplicas = append(given.OfflineReplicas, id)
			}
		}
		if replicas := f.lagging[p.key]; replicas != nil {
			given.Replicas = replicas
		}
		if withTopics {
			response.Topics = append(response.Topics, kmsg.MetadataResponseTopic{Topic: &p.topic, Partitions: []kmsg.MetadataResponseTopicPartition{given}})
		}
	}
	return response
}

func (f *fake) logDirs(id int32) kmsg.Response {
	response, b := &kmsg.DescribeLogDirsResponse{Version: cordonVersion}, f.brokers[id]
	for _, name := range b.folders {
		folder := kmsg.DescribeLogDirsResponseDir{Dir: name, TotalBytes: b.capacity, UsableBytes: b.capacity - f.used(id, name)}
		cordon := strings.TrimSpace(f.settings[fmt.Sprint(id)][cordonKey])
		folder.IsCordoned = cordon == "*" || cordon == name
		for _, p := range f.partitions {
			for i, l := range []*fakeLog{p.logs[id], p.futures[id]} {
				if l != nil && l.folder == name {
					folder.Topics = append(folder.Topics, kmsg.DescribeLogDirsResponseDirTopic{
						Topic: p.topic, Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Partition: p.number, Size: l.bytes, IsFuture: i == 1}},
					})
				}
			}
		}
		if name == b.offline {
			folder = kmsg.DescribeLogDirsResponseDir{Dir: name, ErrorCode: kerr.KafkaStorageError.Code, TotalBytes: -1}
		}
		response.Dirs = append(response.Dirs, folder)
	}
	return response
}

func (f *fake) describe(request *kmsg.DescribeConfigsRequest) kmsg.Response {
	response := &kmsg.DescribeConfigsResponse{}
	for _, asked := range request.Resources {
		resource, source := kmsg.DescribeConfigsResponseResource{ResourceName: asked.ResourceName}, kmsg.ConfigSourceDynamicTopicConfig
		if asked.ResourceType == kmsg.ConfigResourceTypeBroker {
			source = kmsg.ConfigSourceDynamicBrokerConfig
		}
		for name, value := range f.settings[asked.ResourceName] {
			resource.Configs = append(resource.Configs, kmsg.DescribeConfigsResponseResourceConfig{
				Name: name, ConfigSynonyms: []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: name, Value: &value, Source: source}},
			})
		}
		response.Resources = append(response.Resources, resource)
	}
	return response
}

func (f *fake) write(id int32, request kmsg.Request) kmsg.Response {
	switch r := request.(type) {
	case *kmsg.IncrementalAlterConfigsRequest:
		response := &kmsg.IncrementalAlterConfigsResponse{}
		for _, a := range r.Resources {
			response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{ResourceName: a.ResourceName, ErrorCode: f.alter(a)})
		}
		return response
	case *kmsg.AlterPartitionAssignmentsRequest:
		response := &kmsg.AlterPartitionAssignmentsResponse{}
		for _, topic := range r.Topics {
			answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				code := f.reassign(f.find(key{topic.Topic, p.Partition}), p.Replicas, r.AllowReplicationFactorChange)
				answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response
	case *kmsg.AlterReplicaLogDirsRequest:
		return f.steer(id, r.Dirs[0])
	case *kmsg.ElectLeadersRequest:
		for _, topic := range r.Topics {
			for _, number := range topic.Partitions {
				p := f.find(key{topic.Topic, number})
				p.leader = p.replicas[0]
			}
		}
	}
	return request.ResponseKind()
}

func (f *fake) list(name, key string) []string {
	return strings.FieldsFunc(f.settings[name][key], func(r rune) bool { return r == ',' })
}

func (f *fake) alter(a alteration) int16 {
	settings := map[string]string{}
	maps.Copy(settings, f.settings[a.ResourceName])
	for _, e := range a.Configs {
		if e.Name == cordonKey && !f.cordons {
			return kerr.InvalidConfig.Code
		}
		switch e.Op {
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(settings, e.Name)
		case kmsg.IncrementalAlterConfigOpSet:
			settings[e.Name] = *e.Value
		default:
			given := strings.Split(*e.Value, ",")
			entries := slices.DeleteFunc(f.list(a.ResourceName, e.Name), func(text string) bool { return slices.Contains(given, text) })
			if e.Op == kmsg.IncrementalAlterConfigOpAppend {
				entries = append(entries, given...)
			}
			if len(entries) > 1 && slices.Contains(entries, "*") {
				return kerr.InvalidConfig.Code
			}
			settings[e.Name] = strings.Join(entries, ",")
		}
	}
	if f.settings[a.ResourceName] = settings; len(settings) == 0 {
		delete(f.settings, a.ResourceName)
	}
	return 0
}

func (f *fake) steer(id int32, folder kmsg.AlterReplicaLogDirsRequestDir) kmsg.Response {
	response := &kmsg.AlterReplicaLogDirsResponse{}
	for _, topic := range folder.Topics {
		for _, number := range topic.Partitions {
			switch p := f.find(key{topic.Topic, number}); {
			case p.logs[id] == nil:
				f.brokers[id].preferred[p.key] = folder.Dir
				response.Topics = append(response.Topics, kmsg.AlterReplicaLogDirsResponseTopic{
					Topic: p.topic, Partitions: []kmsg.AlterReplicaLogDirsResponseTopicPartition{{Partition: number, ErrorCode: kerr.ReplicaNotAvailable.Code}},
				})
			case p.logs[id].folder == folder.Dir:
				delete(p.futures, id)
			default:
				p.futures[id] = &fakeLog{folder: folder.Dir}
			}
		}
	}
	return response
}

func (f *fake) reassign(p *fakePartition, target []int32, resize bool) int16 {
	original := without(p.replicas, p.adding)
	switch {
	case target == nil && len(without(p.inSync, p.adding)) == 0:
		return kerr.InvalidReplicaAssignment.Code
	case target == nil:
		target = original
	case !resize && len(target) != len(original):
		return kerr.InvalidReplicationFactor.Code
	}
	p.adding, p.removing = without(target, original), without(original, target)
	f.setReplicas(p, slices.Concat(target, p.removing))
	for _, id := range p.adding {
		p.logs[id] = &fakeLog{folder: f.brokers[id].folders[0]}
		if folder, steered := f.brokers[id].preferred[p.key]; steered {
			p.logs[id].folder = folder
		}
	}
	f.complete(p)
	return 0
}

func (f *fake) setReplicas(p *fakePartition, replicas []int32) {
	for _, id := range without(p.replicas, replicas) {
		delete(p.logs, id)
		delete(p.futures, id)
		p.inSync = without(p.inSync, []int32{id})
	}
	if p.replicas = replicas; !slices.Contains(p.inSync, p.leader) {
		if p.leader = -1; len(p.inSync) > 0 {
			p.leader = p.inSync[0]
		}
	}
}

func (f *fake) complete(p *fakePartition) {
	if len(without(p.adding, p.inSync)) == 0 {
		f.setReplicas(p, without(p.replicas, p.removing))
		p.adding, p.removing = nil, nil
	}
}

// throttles reads a list as Kafka does.
func (f *fake) throttles(p *fakePartition, id int32, list, rate string) bool {
	return f.settings[fmt.Sprint(id)][rate] != "" && slices.ContainsFunc(f.list(p.topic, list), func(text string) bool {
		number, broker, _ := strings.Cut(text, ":")
		parsed, _ := strconv.Atoi(number)
		return text == "*" || parsed == int(p.number) && broker == fmt.Sprint(id)
	})
}

// tick copies half of each partition that is moving.
func (f *fake) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.partitions {
		advance := func(id int32, l *fakeLog, throttled bool) bool {
			if !throttled {
				f.faults = append(f.faults, fmt.Sprintf("%s is copied to %d with no throttle", p.key, id))
			}
			if l.bytes = min(p.bytes, l.bytes+p.bytes/2+1); f.used(id, l.folder)*100 > f.brokers[id].capacity*85 {
				f.faults = append(f.faults, fmt.Sprintf("%s overfills %s on %d", p.key, l.folder, id))
			}
			if l.bytes == p.bytes {
				f.copied++
			}
			return l.bytes == p.bytes
		}
		for id, future := range p.futures {
			if !f.brokers[id].fenced && advance(id, future, f.settings[fmt.Sprint(id)][volumeRate] != "") {
				p.logs[id] = future
				delete(p.futures, id)
			}
		}
		for _, id := range without(p.adding, p.inSync) {
			throttled := f.throttles(p, id, followerList, followerRate) && f.throttles(p, p.leader, leaderList, leaderRate)
			if !f.brokers[id].fenced && p.leader >= 0 && advance(id, p.logs[id], throttled) {
				p.inSync = append(slices.Clone(p.inSync), id)
			}
		}
		f.complete(p)
	}
}

// kill fences a broker, which leaves every in-sync set.
func (f *fake) kill(id int32) {
	f.brokers[id].fenced = true
	for _, p := range f.partitions {
		p.inSync = without(p.inSync, []int32{id})
		f.setReplicas(p, p.replicas)
	}
}
