package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/catalog"
)

// scenarios need one broker, and run on the fake and, one after another, on a real one.
func scenarios() map[string]func(*testing.T, *rig) {
	return map[string]func(*testing.T, *rig){
		"levels": settingLevels, "drift": settingDrift, "rejected": rejectedSetting, "together": settingsTogether,
		"min in sync": minInSync, "threads": threadPools, "masked file": maskedFile, "normalised": normalisedValues,
		"topic": topicLife, "takeover": topicTakeover, "rejected topic": rejectedTopic, "user": userLife, "principal": givenPrincipal,
	}
}

func TestScenarios(t *testing.T) {
	for name, scenario := range scenarios() {
		t.Run(name, func(t *testing.T) {
			r, _ := newFake(t, 1)
			scenario(t, r)
		})
	}
}

func settingLevels(t *testing.T, r *rig) {
	const key = "message.max.bytes"
	pool := r.spec.Pools["data"]
	r.spec.Config[key] = "2000000"
	r.apply("ensure setting message.max.bytes: message.max.bytes=2000000, applied live")
	pool.Config[key] = "3000000"
	r.apply("ensure setting message.max.bytes on data-1")
	equal(t, r.inUse("1", key), "3000000")
	pool.Nodes["data-1"] = api.Tuning{Config: settings{key: "4000000"}}
	r.apply("ensure setting message.max.bytes on data-1")
	equal(t, r.inUse("1", key), "4000000")
	equal(t, len(catalog.FileSettings(*r.spec, pool, "data-1")), 0)

	clear(pool.Nodes)
	clear(pool.Config)
	r.apply("ensure setting message.max.bytes: message.max.bytes is overridden", "remove setting message.max.bytes on data-1")
	equal(t, r.inUse("1", key), "2000000")
	clear(r.spec.Config)
	r.apply("remove setting message.max.bytes")
	equal(t, r.inUse("1", key), "1048588")
}

func settingDrift(t *testing.T, r *rig) {
	const key = "log.segment.bytes"
	r.spec.Config[key] = "200000000"
	r.apply("ensure setting " + key)
	r.meddle("", "log.index.interval.bytes", "5000")
	r.meddle("1", "log.cleaner.backoff.ms", "20000")
	r.apply()
	equal(t, catalog.LiveSettings(r.view, r.catalog.Brokers[0]), "in-sync")

	r.meddle("", key, "300000000")
	r.observe()
	equal(t, catalog.LiveSettings(r.view, r.catalog.Brokers[0]), "out-of-sync")
	r.apply("ensure setting log.segment.bytes: log.segment.bytes is 300000000 on data-1, and should be 200000000")
	r.meddle("1", key, "400000000")
	r.writes()
	r.apply("ensure setting log.segment.bytes: log.segment.bytes is overridden with 400000000 on data-1")
	equal(t, r.writes(), "1:log.segment.bytes=-")
	equal(t, r.inUse("1", key), "200000000")
	equal(t, r.inUse("1", "log.index.interval.bytes"), "5000")
	equal(t, r.inUse("1", "log.cleaner.backoff.ms"), "20000")
}

func rejectedSetting(t *testing.T, r *rig) {
	const key = "log.cleaner.delete.retention.ms"
	r.meddle("", key, "999999999")
	r.spec.Config[key] = "soon"
	r.fails(api.CodeFailed, key+"=soon", "Not a number of type LONG")
	equal(t, r.view.State.Resources["setting "+key].Phase, "before")
	// The undo must not take away the value that somebody else had set.
	clear(r.spec.Config)
	r.apply("remove setting " + key)
	equal(t, r.inUse("1", key), "999999999")
}

func settingsTogether(t *testing.T, r *rig) {
	r.spec.Config["max.connections.per.ip"], r.spec.Config["max.connections.per.ip.overrides"] = "0", "127.0.0.1:1000"
	r.apply("ensure setting max.connections.per.ip:", "ensure setting max.connections.per.ip.overrides")
	equal(t, r.inUse("1", "max.connections.per.ip"), "0")
	clear(r.spec.Config)
	r.apply("remove setting max.connections.per.ip.overrides", "remove setting max.connections.per.ip")
	equal(t, r.inUse("1", "max.connections.per.ip") != "0", true)
}

func minInSync(t *testing.T, r *rig) {
	const key = "min.insync.replicas"
	r.spec.Config[key] = "1"
	r.apply("ensure setting " + key)
	equal(t, r.writes(), "")
	r.spec.Config[key] = "2"
	r.apply("ensure setting " + key)
	r.spec.Config[key] = "02"
	r.apply("ensure setting " + key)
	clear(r.spec.Config)
	r.apply("remove setting " + key)
	equal(t, r.writes(), ":min.insync.replicas=2 :min.insync.replicas=1")
}

func threadPools(t *testing.T, r *rig) {
	const key = "num.io.threads"
	r.spec.Config[key] = "4"
	r.apply("ensure setting " + key)
	r.spec.Config[key] = "16"
	r.apply("ensure setting " + key)
	equal(t, r.writes(), ":num.io.threads=4 :num.io.threads=8 :num.io.threads=16")

	r.meddle("1", key, "32")
	r.meddle("1", key, "64")
	r.apply("ensure setting " + key)
	equal(t, r.writes(), "1:num.io.threads=32 1:num.io.threads=-")

	// A size too far from the default goes in the file, and the dynamic one goes before the restart.
	r.spec.Config[key] = "40"
	ensure, _, err := r.pending()
	must(t, err)
	equal(t, ensure[0].Phase, "before")
	r.apply("ensure overrides "+key, "remove setting "+key)
	equal(t, r.writes(), ":num.io.threads=-")
}

func maskedFile(t *testing.T, r *rig) {
	r.spec.Config["log.retention.hours"] = "100"
	r.apply()
	r.meddle("", "log.retention.ms", "7000000")
	r.meddle("1", "log.retention.ms", "8000000")
	r.apply("ensure overrides log.retention.ms")
	equal(t, r.writes(), "1:log.retention.ms=- :log.retention.ms=-")
}

func normalisedValues(_ *testing.T, r *rig) {
	r.spec.Config = settings{
		"listener.name.admin.max.connections": "500", "log.cleaner.min.cleanable.ratio": ".00001",
		"log.cleanup.policy": "compact, delete", "log.preallocate": "FALSE", "log.roll.ms": "+0600000",
	}
	r.spec.Kafka.Topics["odd"] = api.Topic{Partitions: 1, Replicas: 1, Config: settings{
		"cleanup.policy": "compact, delete", "min.cleanable.dirty.ratio": ".00001", "preallocate": "FALSE", "retention.ms": "+0600000",
	}}
	r.apply("ensure setting", "ensure setting", "ensure setting", "ensure setting", "ensure setting", "ensure topic odd")
	clear(r.spec.Config)
	r.apply("remove setting", "remove setting", "remove setting", "remove setting", "remove setting")
}

func topicLife(t *testing.T, r *rig) {
	topics := r.spec.Kafka.Topics
	topics["orders"] = api.Topic{Partitions: 2, Replicas: 1, Config: settings{"retention.ms": "5000000"}}
	r.apply("ensure topic orders: 2 partitions of 1 replica, retention.ms=5000000")
	equal(t, r.view.State.Resources["topic orders"].DeleteRisk, api.RiskDataLoss)
	r.meddle("orders", "retention.ms", "6000000")
	r.meddle("orders", "leader.replication.throttled.replicas", "0:1")
	r.apply("ensure topic orders: retention.ms is 6000000, and should be 5000000")

	topics["orders"] = api.Topic{Partitions: 4, Replicas: 1, Config: settings{"segment.ms": "7000000"}}
	r.apply("ensure topic orders: partitions 2 to 4, segment.ms=7000000, retention.ms is reset")
	equal(t, r.partitions("orders"), 4)
	equal(t, r.inUse("orders", "retention.ms"), "604800000")
	equal(t, r.inUse("orders", "leader.replication.throttled.replicas"), "0:1")

	topics["orders"] = api.Topic{Partitions: 3, Replicas: 1}
	r.fails(api.CodeInvalid, "topic orders has 4 partitions", "cannot shrink it to 3")
	topics["orders"] = api.Topic{Partitions: 4, Replicas: 2}
	r.fails(api.CodeInvalid, "topic orders has 2 replicas", "1 broker")

	topics["orders"] = api.Topic{Partitions: 4, Replicas: 1, Config: settings{"segment.ms": "7000000"}}
	must(t, r.catalog.Delete(t.Context(), r.view, r.view.State.Resources["topic orders"]))
	must(t, r.catalog.Delete(t.Context(), r.view, r.view.State.Resources["topic orders"]))
	r.apply("ensure topic orders: it is declared, and does not exist")
	clear(topics)
	r.apply("remove topic orders")
	equal(t, r.partitions("orders"), 0)
}

func topicTakeover(t *testing.T, r *rig) {
	r.createTopic("legacy", 3, 1)
	r.meddle("legacy", "retention.ms", "-1")
	r.apply()
	r.spec.Kafka.Topics["legacy"] = api.Topic{Partitions: 2, Replicas: 1}
	r.fails(api.CodeInvalid, "topic legacy has 3 partitions")
	r.spec.Kafka.Topics["legacy"] = api.Topic{Partitions: 3, Replicas: 1}
	r.apply("ensure topic legacy: it exists, and is taken over")
	equal(t, r.inUse("legacy", "retention.ms"), "-1")

	grow := kmsg.NewPtrCreatePartitionsRequest()
	grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "legacy", Count: 5}}
	_, err := grow.RequestWith(t.Context(), r.kafka)
	must(t, err)
	eventually(t, "the partitions", func() bool { return r.partitions("legacy") == 5 })
	r.apply()
	contains(t, fmt.Sprint(r.view.Facts.Warnings), "topic legacy has 5 partitions where 3 are declared")
	clear(r.spec.Kafka.Topics)
	r.apply("remove topic legacy")
}

func rejectedTopic(t *testing.T, r *rig) {
	topics := r.spec.Kafka.Topics
	topics["audit"] = api.Topic{Partitions: 1, Replicas: 1, Config: settings{"retention.ms": "soon"}}
	r.fails(api.CodeFailed, "topic audit", "Not a number of type LONG")
	topics["audit"] = api.Topic{Partitions: 1, Replicas: 1}
	r.apply("ensure topic audit")
	r.meddle("audit", "retention.ms", "-1")
	topics["audit"] = api.Topic{Partitions: 2, Replicas: 1, Config: settings{"retention.ms": "soon"}}
	r.fails(api.CodeFailed, "retention.ms=soon for topic audit")
	topics["audit"] = api.Topic{Partitions: 1, Replicas: 1}
	r.apply("ensure topic audit")
	equal(t, r.partitions("audit"), 1)
	equal(t, r.inUse("audit", "retention.ms"), "-1")
}

func userLife(t *testing.T, r *rig) {
	users := r.spec.Kafka.Users
	r.allowAll("User:stranger")
	users["billing"] = api.User{Grants: []api.TopicGrant{{Topic: "orders", Access: "read", Group: "bill"}}}
	r.apply("ensure user billing: 1 grant")
	reader := "describe literal topic orders, describe prefixed group bill, describe_configs literal topic orders, read literal topic orders, read prefixed group bill"
	equal(t, r.acls("User:billing"), reader)
	equal(t, r.hasPassword("billing"), false)
	r.allowAll("User:billing")
	r.apply("ensure user billing: it has the undeclared ACL")
	equal(t, r.acls("User:billing"), reader)

	r.spec.Kafka.Listeners["people"] = api.Listener{Port: 9094, Security: api.SecuritySCRAM}
	users["billing"] = api.User{Grants: []api.TopicGrant{{Topic: "pay", Access: "write", Pattern: "prefixed"}}}
	r.apply("ensure user billing: 1 grant and a password")
	equal(t, r.acls("User:billing"), "describe prefixed topic pay, describe_configs prefixed topic pay, write prefixed topic pay")
	equal(t, r.hasPassword("billing"), true)
	for _, ref := range []string{"one", "two"} {
		users["billing"] = api.User{Password: &api.Secret{Ref: ref}, Grants: users["billing"].Grants}
		r.apply("ensure user billing")
	}
	equal(t, strings.Contains(fmt.Sprint(r.view), "marker"), false)

	delete(r.spec.Kafka.Listeners, "people")
	r.apply("ensure user billing")
	equal(t, r.hasPassword("billing"), false)
	r.spec.Kafka.Listeners["people"] = api.Listener{Port: 9094, Security: api.SecuritySCRAM}
	r.apply("ensure user billing")
	stored := r.view.State.Resources["user billing"]
	clear(users)
	r.apply("remove user billing")
	must(t, r.catalog.Delete(t.Context(), r.view, stored))
	equal(t, r.acls("User:billing"), "")
	equal(t, r.hasPassword("billing"), false)
	equal(t, r.acls("User:stranger"), "all literal topic *")
}

func givenPrincipal(t *testing.T, r *rig) {
	users, grants := r.spec.Kafka.Users, []api.TopicGrant{{Topic: "*", Access: "write"}}
	const writer = "describe literal topic *, describe_configs literal topic *, write literal topic *"
	users["shop"] = api.User{Principal: "CN=old,O=Shop", Grants: grants}
	r.apply("ensure user shop")
	users["shop"] = api.User{Principal: "CN=new,O=Shop", Grants: grants}
	r.apply("ensure user shop")
	equal(t, r.acls("User:CN=old,O=Shop")+r.acls("User:shop"), "")
	users["store"] = users["shop"]
	delete(users, "shop")
	r.apply("ensure user store", "remove user shop")
	equal(t, r.acls("User:CN=new,O=Shop"), writer)
	equal(t, r.hasPassword("store"), false)
}
