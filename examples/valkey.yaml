# A Valkey primary with two replicas on this computer, and a sentinel beside each. It needs micromamba.
apiVersion: drover/v1
name: valkey
clusters:
  cache:
    kind: app
    package: valkey
    version: 9.0.3
    source: registry
    config: {maxmemory: 256mb}
    pools:
      main: {count: 3}
