# etcd on DigitalOcean, through the program beside this file. See docs/exec.md.
apiVersion: drover/v1
name: ocean
providers:
  ocean:
    kind: exec
    command: exec/digitalocean.py
    can: [check, grounds, resize, grow, power]
    settings: {region: fra1}
    secrets: {token: {env: DIGITALOCEAN_TOKEN}}
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    pools:
      main:
        count: 3
        provider: ocean
        machine: {type: s-2vcpu-4gb, image: debian-12-x64}
        volumes: {data: {size: 10Gi}}
