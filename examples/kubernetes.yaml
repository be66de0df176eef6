# Three control nodes, two workers and a balancer, each a sandbox host on this computer. It needs root.
# drover apply -f examples/kubernetes.yaml
apiVersion: drover/v1
name: shop-apps
clusters:
  apps:
    kind: kubernetes
    version: 1.33.4
    source: registry
    pools:
      control: {roles: [control-plane], count: 3, provider: sandbox}
      work: {roles: [worker], count: 2, provider: sandbox, labels: {tier: web}}
      edge: {roles: [balancer], count: 1, provider: sandbox}
    balancers:
      api: {pool: edge, port: 6443, target: api}
      # This reaches a Service with nodePort 30080.
      web: {pool: edge, port: 80, target: {pools: [work], port: 30080}}
    # Sandbox hosts reach no registry, so pods need their images in an archive:
    # kubernetes:
    #   images:
    #     pause: example.test/pause:1
    #     archives: {apps: {path: images.tar}}
