# Upgrades every etcd 3.6 cluster: one first, then a tenth, then the rest.
# To see what it would do: drover rollout start -f examples/rollout.yaml --dry-run
apiVersion: drover/v1
rollout: etcd-3-7
select:
  include: [{kind: etcd, version: 3.6}]
  exclude: [{name: "legacy-.*"}]
change: {version: 3.7.4}
waves:
  - {size: 1, soak: 10s}
  - {size: 10%, approval: true}
  - {size: rest, parallel: 20}
failureBudget: 0
