# Five etcd members on this computer, with more of the options in docs/manifest.md.
#   drover apply -f examples/etcd-tuned.yaml
apiVersion: drover/v1
name: tuned
clusters:
  registry:
    kind: etcd
    version: 3.6.17
    source: registry
    labels: {env: staging, team: platform}
    protect: false # With true, nothing deletes the cluster until this is applied as false.

    # etcd's own setting names. Values reach it as typed.
    config:
      auto-compaction-mode: periodic
      auto-compaction-retention: 1h
      quota-backend-bytes: 4294967296
      snapshot-count: 20000

    update:
      settle: 5s # Each changed member stays healthy this long before the next is touched.
      timeout: 2m
      onFailure: pause # Leave a failed change for you to look at; rollback undoes it.

    tls:
      names: [registry.example.com] # Added to every serving certificate.
      # ca: {cert: {file: ca.crt}, key: {env: CA_KEY}} # Your own CA, in place of a new one.

    metrics: {port: 2381}

    pools:
      main:
        count: 5
        zones: [a, b, c] # On one computer these are only names.
        env: {GOGC: 200}
        nodes:
          main-1:
            config: {log-level: debug}
