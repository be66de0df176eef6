# What the Prometheus exporter makes of ZooKeeper's beans. Those of single connections are left out.
lowercaseOutputName: true
excludeObjectNames: ["org.apache.ZooKeeperService:name3=Connections,*"]
rules:
  - pattern: 'org.apache.ZooKeeperService<name0=\w+><>(QuorumSize)'
    name: zookeeper_$1
  - pattern: 'org.apache.ZooKeeperService<name0=\w+, name1=[\w.]+, name2=(\w+)(?:, name3=InMemoryDataTree)?><>(\w+)'
    name: zookeeper_$2
    labels: {state: $1}
