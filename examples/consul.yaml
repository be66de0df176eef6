# A package of a quorum that keeps data. It needs micromamba. Consul runs with no TLS and no ACLs.
#   drover apply -f examples/consul.yaml
#   drover run consul put key=greeting value=hello; drover run consul get key=greeting
apiVersion: drover/v1
name: consul
clusters:
  consul:
    kind: app
    package: ./consul
    version: 1.7.3
    config: {max-value-bytes: 524288}
