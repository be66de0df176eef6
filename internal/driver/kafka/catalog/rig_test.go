package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

type settings = map[string]string

// A rig takes a catalog's steps in the planner's order, on a fake cluster or a real one.
type rig struct {
	t       *testing.T
	kafka   kmsg.Requestor
	catalog catalog.Catalog
	view    *model.View
	spec    *api.Spec

	mutex sync.Mutex
	// sent holds the catalog's requests.
	sent []kmsg.Request
}

func newRig(t *testing.T, kafka kmsg.Requestor, version string, brokers int) *rig {
	r := &rig{t: t, kafka: kafka, view: &model.View{Name: "events"}}
	r.spec = &r.view.Target.Spec
	*r.spec = api.Spec{
		Version: version, Config: settings{},
		Pools: map[string]api.Pool{"data": {Count: brokers, Roles: []string{"broker"}, Config: settings{}, Nodes: map[string]api.Tuning{}}},
		Kafka: &api.Kafka{Listeners: map[string]api.Listener{"clients": {Port: 9092}}, Topics: map[string]api.Topic{}, Users: map[string]api.User{}},
	}
	r.view.State.Resources = map[string]model.Resource{}
	r.catalog = catalog.Catalog{Client: r, Passwords: r}
	for id := 1; id <= brokers; id++ {
		r.catalog.Brokers = append(r.catalog.Brokers, catalog.Broker{Member: model.NewMemberID(fmt.Sprintf("data-%d", id), "kafka"), Pool: "data", ID: int32(id)})
	}
	return r
}

func (r *rig) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	r.mutex.Lock()
	r.sent = append(r.sent, request)
	r.mutex.Unlock()
	return r.kafka.Request(ctx, request)
}

func (r *rig) Password(_ context.Context, password driver.Password) (string, error) {
	return "marker-" + password.Ref + password.Name, nil
}

func (r *rig) observe() {
	r.t.Helper()
	r.view.Facts = model.Facts{Resources: settings{}, Values: settings{}, Members: map[model.MemberID]model.MemberFacts{}}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	for _, listed := range metadata.Brokers {
		r.view.Facts.Members[model.NewMemberID(fmt.Sprintf("data-%d", listed.NodeID), "kafka")] = model.MemberFacts{Health: model.Healthy}
	}
	r.catalog.Observe(r.t.Context(), r.view, metadata)
}

// pending returns the next batch: resources to ensure, or else those to delete.
func (r *rig) pending() (ensure, remove []model.Resource, err error) {
	r.observe()
	goal, err := catalog.Resources(r.view, r.catalog.Brokers)
	if err != nil {
		return nil, nil, err
	}
	gone := maps.Clone(r.view.State.Resources)
	for _, phase := range []model.Phase{model.After, model.Between, model.Before} {
		due := slices.DeleteFunc(slices.Clone(goal), func(resource model.Resource) bool {
			delete(gone, resource.ID)
			_, drift := r.view.Facts.Resources[resource.ID]
			return resource.Phase != phase || !drift && r.view.State.Resources[resource.ID].Digest == resource.Digest
		})
		if len(due) > 0 {
			ensure = due
		}
	}
	if ensure != nil {
		return ensure, nil, nil
	}
	// The reverse order puts a broker's setting before the cluster's, on which it depends.
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(gone))) {
		remove = append(remove, gone[id])
	}
	return nil, remove, nil
}

// turn takes one batch, and returns its steps and its first error.
func (r *rig) turn() (steps []string, err error) {
	ensure, remove, err := r.pending()
	stored := r.view.State.Resources
	for _, resource := range ensure {
		steps = append(steps, "ensure "+resource.ID+": "+resource.Reason)
		intended := resource
		intended.Digest = ""
		stored[resource.ID] = intended
		if err := r.catalog.Ensure(r.t.Context(), r.view, resource); err != nil {
			return steps, err
		}
		stored[resource.ID] = resource
	}
	for _, resource := range remove {
		if !resource.Task {
			steps = append(steps, "remove "+resource.ID)
			if err := r.catalog.Delete(r.t.Context(), r.view, resource); err != nil {
				return steps, err
			}
		}
		delete(stored, resource.ID)
	}
	return steps, err
}

// apply converges, and checks the steps against prefixes of the wanted ones.
func (r *rig) apply(want ...string) {
	r.t.Helper()
	var all []string
	for range 10 {
		steps, err := r.turn()
		must(r.t, err)
		if all = append(all, steps...); len(steps) == 0 {
			break
		}
	}
	if !slices.EqualFunc(all, want, strings.HasPrefix) {
		r.t.Fatalf("the steps were %q, want %q", all, want)
	}
}

// fails checks that the next batch ends in an error with the code and the words.
func (r *rig) fails(code api.Code, words ...string) {
	r.t.Helper()
	_, err := r.turn()
	if !api.HasCode(err, code) {
		r.t.Fatalf("got %v, want an error that is %s", err, code)
	}
	contains(r.t, err.Error(), words...)
}

func (r *rig) waits(words ...string) {
	r.t.Helper()
	_, err := r.turn()
	if _, ok := errors.AsType[*model.NotYet](err); !ok {
		r.t.Fatalf("got %v, want to wait", err)
	}
	contains(r.t, err.Error(), words...)
}

// writes returns the changes to settings that the catalog has sent since the last call.
func (r *rig) writes() string {
	var all []string
	for _, request := range r.sent {
		if alter, ok := request.(*kmsg.IncrementalAlterConfigsRequest); ok && !alter.ValidateOnly {
			for _, change := range alter.Resources[0].Configs {
				all = append(all, alter.Resources[0].ResourceName+":"+change.Name+"="+text(change.Value))
			}
		}
	}
	r.sent = nil
	return strings.Join(all, " ")
}

// kindOf tells a topic's name from a broker's id and from the cluster's empty name.
func kindOf(name string) kmsg.ConfigResourceType {
	if strings.Trim(name, "0123456789") == "" {
		return kmsg.ConfigResourceTypeBroker
	}
	return kmsg.ConfigResourceTypeTopic
}

// meddle sets a key behind the catalog's back, and waits until it shows.
func (r *rig) meddle(name, key, value string) {
	r.t.Helper()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kindOf(name), ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}
	response, err := request.RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	if result := response.Resources[0]; result.ErrorCode != 0 {
		r.t.Fatalf("setting %s: %s", key, text(result.ErrorMessage))
	}
	if name == "" {
		name = "1"
	}
	eventually(r.t, key+" to show", func() bool { return r.inUse(name, key) == value })
}

func (r *rig) describe(name string, keys ...string) []kmsg.DescribeConfigsResponseResourceConfig {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kindOf(name), ResourceName: name, ConfigNames: keys}}
	response, err := request.RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	return response.Resources[0].Configs
}

func (r *rig) inUse(name, key string) string {
	for _, entry := range r.describe(name, key) {
		return text(entry.Value)
	}
	return text(nil)
}

// partitions returns how many a topic has, or zero.
func (r *rig) partitions(name string) int {
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	for _, topic := range metadata.Topics {
		if *topic.Topic == name {
			return len(topic.Partitions)
		}
	}
	return 0
}

func (r *rig) createTopic(name string, partitions int, replicas int16) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: replicas}}
	_, err := request.RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	eventually(r.t, name+" to exist", func() bool { return r.partitions(name) == partitions })
}

// acls returns a principal's rules, each as OPERATION PATTERN TYPE NAME.
func (r *rig) acls(principal string) string {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Principal, request.Operation, request.PermissionType = &principal, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	var rules []string
	for _, resource := range response.Resources {
		for _, rule := range resource.ACLs {
			rules = append(rules, strings.ToLower(fmt.Sprintf("%s %s %s %s", rule.Operation, resource.ResourcePatternType, resource.ResourceType, resource.ResourceName)))
		}
	}
	slices.Sort(rules)
	return strings.Join(rules, ", ")
}

func (r *rig) allowAll(principal string) {
	request := kmsg.NewPtrCreateACLsRequest()
	request.Creations = []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "*", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}
	_, err := request.RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	eventually(r.t, "the ACL to show", func() bool { return strings.Contains(r.acls(principal), "all literal topic *") })
}

func (r *rig) hasPassword(user string) bool {
	response, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(r.t.Context(), r.kafka)
	must(r.t, err)
	return slices.ContainsFunc(response.Results, func(result kmsg.DescribeUserSCRAMCredentialsResponseResult) bool { return result.User == user })
}

func text(value *string) string {
	if value == nil {
		return "-"
	}
	return *value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, whole string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(whole, part) {
			t.Fatalf("%q lacks %q", whole, part)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
