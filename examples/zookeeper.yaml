# A ZooKeeper quorum on this computer. It needs Maven, and Java 17 or micromamba.
apiVersion: drover/v1
name: zookeeper
clusters:
  zk:
    kind: app
    package: zookeeper
    version: 3.8.7
    source: registry
    config: {heap: 256m}
    pools:
      main: {count: 3}
