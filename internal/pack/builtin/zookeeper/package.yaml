apiVersion: drover/v1
name: zookeeper
version: 1.0.0
description: Apache ZooKeeper, as a quorum that changes its members by dynamic reconfiguration.

software:
  versions: [3.8.7, 3.9.6]
  upgrades: [{from: 3.8, to: 3.9}, {from: 3.9, to: 3.8}]

artifacts:
  zookeeper:
    maven:
      # The parent POM of 3.8.7 is not in every mirror, so what the server needs is listed here.
      exact: true
      jars: [org.apache.zookeeper:zookeeper, org.apache.zookeeper:zookeeper-jute]
      extras:
        ch.qos.logback:logback-classic: 1.3.15
        ch.qos.logback:logback-core: 1.3.15
        commons-cli:commons-cli: 1.5.0
        commons-io:commons-io: 2.17.0
        io.dropwizard.metrics:metrics-core: 4.1.12.1
        io.netty:netty-buffer: 4.1.137.Final
        io.netty:netty-codec: 4.1.137.Final
        io.netty:netty-common: 4.1.137.Final
        io.netty:netty-handler: 4.1.137.Final
        io.netty:netty-resolver: 4.1.137.Final
        io.netty:netty-transport: 4.1.137.Final
        io.prometheus.jmx:jmx_prometheus_javaagent: 1.0.1
        org.slf4j:slf4j-api: 2.0.13
        org.xerial.snappy:snappy-java: 1.1.10.7
  java: {java: 17}

settings:
  additionalProperties: true
  properties:
    heap: {pattern: '^[0-9]+[mg]$', default: 256m, description: The most that Java's heap may grow to.}
    clientPort: {type: integer, minimum: 1, maximum: 65535, default: 2181, change: never}
    tickTime: {type: integer, minimum: 100, default: 2000}
    initLimit: {type: integer, minimum: 1, default: 10}
    syncLimit: {type: integer, minimum: 1, default: 5}
    maxClientCnxns: {type: integer, minimum: 0, default: 60}
    autopurge.snapRetainCount: {type: integer, minimum: 3, default: 3}
    autopurge.purgeInterval: {type: integer, minimum: 0, default: 1}
    superPassword:
      secret: true
      change: never
      pattern: '^[A-Za-z0-9._~+/=-]+$'
      description: The password of the user super, who alone may change the membership.

roles:
  server:
    count: {max: 9}
    guard: quorum
    ports: {client: "{{ .Settings.clientPort }}", quorum: 2888, election: 3888, metrics: 0}
    volumes: [data]
    env:
      CLASSPATH: software/zookeeper/lib/*
      HEAP: "{{ .Settings.heap }}"
      SUPER_PASSWORD: "{{ .Settings.superPassword }}"
    run: |
      . live/zookeeper.sh
      write_config
      exec java "-Xmx$HEAP" $(exporter) -XX:+ExitOnOutOfMemoryError -XX:-UsePerfData -Dlogback.configurationFile=live/logback.xml \
        org.apache.zookeeper.server.quorum.QuorumPeerMain "$config"
    files:
      zoo.cfg: {from: zoo.cfg.tmpl}
      logback.xml: {from: logback.xml}
      metrics.yaml: {from: metrics.yaml, change: reload}
      zookeeper.sh: {from: zookeeper.sh, change: reload}
      # ZooKeeper keeps the membership itself from here on.
      data/myid: {change: once, text: "{{ .Node.ID }}\n"}
      data/conf/zoo.cfg: {change: once, text: "dynamicConfigFile=volumes/data/conf/zoo.cfg.dynamic\n"}
      data/conf/zoo.cfg.dynamic:
        change: once
        text: |
          {{ range .Peers }}{{ if or .Joined (eq .ID $.Node.ID) -}}
          server.{{ .ID }}={{ .Address }}:2888:3888:participant;{{ .Address }}:{{ $.Ports.client }}
          {{ end }}{{ end }}
    # One connection answers all four.
    probes:
      ready: {send: srvr, expect: "Mode: (leader|follower)"}
      health: {send: srvr, expect: "Zoo[Kk]eeper"}
      leader: {send: srvr, expect: "Mode: leader"}
      version: {send: srvr, expect: 'version: (\d+\.\d+\.\d+)'}
    hooks:
      join:
        on: leader
        run: |
          . live/zookeeper.sh
          at=$DROVER_SUBJECT_ADDRESS
          reconfigure -add "server.$DROVER_SUBJECT_ID=$at:2888:3888:participant;$at:$DROVER_PORT_CLIENT"
      leave: |
        . live/zookeeper.sh
        reconfigure -remove "$DROVER_SUBJECT_ID"
      backup: {on: leader, timeout: 2h, run: ". live/zookeeper.sh; back_up"}
      restore: {timeout: 2h, run: 'tar -xzf "$DROVER_BACKUP" -C volumes/data version-2'}

endpoints:
  client: {}

env:
  ZOOKEEPER_CONNECT: '{{ join "," .Endpoints.client }}'
  ZOOKEEPER_SUPER_AUTH: "super:{{ .Settings.superPassword }}"
example: zkCli.sh -server "$ZOOKEEPER_CONNECT" ls /

actions:
  cli:
    description: Gives a command to ZooKeeper's own client, as the user super.
    params: {command: ls /}
    run: |
      . live/zookeeper.sh
      as_super "$DROVER_PARAM_COMMAND"
  members:
    description: Prints the membership as ZooKeeper has it.
    run: |
      . live/zookeeper.sh
      as_super config | grep -E '^(server\.|version=)'
