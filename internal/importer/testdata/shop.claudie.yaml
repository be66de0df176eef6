apiVersion: v1
kind: Secret
metadata: {name: falken}
stringData: {credentials: hunter2-one}
---
apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: shop}
spec:
  providers:
    - {name: falken, providerType: hetzner, secretRef: {name: falken, namespace: keys}, templatesRef: {name: stock}}
    - {name: amazon, providerType: aws, secretRef: {name: amazon}}
    - {name: oracle, providerType: oci, secretRef: {name: oracle}}
    - {name: names, providerType: cloudflare, secretRef: {name: names}}
  nodePools:
    dynamic:
      - name: small
        providerSpec: {name: falken, region: nbg1, zone: nbg1-dc3}
        count: 3
        serverType: cx23
        image: ubuntu-24.04
        storageDiskSize: 80
        labels: {tier: base, kubernetes.io/os: linux}
        annotations: {owner: platform}
      - name: burst
        providerSpec: {name: amazon, region: eu-west-1, zone: eu-west-1b}
        autoscaler: {min: 0, max: 4}
        serverType: m7i.large
        image: ami-0123456789abcdef0
        spot: true
        taints: [{key: burst, value: "yes", effect: NoSchedule}]
      - name: edge
        providerSpec: {name: amazon, region: us-east-2, zone: us-east-2a}
        count: 2
        serverType: t3.small
        image: ami-0fedcba9876543210
        labels: {tier: edge}
      - name: flex
        providerSpec: {name: oracle, region: eu-zurich-1, zone: "abCD:EU-ZURICH-1-AD-1"}
        count: 1
        serverType: VM.Standard.E5.Flex
        image: ocid1.image.example
        machineSpec: {cpuCount: 4, memory: 16}
      - {name: idle, providerSpec: {name: falken, region: hel1}, count: 1, serverType: cx33, image: debian-12}
    static:
      - name: rack
        sshPort: 2222
        nodes:
          - {endpoint: 192.0.2.11, secretRef: {name: rack-key}}
          - {endpoint: 192.0.2.12, username: deploy, secretRef: {name: other-key}}
      - name: later
        nodes: [{endpoint: to-come, secretRef: {name: rack-key}}, {endpoint: to-come, secretRef: {name: rack-key}}]
  kubernetes:
    clusters:
      - name: live
        version: v1.28.4
        network: 192.168.7.0/24
        installationProxy: {mode: default, endpoint: "http://proxy.example:3128", noProxy: "a.example, b.example"}
        pools: {control: [small], compute: [small, burst, flex, rack]}
      - name: trial
        version: 1.33.4
        installationProxy: {mode: "on"}
        pools: {control: [small], compute: [later]}
  loadBalancers:
    roles:
      - {name: api, protocol: tcp, port: 6443, targetPort: 6443, targetPools: [small]}
      - {name: web, protocol: tcp, port: 443, targetPort: 30443, targetPools: [burst, later]}
      - {name: mail, protocol: tcp, port: 25, targetPort: 30025, targetPools: [later], settings: {proxyProtocol: false, stickySessions: true}}
      - {name: voice, protocol: udp, port: 5060, targetPort: 30060, targetPools: [burst]}
    clusters:
      - name: live-front
        targetedK8s: live
        roles: [api, web, voice]
        pools: [edge]
        dns: {provider: amazon, dnsZone: shop.example, alternativeNames: [www]}
      - name: trial-front
        targetedK8s: trial
        roles: [api, mail]
        pools: [small]
        dns: {provider: names, dnsZone: shop.example, hostname: trial}
