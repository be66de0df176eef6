package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fake is a cluster's metadata. The shared scenarios hold it to what a real broker does.
type fake struct {
	mutex   sync.Mutex
	brokers int
	// fenced brokers are not listed, and mute ones are listed and do not answer.
	fenced, mute map[string]bool
	// dynamic holds settings by topic, by broker id, and under "" the cluster's.
	dynamic map[string]settings
	// stuck holds the values that every broker runs with, whatever is stored.
	stuck settings
	// topics holds each partition's count of replicas, and leaving how many of those are moving off.
	topics    map[string][]int
	leaving   map[string]int
	acls      []kmsg.CreateACLsRequestCreation
	passwords map[string]bool
	// deaf makes requests with these keys fail.
	deaf map[kmsg.Key]bool
}

func newFake(t *testing.T, brokers int) (*rig, *fake) {
	f := &fake{
		brokers: brokers, fenced: map[string]bool{}, mute: map[string]bool{}, stuck: settings{}, deaf: map[kmsg.Key]bool{},
		dynamic: map[string]settings{"": {"min.insync.replicas": "1"}},
		topics:  map[string][]int{}, leaving: map[string]int{}, passwords: map[string]bool{},
	}
	r := newRig(t, f, "4.2.2", brokers)
	r.catalog = r.catalog.Impatient()
	return r, f
}

func (f *fake) Request(_ context.Context, request kmsg.Request) (kmsg.Response, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.deaf[kmsg.Key(request.Key())] {
		return nil, errors.New("connection reset")
	}
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		return f.metadata(request), nil
	case *kmsg.DescribeConfigsRequest:
		return f.describe(request)
	case *kmsg.IncrementalAlterConfigsRequest:
		result := kmsg.IncrementalAlterConfigsResponseResource{}
		if why := f.alter(request.Resources[0], request.ValidateOnly); why != "" {
			result.ErrorCode, result.ErrorMessage = kerr.InvalidConfig.Code, &why
		}
		return &kmsg.IncrementalAlterConfigsResponse{Resources: []kmsg.IncrementalAlterConfigsResponseResource{result}}, nil
	case *kmsg.ListPartitionReassignmentsRequest:
		return f.moves(), nil
	case *kmsg.CreateTopicsRequest:
		return f.create(request.Topics[0]), nil
	case *kmsg.CreatePartitionsRequest:
		name := request.Topics[0].Topic
		f.topics[name] = append(f.topics[name], slices.Repeat(f.topics[name][:1], int(request.Topics[0].Count)-len(f.topics[name]))...)
	case *kmsg.DeleteTopicsRequest:
		delete(f.topics, request.TopicNames[0])
		delete(f.dynamic, request.TopicNames[0])
	default:
		return f.secure(request), nil
	}
	return request.ResponseKind(), nil
}

func (f *fake) metadata(request *kmsg.MetadataRequest) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	for id := 1; id <= f.brokers; id++ {
		if !f.fenced[strconv.Itoa(id)] {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(id)})
		}
	}
	for name, partitions := range f.topics {
		if request.Topics != nil && !slices.ContainsFunc(request.Topics, func(t kmsg.MetadataRequestTopic) bool { return *t.Topic == name }) {
			continue
		}
		topic := kmsg.MetadataResponseTopic{Topic: &name}
		for number, replicas := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(number), Replicas: make([]int32, replicas)})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (f *fake) moves() kmsg.Response {
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	for name, leaving := range f.leaving {
		response.Topics = append(response.Topics, kmsg.ListPartitionReassignmentsResponseTopic{
			Topic:      name,
			Partitions: []kmsg.ListPartitionReassignmentsResponseTopicPartition{{Replicas: make([]int32, f.topics[name][0]), RemovingReplicas: make([]int32, leaving)}},
		})
	}
	return response
}

func (f *fake) create(topic kmsg.CreateTopicsRequestTopic) kmsg.Response {
	changes := kmsg.IncrementalAlterConfigsRequestResource{ResourceName: topic.Topic}
	for _, config := range topic.Configs {
		changes.Configs = append(changes.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
	}
	result := kmsg.CreateTopicsResponseTopic{}
	if int(topic.ReplicationFactor) > f.brokers-len(f.fenced) {
		result.ErrorCode = kerr.InvalidReplicationFactor.Code
	} else if why := f.alter(changes, false); why != "" {
		result.ErrorCode, result.ErrorMessage = kerr.InvalidConfig.Code, &why
	} else {
		f.topics[topic.Topic] = slices.Repeat([]int{int(topic.ReplicationFactor)}, max(int(topic.NumPartitions), 0))
		for _, placed := range topic.ReplicaAssignment {
			f.topics[topic.Topic] = append(f.topics[topic.Topic], len(placed.Replicas))
		}
	}
	return &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{result}}
}

// sources lists a key's values, the one in force first.
func (f *fake) sources(name, key string) []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym {
	own := kmsg.ConfigSourceDynamicBrokerConfig
	if kindOf(name) == kmsg.ConfigResourceTypeTopic {
		own = kmsg.ConfigSourceDynamicTopicConfig
	}
	defaults := settings{"num.io.threads": "8", "min.insync.replicas": "1", "retention.ms": "604800000", "message.max.bytes": "1048588"}
	var found []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
	sources := []kmsg.ConfigSource{own, kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig}
	for i, layer := range []settings{f.dynamic[name], f.dynamic[""], defaults} {
		if value, ok := layer[key]; ok {
			found = append(found, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: key, Value: &value, Source: sources[i]})
		}
	}
	return found
}

func (f *fake) describe(request *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	response := kmsg.NewPtrDescribeConfigsResponse()
	for _, asked := range request.Resources {
		if f.mute[asked.ResourceName] || f.fenced[asked.ResourceName] {
			return nil, errors.New("connection refused")
		}
		resource := kmsg.DescribeConfigsResponseResource{ResourceName: asked.ResourceName}
		for _, key := range asked.ConfigNames {
			sources := f.sources(asked.ResourceName, key)
			if len(sources) == 0 {
				continue
			}
			shown := strings.ReplaceAll(*sources[0].Value, " ", "")
			if stuck, ok := f.stuck[key]; ok {
				shown = stuck
			}
			resource.Configs = append(resource.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: key, Value: &shown, Source: sources[0].Source, ConfigSynonyms: sources})
		}
		response.Resources = append(response.Resources, resource)
	}
	return response, nil
}

// alter returns why it refuses, if it does.
func (f *fake) alter(resource kmsg.IncrementalAlterConfigsRequestResource, onlyValidate bool) (why string) {
	name, before := resource.ResourceName, f.dynamic[resource.ResourceName]
	threads := func() int {
		size, _ := strconv.Atoi(*f.sources(name, "num.io.threads")[0].Value)
		return size
	}
	from, after := threads(), settings{}
	maps.Copy(after, before)
	f.dynamic[name] = after
	for _, change := range resource.Configs {
		switch {
		case change.Value == nil && name == "" && change.Name == "min.insync.replicas":
			why = "Cluster-level min.insync.replicas cannot be removed while ELR is enabled."
		case change.Value == nil:
			delete(after, change.Name)
		case *change.Value == "soon":
			why = fmt.Sprintf("Invalid value soon for configuration %s: Not a number of type LONG", change.Name)
		default:
			after[change.Name] = *change.Value
		}
	}
	if to := threads(); to > 2*from || to < from/2 {
		why = "Dynamic thread count update validation failed"
	}
	if after["max.connections.per.ip"] == "0" && after["max.connections.per.ip.overrides"] == "" {
		why = "max.connections.per.ip can be set to zero only if max.connections.per.ip.overrides property is set."
	}
	if why != "" || onlyValidate {
		f.dynamic[name] = before
	}
	return why
}

// secure answers the requests about ACLs and passwords.
func (f *fake) secure(request kmsg.Request) kmsg.Response {
	switch request := request.(type) {
	case *kmsg.CreateACLsRequest:
		f.acls = append(f.acls, request.Creations...)
	case *kmsg.DeleteACLsRequest:
		for _, filter := range request.Filters {
			f.acls = slices.DeleteFunc(f.acls, func(a kmsg.CreateACLsRequestCreation) bool {
				return a.Principal == *filter.Principal && a.ResourceName == *filter.ResourceName && a.Operation == filter.Operation &&
					a.ResourceType == filter.ResourceType && a.ResourcePatternType == filter.ResourcePatternType
			})
		}
	case *kmsg.DescribeACLsRequest:
		response := kmsg.NewPtrDescribeACLsResponse()
		for _, a := range f.acls {
			if request.Principal == nil || *request.Principal == a.Principal {
				response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{
					ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType,
					ACLs: []kmsg.DescribeACLsResponseResourceACL{{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType}},
				})
			}
		}
		return response
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		for _, user := range request.Upsertions {
			f.passwords[user.Name] = true
		}
		for _, user := range request.Deletions {
			delete(f.passwords, user.Name)
		}
	case *kmsg.DescribeUserSCRAMCredentialsRequest:
		response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
		for user := range f.passwords {
			response.Results = append(response.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{
				User: user, CredentialInfos: []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{{Mechanism: 2}},
			})
		}
		return response
	}
	return request.ResponseKind()
}
