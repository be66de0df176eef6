apiVersion: v1
kind: Namespace
metadata: {name: streams}
---
apiVersion: kafka.banzaicloud.io/v1beta1
kind: KafkaCluster
metadata:
  name: Shop.Events
  namespace: streams
  labels: {team: checkout}
spec:
  clusterImage: images.example/kafka:2.13-3.6.1
  zkAddresses: ["zk.streams:2181"]
  readOnlyConfig: |
    # A comment.
    num.partitions=6
    log.retention.hours = 48
    cruise.control.metrics.topic.auto.create=true
    inter.broker.protocol.version=3.6
    super.users=User:CN=ops
    ssl.keystore.password=hunter2-one
    listener.name.outside.plain.sasl.jaas.config=Plain required \
      user_app="hunter2-two";
  clusterWideConfig: |
    log.retention.hours=72
    min.insync.replicas=2
  envs:
    - {name: TZ, value: UTC}
    - {name: KAFKA_OPTS, value: -Dverbose=true}
    - {name: DB_PASSWORD, value: hunter2-three}
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  brokerConfigGroups:
    default:
      kafkaHeapOpts: -Xmx512M -Xms512M
      kafkaJvmPerfOpts: -XX:+UseG1GC -Dstore.password=hunter2-four
      config: num.io.threads=4
      tolerations: [{key: kafka, operator: Exists}]
      storageConfigs:
        - mountPath: /var/kafka/fast
          pvcSpec: {storageClassName: ssd, resources: {requests: {storage: 200Gi}}}
    spare:
      kafkaHeapOpts: -Xmx1G
  brokers:
    - {id: 10, brokerConfigGroup: default}
    - id: 11
      brokerConfigGroup: default
      readOnlyConfig: num.network.threads=6
    - id: 12
      brokerConfigGroup: default
      brokerConfig:
        kafkaHeapOpts: -Xmx3g
        storageConfigs: [{mountPath: /var/kafka/bulk, emptyDir: {}}]
  alertManagerConfig: {downScaleLimit: 2, upScaleLimit: 6}
  rollingUpgradeConfig: {failureThreshold: 1, concurrentBrokerRestartCountPerRack: 2}
  monitoringConfig: {jmxImage: images.example/jmx:1}
  cruiseControlConfig: {config: "webserver.http.port=8090"}
  rackAwareness: {labels: [topology.kubernetes.io/zone]}
  listenersConfig:
    internalListeners:
      - {name: replication, type: ssl, containerPort: 9091, usedForInnerBrokerCommunication: true}
      - {name: lead, type: ssl, containerPort: 29093, usedForControllerCommunication: true}
      - {name: open, type: ssl, sslClientAuth: none, containerPort: 29094}
    externalListeners:
      - {name: outside, type: sasl_plaintext, containerPort: 9094, externalStartingPort: 19000}
  somethingNew: {depth: 1}
status: {state: ClusterRunning}
---
apiVersion: v1
kind: List
items:
  - apiVersion: kafka.banzaicloud.io/v1alpha1
    kind: KafkaTopic
    metadata: {name: orders-topic, namespace: streams}
    spec:
      clusterRef: {name: Shop.Events}
      name: orders
      partitions: -1
      replicationFactor: 2
      config: {retention.ms: "0755", message.format.version: "3.0"}
  - apiVersion: kafka.banzaicloud.io/v1alpha1
    kind: KafkaUser
    metadata: {name: billing, namespace: apps}
    spec:
      clusterRef: {name: Shop.Events, namespace: streams}
      secretName: billing-tls
      createCert: false
      topicGrants:
        - {topicName: orders, accessType: read, patternType: any}
        - {topicName: bills., accessType: write, patternType: prefixed}
