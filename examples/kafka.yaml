# Three nodes on this computer, each a controller and a broker in a zone of its own.
# drover apply -f examples/kafka.yaml
apiVersion: drover/v1
name: shop-events
clusters:
  events:
    kind: kafka
    version: 4.2.2
    source: registry
    config:
      min.insync.replicas: 2
    pools:
      main:
        count: 3
        zones: [a, b, c]
        # Enough for a trial. Production brokers want several Gi, and no jvmOptions.
        heap: 256Mi
        jvmOptions: ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    kafka:
      topics:
        orders: {partitions: 6, replicas: 3}
      users:
        billing:
          grants: [{topic: orders, access: read}]
