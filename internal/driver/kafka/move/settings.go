package move

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	leaderRate   = "leader.replication.throttled.rate"
	followerRate = "follower.replication.throttled.rate"
	volumeRate   = "replica.alter.log.dirs.io.max.bytes.per.second"
	leaderList   = "leader.replication.throttled.replicas"
	followerList = "follower.replication.throttled.replicas"
	cordonKey    = "cordoned.log.dirs"
)

func rateKeys() []string { return []string{leaderRate, followerRate, volumeRate} }
func listKeys() []string { return []string{followerList, leaderList} }

// Sets reports whether key is a broker or topic setting that a Mover sets for a time.
// Code that removes undeclared settings must leave these alone.
func Sets(key string) bool {
	return key == cordonKey || slices.Contains(rateKeys(), key) || slices.Contains(listKeys(), key)
}

// describe returns, by resource, the settings that are set on that very broker or topic. They come
// from the synonyms, which keep a value as it was written.
func (s *survey) describe(ctx context.Context, from int32, kind kmsg.ConfigResourceType, names, keys []string) (map[string]map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: keys})
	}
	response, err := ask[*kmsg.DescribeConfigsResponse](ctx, s.link, from, request)
	if err != nil {
		return nil, err
	}
	all := map[string]map[string]string{}
	for _, resource := range response.Resources {
		if vanished(resource.ErrorCode) {
			continue
		}
		if err := refusal(resource.ErrorCode, resource.ErrorMessage, "describe the throttles of %s", resource.ResourceName); err != nil {
			return nil, err
		}
		settings := map[string]string{}
		for _, config := range resource.Configs {
			for _, synonym := range config.ConfigSynonyms {
				own := synonym.Source == kmsg.ConfigSourceDynamicBrokerConfig || synonym.Source == kmsg.ConfigSourceDynamicTopicConfig
				if own && synonym.Value != nil {
					settings[config.Name] = *synonym.Value
				}
			}
		}
		all[resource.ResourceName] = settings
	}
	return all, nil
}

type (
	edit       = kmsg.IncrementalAlterConfigsRequestResourceConfig
	alteration = kmsg.IncrementalAlterConfigsRequestResource
)

func set(key, value string) edit {
	return edit{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
}

func unset(key string) edit { return edit{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete} }

func (s *survey) alterBroker(ctx context.Context, b *broker, edits ...edit) error {
	return s.alter(ctx, b.ID, []alteration{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(b.ID)), Configs: edits}})
}

func (s *survey) alter(ctx context.Context, through int32, alterations []alteration) error {
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = slices.DeleteFunc(alterations, func(a alteration) bool { return len(a.Configs) == 0 })
	if len(request.Resources) == 0 {
		return nil
	}
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, s.link, through, request)
	if err != nil {
		return err
	}
	for _, resource := range response.Resources {
		if err := refusal(resource.ErrorCode, resource.ErrorMessage, "change the throttles of %s", resource.ResourceName); err != nil && !vanished(resource.ErrorCode) {
			return err
		}
	}
	return nil
}
