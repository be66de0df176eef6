# Three etcd members on this computer, with mutual TLS.
#   drover apply -f examples/etcd.yaml
apiVersion: drover/v1
name: quickstart
clusters:
  coord:
    kind: etcd
    version: 3.6.17 # Try 3.7.4 and apply again: the members upgrade one at a time.
    source: registry # Built from etcd's Go modules, through your module proxy.
    pools:
      main:
        count: 3 # Try 5, then 3 again.
