//go:build e2e

package kafka_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

const metricsPort = 9404

// refusal is the broker's reason for not starting with a restartSetting of a minute.
const refusal = "replica.socket.timeout.ms should always be at least"

// All that needs only one node: listeners, users, topics, settings, certificates, metrics and secrets.
func TestCatalog(t *testing.T) {
	c := described(t, combined(1))
	commandLines := c.SampleCommandLines()
	c.Setenv("BILLING_PASSWORD", markerPassword)
	c.Set("min.insync.replicas", "1")
	c.Set(liveSetting, "86400000")
	c.Spec.Metrics = &api.Metrics{Port: metricsPort}
	c.Spec.Kafka = &api.Kafka{
		Listeners: listeners(t),
		Topics:    map[string]api.Topic{orders: {Partitions: 2, Replicas: 1}, "audit": {Partitions: 1, Replicas: 1}},
		Users: map[string]api.User{
			"billing": {Password: &api.Secret{Env: "BILLING_PASSWORD"}, Grants: []api.TopicGrant{{Topic: orders, Access: "read", Group: "billing"}}},
			"guests":  {Principal: "ANONYMOUS", Grants: []api.TopicGrant{{Topic: "audit", Access: "write"}}},
			"shop":    {Grants: []api.TopicGrant{{Topic: "ord", Pattern: "prefixed", Access: "write"}}},
		},
	}
	c.create()
	harness.Must(t, c.access().Send(t, orders, "first"))

	c.stage("Listeners", useListeners)
	c.stage("AdvertisedAddress", useAdvertisedAddress)
	c.stage("Grants", enforceGrants)
	c.stage("ChangeUsers", changeUsers)
	c.stage("Topics", changeTopics)
	c.stage("Drift", mendDrift)
	c.stage("RejectedLiveSetting", rejectLiveSetting)
	c.stage("OneReplicaIsOutage", nameOutage)
	c.stage("Metrics", scrapeMetrics)
	c.stage("Backups", refuseBackups)
	c.stage("RotateCertificates", rotateCertificates)
	c.stage("RefusedRestartSetting", undoRefusedSetting)
	c.stage("CorrectCrashLoop", correctCrashLoop)
	c.stage("RotateCA", rotateCA)
	c.stage("Secrets", func(c *cluster) { keepSecrets(c, commandLines()) })
}

func changeTopics(c *cluster) {
	admin, via, pids, topics := c.admin(), c.access(), c.PIDs(), c.Spec.Kafka.Topics
	for _, name := range []string{"legacy", "foreign"} {
		admin.createTopic(name, c.ids("main-1"))
		admin.setOnTopic(name, "retention.ms", "7200000")
		harness.Must(c.T, via.Send(c.T, name, "kept"))
	}
	c.RequireNothingToDo()

	// One topic grows and gets a setting, and another is taken over.
	topics[orders] = api.Topic{Partitions: 4, Replicas: 1, Config: map[string]string{"max.message.bytes": "500000"}}
	topics["legacy"] = api.Topic{Partitions: 2, Replicas: 1, Config: map[string]string{"retention.ms": "3600000"}}
	c.Apply()
	admin.awaitPartitions(orders, 4)
	admin.awaitPartitions("legacy", 2)
	admin.awaitSetting("max.message.bytes", "500000", orders)
	admin.awaitSetting("retention.ms", "3600000", "legacy")
	requireSame(c.T, "the records of a topic that was taken over", via.ReadAll(c.T, "legacy"), []string{"kept"})

	topics[orders] = api.Topic{Partitions: 3, Replicas: 1}
	c.Try(c.Applying()...).Complains(harness.BadInput, orders, "partitions")
	topics[orders] = api.Topic{Partitions: 4, Replicas: 1}

	delete(topics, "legacy")
	c.Try(c.Applying()...).Exits(harness.Consent).Says("data-loss", "legacy")
	admin.awaitPartitions("legacy", 2)
	c.Apply("--allow", "data-loss")
	admin.awaitPartitions("legacy", 0)
	admin.awaitSetting("max.message.bytes", "1048588", orders)

	admin.awaitSetting("retention.ms", "7200000", "foreign")
	requireSame(c.T, "the records of an undeclared topic", via.ReadAll(c.T, "foreign"), []string{"kept"})
	c.requireConverged()
	c.RequireUntouched(pids)
}

// Someone overrides a declared setting on one broker, which no restart would clear, and changes a
// topic's. Both are seen and mended.
func mendDrift(c *cluster) {
	c.Spec.Kafka.Topics["audit"] = api.Topic{Partitions: 1, Replicas: 1, Config: map[string]string{"retention.ms": "3600000"}}
	c.Apply()
	admin, pids := c.admin(), c.PIDs()
	admin.setOnBroker(c.broker("main-1").ID, liveSetting, "172800000")
	admin.setOnTopic("audit", "retention.ms", "7200000")
	harness.Equal(c.Home, "live settings", c.broker("main-1").LiveSettings, "out-of-sync")
	c.Try("plan", "-f", c.File(), "--check").Exits(harness.Differs).Says(liveSetting, "audit")

	c.Apply()
	admin.awaitSetting(liveSetting, c.Spec.Config[liveSetting], admin.brokerIDs()...)
	admin.awaitSetting("retention.ms", "3600000", "audit")
	c.requireConverged()
	c.RequireUntouched(pids)
}

// A live setting that the broker rejects fails with its message. A restart is no fallback.
func rejectLiveSetting(c *cluster) {
	pids := c.PIDs()
	c.Set("compression.type", "squash")
	c.Try(c.Applying()...).Complains(harness.Failed, "Invalid value squash for configuration compression.type")
	delete(c.Spec.Config, "compression.type")
	c.requireConverged()
	c.RequireUntouched(pids)
}

func nameOutage(c *cluster) {
	pids := c.PIDs()
	c.Set(restartSetting, "400")
	c.requireOutage(orders)
	c.Try(c.Applying()...).Complains(harness.Consent, "--allow outage")
	delete(c.Spec.Config, restartSetting)
	c.RequireUntouched(pids)
}

func scrapeMetrics(c *cluster) {
	url := "http://" + net.JoinHostPort(c.Node("main-1").Address, fmt.Sprint(metricsPort)) + "/metrics"
	request, err := http.NewRequestWithContext(kafkaclient.Bounded(c.T), http.MethodGet, url, nil)
	harness.Must(c.T, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	harness.Must(c.T, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	harness.Must(c.T, err)
	names := strings.ReplaceAll(strings.ToLower(string(page)), "_", "")
	for _, metric := range []string{"underreplicatedpartitions", "activecontrollercount", "messagesin", "jvmmemory"} {
		harness.Equal(c.Home, "the metrics have "+metric, strings.Contains(names, metric), true)
	}
}

func refuseBackups(c *cluster) {
	c.Try("backup", "create", c.Name).Complains(harness.BadInput, "does not back up kafka")
	c.Try("backup", "import", c.Name, c.Write("backup", []byte("data"))).Complains(harness.BadInput, "does not back up kafka")
}

// A setting with which the broker will not start fails with its last words, and is undone.
func undoRefusedSetting(c *cluster) {
	c.Set(restartSetting, "60000")
	c.Try(c.Applying("--allow", "outage")...).Complains(harness.Failed, refusal)
	delete(c.Spec.Config, restartSetting)
	c.requireConverged()
	harness.Equal(c.Home, "the data is there", slices.Contains(c.access().ReadAll(c.T, orders), "first"), true)
}

// A broker that keeps crashing takes the corrected setting, though it can answer no question.
func correctCrashLoop(c *cluster) {
	c.Spec.Update.OnFailure = api.OnFailurePause
	c.Set(restartSetting, "60000")
	c.Try(c.Applying("--allow", "outage")...).Complains(harness.Failed, refusal)
	harness.Equal(c.Home, "state", c.Operations()[0].State, api.OperationPaused)

	c.Spec.Update.OnFailure = ""
	c.Set(restartSetting, "400")
	c.Apply("--allow", "outage")
	admin := c.admin()
	admin.awaitSetting(restartSetting, "400", admin.brokerIDs()...)
	c.requireConverged()
}
