# Three etcd members in Hetzner Cloud, one in each of three locations. With a Read & Write token in HCLOUD_TOKEN:
#   drover plan -f examples/hetzner.yaml       checks the token, type, image and zones, and changes nothing
#   drover apply -f examples/hetzner.yaml      makes servers and volumes, which Hetzner bills
#   drover destroy -f examples/hetzner.yaml    removes them, with the network, firewall and key
apiVersion: drover/v1
name: hetzner
providers:
  cloud:
    kind: hetzner
    token: {env: HCLOUD_TOKEN}
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    # firewall: {ssh: [192.0.2.0/24], clients: [192.0.2.0/24]} # Drover itself must be able to reach SSH.
    pools:
      main:
        count: 3
        provider: cloud
        zones: [fsn1, nbg1, hel1]
        machine: {type: cx23, image: debian-13}
        volumes: {data: {size: 10Gi}}
