// Package catalog keeps a Kafka cluster's live settings, topics and users as they are declared.
//
// Check, FileSettings, Resources and Identify are pure. A Catalog reads and changes the cluster.
//
// Observe reports only drift. A resource that is as declared keeps its stored digest, so one that
// was never ensured is due even if it exists: that is how it is taken over.
package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// The kinds of resource. An ID is the kind, a space and a name.
const (
	kindSetting   = "setting"
	kindOverrides = "overrides"
	kindTopic     = "topic"
	kindUser      = "user"
)

// drifted is the observed digest of a resource that is not as declared.
const drifted = "drifted"

// A Broker is a node of the target that has the broker role. Those on their way out are not listed.
type Broker struct {
	Member model.MemberID
	Pool   string
	ID     int32
}

// Resources returns the goal's live settings, topics and users. An *api.Error refuses the target.
func Resources(view *model.View, brokers []Broker) ([]model.Resource, error) {
	// Work that waits for brokers must not come before the steps that start them.
	early := model.Between
	if slices.ContainsFunc(brokers, func(b Broker) bool { return healthy(view, b) }) {
		early = model.Before
	}
	topics, err := topicResources(view, len(brokers), early)
	if err != nil {
		return nil, err
	}
	return slices.Concat(settingResources(view, brokers, early), topics, userResources(view, early)), nil
}

// Owns reports whether a resource is one for Ensure and Delete.
func Owns(resource model.Resource) bool {
	return slices.Contains([]string{kindSetting, kindOverrides, kindTopic, kindUser}, resource.Kind)
}

// A Catalog reads and changes one cluster. It keeps nothing between calls.
type Catalog struct {
	// Client is an administrator's. It routes requests as a *kgo.Client does.
	Client  kmsg.Requestor
	Brokers []Broker
	// Passwords is needed only for users of a scram listener.
	Passwords driver.Passwords
	// SetReplicas gives each partition of a topic that many replicas. It answers model.NotYet
	// until they are all in place.
	SetReplicas func(ctx context.Context, topic string, replicas int) error
	// Place chooses the brokers for count new partitions. If it is nil, Kafka chooses.
	Place func(ctx context.Context, topic string, count, replicas int) ([][]int32, error)

	// patience, if set, replaces defaultPatience.
	patience time.Duration
}

// Observe adds to Facts.Resources, Facts.Values and Facts.Warnings, given a fresh answer about all
// topics. What it cannot read it leaves out.
func (c Catalog) Observe(ctx context.Context, view *model.View, metadata *kmsg.MetadataResponse) {
	if metadata == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	parts := []func(*findings){
		func(f *findings) { c.observeSettings(ctx, view, metadata, f) },
		func(f *findings) { c.observeTopics(ctx, view, metadata, f) },
		func(f *findings) { c.observeUsers(ctx, view, f) },
	}
	all := make([]findings, len(parts))
	var group together.Group
	for i, observe := range parts {
		all[i] = findings{drift: map[string]string{}, values: map[string]string{}}
		group.Go(func() { observe(&all[i]) })
	}
	group.Wait()
	for _, found := range all {
		for id, how := range found.drift {
			view.Facts.Resources[id], view.Facts.Values[driftKey(id)] = drifted, how
		}
		maps.Copy(view.Facts.Values, found.values)
		view.Facts.Warnings = append(view.Facts.Warnings, found.warnings...)
	}
}

// findings are what one part of an observation saw.
type findings struct {
	// drift says, by resource, how it differs from what is declared.
	drift, values map[string]string
	warnings      []string
}

// Ensure makes a resource as the view's target declares it. It may answer model.NotYet.
func (c Catalog) Ensure(ctx context.Context, view *model.View, resource model.Resource) error {
	switch name := nameOf(resource); resource.Kind {
	case kindSetting:
		return c.ensureSetting(ctx, view, name)
	case kindOverrides:
		return c.removeOverrides(ctx, view, name)
	case kindTopic:
		return c.ensureTopic(ctx, view, name, resource.Parts)
	case kindUser:
		return c.ensureUser(ctx, view, name, resource.Parts)
	}
	return api.Errorf(api.CodeInternal, "%s is no setting, topic or user", resource.ID)
}

// Delete takes back a resource that is no longer declared. It may answer model.NotYet.
func (c Catalog) Delete(ctx context.Context, view *model.View, resource model.Resource) error {
	switch name := nameOf(resource); resource.Kind {
	case kindSetting:
		return c.deleteSetting(ctx, view, name, newLedger(resource, nil))
	case kindTopic:
		return c.deleteTopic(ctx, name)
	case kindUser:
		return c.deleteUser(ctx, view, name, newLedger(resource, nil))
	}
	return api.Errorf(api.CodeInternal, "%s is no setting, topic or user", resource.ID)
}

func idOf(kind, name string) string { return kind + " " + name }

func nameOf(resource model.Resource) string {
	return strings.TrimPrefix(resource.ID, resource.Kind+" ")
}

func driftKey(id string) string { return "catalog/drift/" + id }

// reasonFor prefers drift as the reason for a step, unless the declaration changed as well.
func reasonFor(view *model.View, id, digest, declared string) string {
	if how := view.Facts.Values[driftKey(id)]; how != "" && view.State.Resources[id].Digest == digest {
		return how
	}
	return declared
}

func healthy(view *model.View, broker Broker) bool {
	return view.Facts.Members[broker.Member].Health == model.Healthy
}

// declared returns the spec's listeners, topics and users, which may be none.
func declared(spec api.Spec) api.Kafka {
	if spec.Kafka == nil {
		return api.Kafka{}
	}
	return *spec.Kafka
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
