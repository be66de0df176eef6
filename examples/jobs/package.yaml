apiVersion: drover/v1
name: jobs
version: 1.0.0
description: A job queue in a linked etcd. Its API takes texts, and its workers count their words.

software:
  versions: [1.0.0]

links:
  store: {kind: etcd, description: Holds the jobs and their results.}

settings:
  properties:
    port: {type: integer, minimum: 1024, maximum: 65535, default: 8080, change: never}
    poll-ms: {type: integer, minimum: 10, default: 200, description: How often a worker looks for jobs.}

roles:
  worker:
    count: {default: 2}
    guard: 1
    ports: {health: 8081}
    run: [/usr/bin/env, python3, -u, live/jobs.py, worker, "{{ .Node.Address }}", "{{ .Ports.health }}", '{{ index .Settings "poll-ms" }}']
    reloadSignal: HUP
    files: &files
      jobs.py: {from: jobs.py}
      store.json:
        change: reload
        text: |
          {
            "endpoints": {{ join " " .Links.store.Endpoints.client | quote }},
            "ca": {{ quote .Links.store.Env.ETCDCTL_CACERT }},
            "cert": {{ quote .Links.store.Env.ETCDCTL_CERT }},
            "key": {{ quote .Links.store.Env.ETCDCTL_KEY }},
            "prefix": {{ quote .Cluster }}
          }
    probes:
      ready: {http: /ready}

  api:
    count: {default: 2}
    guard: 1
    ports: {http: "{{ .Settings.port }}"}
    run: [/usr/bin/env, python3, -u, live/jobs.py, api, "{{ .Node.Address }}", "{{ .Ports.http }}"]
    reloadSignal: HUP
    files: *files
    probes:
      ready: {http: /ready}

endpoints:
  http: {role: api, scheme: http}

env:
  JOBS_URL: "{{ first .Endpoints.http }}/jobs"
example: curl -d "count these words" "$JOBS_URL/first" && sleep 1 && curl "$JOBS_URL/first"
