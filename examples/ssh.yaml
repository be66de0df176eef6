# Three etcd members on your own hosts, which need only sshd. Put in their addresses, and then:
#   drover plan -f examples/ssh.yaml     checks every host, and changes nothing
#   drover apply -f examples/ssh.yaml    asks you to accept host keys that known_hosts lacks
apiVersion: drover/v1
name: servers
providers:
  rack:
    kind: ssh
    user: ops # root, or a user who may use sudo without a password
    # key: {file: ~/.ssh/id_ed25519} # By default your ssh-agent and SSH settings are used.
    # bastion: jump.example.com
    hosts:
      - {address: 192.0.2.11, zone: a}
      - {address: "192.0.2.12:2222", zone: b}
      - {address: db3.example.com, zone: c, clusterAddress: 192.0.2.13}
      - {address: 192.0.2.14, zone: c} # A spare lets a replacement join before the old node leaves.
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    pools:
      main:
        count: 3
        provider: rack
