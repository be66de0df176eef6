package catalog

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A config is what a broker says of one key of itself or of a topic. The zero value is unset.
type config kmsg.DescribeConfigsResponseResourceConfig

// configs are by key.
type configs map[string]config

// A value is what one source gives for a key.
type value struct {
	set bool
	// hidden is for a value that the broker does not show, as for a key that it does not know.
	hidden bool
	text   string
}

func textValue(text *string) value {
	if text == nil {
		return value{set: true, hidden: true}
	}
	return value{set: true, text: *text}
}

// is reports whether the value is known to be the wanted one.
func (v value) is(want string) bool { return v.set && !v.hidden && sameValue(v.text, want) }

// mayBe reports whether nothing shows that the value is not the wanted one.
func (v value) mayBe(want string) bool { return v.hidden || v.is(want) }

func (v value) String() string {
	switch {
	case !v.set:
		return "unset"
	case v.hidden:
		return "hidden"
	case v.text == "":
		return "empty"
	}
	return v.text
}

// from returns the value of the first of the sources that has one.
func (c config) from(sources ...kmsg.ConfigSource) value {
	for _, source := range sources {
		for _, synonym := range c.ConfigSynonyms {
			if synonym.Source == source && synonym.Name == c.Name {
				return textValue(synonym.Value)
			}
		}
		if c.Name != "" && c.Source == source {
			return textValue(c.Value)
		}
	}
	return value{}
}

func (c config) ofBroker() value  { return c.from(kmsg.ConfigSourceDynamicBrokerConfig) }
func (c config) ofCluster() value { return c.from(kmsg.ConfigSourceDynamicDefaultBrokerConfig) }
func (c config) ofTopic() value   { return c.from(kmsg.ConfigSourceDynamicTopicConfig) }

// atStart returns the value of the broker's file, or else Kafka's default.
func (c config) atStart() value {
	return c.from(kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigSourceDefaultConfig)
}

// inUse returns the value that the broker runs with.
func (c config) inUse() value {
	if c.Name == "" {
		return value{}
	}
	return textValue(c.Value)
}

// sameValue compares as Kafka parses: it shows TRUE as true, .00001 as 1.0E-5 and "a, b" as "a,b".
func sameValue(a, b string) bool {
	return slices.Equal(canonical(a), canonical(b))
}

func canonical(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if whole, err := strconv.ParseInt(item, 10, 64); err == nil {
			item = strconv.FormatInt(whole, 10)
		} else if number, err := strconv.ParseFloat(strings.TrimRight(item, "dDfF"), 64); err == nil {
			item = strconv.FormatFloat(number, 'f', -1, 64)
		} else if lower := strings.ToLower(item); lower == "true" || lower == "false" {
			item = lower
		}
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// describe reads the keys of several topics, or of one broker, in one request. It returns what
// it could read, and the first reason why it could not read the rest.
func (c Catalog) describe(ctx context.Context, kind kmsg.ConfigResourceType, keys map[string][]string) (map[string]configs, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	for _, name := range sortedKeys(keys) {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: keys[name]})
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("settings", err)
	}
	found := map[string]configs{}
	for _, resource := range response.Resources {
		if resource.ErrorCode != 0 {
			if err == nil {
				err = outcome("reading the settings of "+resource.ResourceName, resource.ErrorCode, resource.ErrorMessage)
			}
			continue
		}
		found[resource.ResourceName] = configs{}
		for _, entry := range resource.Configs {
			found[resource.ResourceName][entry.Name] = config(entry)
		}
	}
	return found, err
}

// An edit sets keys, and removes those whose value is nil, all or none.
type edit struct {
	kind kmsg.ConfigResourceType
	// name is a topic's, a broker's id, or empty for the cluster. owner is the same for people.
	name, owner string
	values      map[string]*string
}

func (e edit) String() string {
	var words []string
	for _, key := range sortedKeys(e.values) {
		if text := e.values[key]; text != nil {
			words = append(words, key+"="+*text)
		} else {
			words = append(words, "resetting "+key)
		}
	}
	return strings.Join(words, ", ") + " for " + e.owner
}

// alter carries out an edit. Kafka validates it whole before it stores any of it.
func (c Catalog) alter(ctx context.Context, e edit) error {
	if len(e.values) == 0 {
		return nil
	}
	return c.submit(ctx, e, false)
}

func (c Catalog) submit(ctx context.Context, e edit, onlyValidate bool) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: e.kind, ResourceName: e.name}
	for _, key := range sortedKeys(e.values) {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: e.values[key]}
		if change.Value == nil {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		resource.Configs = append(resource.Configs, change)
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources, request.ValidateOnly = append(request.Resources, resource), onlyValidate
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered(e.String(), err)
	}
	for _, result := range response.Resources {
		if err := outcome(e.String(), result.ErrorCode, result.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}
