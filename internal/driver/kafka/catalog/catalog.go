// Package catalog keeps a Kafka cluster's live settings, topics and users as they are declared.
//
// Check, FileSettings, Resources and Identify are pure. A Catalog reads and changes the cluster.
package catalog

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// PrincipalRules is every node's ssl.principal.mapping.rules. A certificate whose subject is a
// common name alone is User:NAME, as over SCRAM; any other keeps its whole subject. Grants also
// need authorizer.class.name on every node, whether or not users are declared.
const PrincipalRules = `RULE:^CN=([^,]+)$/$1/,DEFAULT`

// A Broker is a node of the target that has the broker role. Those on their way out are not listed.
type Broker struct {
	Member model.MemberID
	Pool   string
	ID     int32
}

// Check reports what is wrong with a spec's topics, users and live settings, once its pools and
// listeners are filled in. The form of keys, and those that Drover owns, are the caller's to check.
func Check(spec api.Spec) []api.Problem { return nil }

// FileSettings returns the declared settings that belong in a node's file, and so need a restart.
func FileSettings(spec api.Spec, pool api.Pool, node string) map[string]string { return nil }

// Resources returns the goal's live settings, topics and users. An *api.Error refuses the target.
func Resources(view *model.View, brokers []Broker) ([]model.Resource, error) { return nil, nil }

// Owns reports whether a resource is one for Ensure and Delete.
func Owns(resource model.Resource) bool { return false }

// LiveSettings says of a broker's live settings whether they are in-sync, out-of-sync or unknown.
func LiveSettings(view *model.View, broker Broker) string { return "" }

// Identify says what a declared user's credentials are made from.
func Identify(spec api.Spec, user string) (driver.Identity, error) { return driver.Identity{}, nil }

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
}

// Observe adds to Facts.Resources and Facts.Values, given a fresh answer about all topics.
// What it cannot read it leaves out.
func (c Catalog) Observe(ctx context.Context, view *model.View, metadata *kmsg.MetadataResponse) {}

// Ensure makes a resource as the view's target declares it. It may answer model.NotYet.
func (c Catalog) Ensure(ctx context.Context, view *model.View, resource model.Resource) error {
	return nil
}

// Delete takes back a resource that is no longer declared. It may answer model.NotYet.
func (c Catalog) Delete(ctx context.Context, view *model.View, resource model.Resource) error {
	return nil
}
