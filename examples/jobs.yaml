# A package of two roles that keeps its data in another cluster. It needs python3.
#   drover apply -f examples/jobs.yaml
#   eval "$(drover env jobs)"; curl -d hello "$JOBS_URL/first"; curl "$JOBS_URL/first"
apiVersion: drover/v1
name: jobs
clusters:
  store:
    kind: etcd
    version: 3.6.17
    source: registry
    pools:
      main: {count: 3} # Try drover replace store main-1: jobs follows before the old address goes.
  jobs:
    kind: app
    package: ./jobs
    version: 1.0.0
    links: {store: store}
    pools:
      front: {roles: [api], count: 2}
      back: {roles: [worker], count: 2}
