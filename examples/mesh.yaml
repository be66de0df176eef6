# Three etcd members on two networks that have no route between them, joined by WireGuard. As root:
#   drover apply -f examples/mesh.yaml
#   drover ssh spread west-1 -- wg show     if this computer has wg
# In place of the sandboxes, name any two providers whose machines can send each other UDP.
apiVersion: drover/v1
name: meshed
providers:
  east: {kind: sandbox, subnet: 10.71.1.0/24}
  west: {kind: sandbox, subnet: 10.71.2.0/24}
clusters:
  spread:
    kind: etcd
    version: 3.6.17
    source: registry
    network: wireguard
    # mesh: {port: 51820, mtu: 1420}
    pools:
      east: {count: 2, provider: east}
      west: {count: 1, provider: west}
