//go:build e2e

// Package imported_test runs what drover import prints.
package imported_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func samples(t *testing.T) string {
	folder, err := filepath.Abs("../../internal/importer/testdata")
	harness.Must(t, err)
	return folder
}

// DROVER_E2E_IMPORTS names a folder of more files to try, such as the other tools' own samples.
func TestShortEachFileValidatesOrIsRefusedByName(t *testing.T) {
	h := harness.New(t)
	h.Write("other/deployment.yaml", []byte("apiVersion: apps/v1\nkind: Deployment\n"))
	known := regexp.MustCompile(`(?m)^kind: (InputManifest|KafkaCluster|KafkaTopic|KafkaUser)$`)
	imported := 0
	for _, folder := range append(strings.Fields(os.Getenv("DROVER_E2E_IMPORTS")), samples(t), h.Path("other")) {
		harness.Must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".yaml" {
				return err
			}
			if content := h.Read(path); !known.Match(content) {
				kind := regexp.MustCompile(`(?m)^kind: (\w+)`).FindSubmatch(content)[1]
				harness.Equal(h, "output", h.Try("import", path).Complains(harness.BadInput, "the kind "+string(kind)).Stdout, "")
				return nil
			}
			// No placeholder has a value, and no program or host exists.
			h.Feed(h.Run("import", path).Stdout, "validate", "-f", "-")
			h.Feed(h.Run("import", path, "-o", "json").Stdout, "validate", "-f", "-")
			imported++
			return nil
		}))
	}
	if t.Logf("%d files were imported", imported); imported < 2 {
		t.Error("the samples were not found")
	}
}

const koperatorFiles = `
apiVersion: kafka.banzaicloud.io/v1beta1
kind: KafkaCluster
metadata: {name: events}
spec:
  clusterImage: images.example/kafka:2.13-3.3.2
  zkAddresses: ["zk:2181"]
  readOnlyConfig: |
    auto.create.topics.enable=false
    inter.broker.protocol.version=3.3
  monitoringConfig: {jmxImage: images.example/jmx:1}
  brokerConfigGroups:
    default:
      kafkaHeapOpts: -Xmx256M -Xms256M
      storageConfigs: [{mountPath: /data, pvcSpec: {resources: {requests: {storage: 5Gi}}}}]
  brokers: [{id: 0, brokerConfigGroup: default}, {id: 1, brokerConfigGroup: default}]
  listenersConfig:
    internalListeners: [{name: inside, type: ssl, containerPort: 29092, usedForInnerBrokerCommunication: true}]
---
apiVersion: kafka.banzaicloud.io/v1alpha1
kind: KafkaTopic
metadata: {name: orders}
spec: {clusterRef: {name: events}, name: orders, partitions: 2, replicationFactor: 2}
---
apiVersion: kafka.banzaicloud.io/v1alpha1
kind: KafkaUser
metadata: {name: billing}
spec: {clusterRef: {name: events}, secretName: billing, topicGrants: [{topicName: orders, accessType: read}]}
`

func TestImportedKafkaServesItsTopicsAndUsers(t *testing.T) {
	c := &harness.Cluster{Home: harness.New(t), Name: "events"}
	c.Patience = harness.FetchPatience
	c.Feed(c.Feed(koperatorFiles, "import", "-").Stdout, "apply", "-f", "-", "--yes")

	harness.Must(t, kafkaclient.For(c).Send(t, "orders", "first"))
	billing := kafkaclient.For(c, "--user", "billing")
	harness.Must(t, billing.Receive(t, "orders", "bills", "first"))
	if err := billing.Send(t, "orders", "second"); err == nil || !strings.Contains(err.Error(), "AUTHORIZATION_FAILED") {
		t.Errorf("a user who may only read sends, and gets: %v", err)
	}
}
