apiVersion: drover/v1
name: valkey
version: 1.1.0
description: Valkey, as a primary and its replicas, watched by Sentinel.

software:
  versions: [9.0.3, 9.1.0]
  upgrades: [{from: 9.0, to: 9.1}, {from: 9.1, to: 9.0}]

artifacts:
  valkey:
    conda: {name: valkey-server, libraries: [openssl], keep: [bin/valkey-server, bin/valkey-cli, lib/libssl.so.3, lib/libcrypto.so.3]}

settings:
  additionalProperties: true
  properties:
    maxmemory: {pattern: '(?i)^[0-9]+([kmg]b?|b)?$', default: "0", change: reload}
    maxmemory-policy:
      enum: [noeviction, allkeys-lru, allkeys-lfu, allkeys-random, volatile-lru, volatile-lfu, volatile-random, volatile-ttl]
      default: noeviction
      change: reload
    appendfsync: {enum: [always, everysec, "no"], default: everysec, change: reload}
    down-after-milliseconds:
      type: integer
      minimum: 100
      default: 5000
      change: reload
      description: How long the primary may be silent before Sentinel replaces it.
    port: {type: integer, minimum: 1, maximum: 65535, default: 6379, change: never}
    password:
      secret: true
      change: never
      description: The password of the servers and of the sentinels.

roles:
  server:
    ports: {client: "{{ .Settings.port }}"}
    volumes: [data]
    stopTimeout: 10m
    env: {VALKEYCLI_AUTH: "{{ .Settings.password }}", REDISCLI_AUTH: "{{ .Settings.password }}"}
    run: |
      . live/valkey.sh
      write_config valkey.conf '^replicaof '
      follow_successor
      exec valkey-server volumes/data/valkey.conf
    files:
      valkey.conf: {from: valkey.conf.tmpl}
      valkey.sh: {from: valkey.sh, change: reload}
      sentinels: {change: reload, text: '{{ join " " (addresses 26379 .Roles.sentinel) }}'}
      # Sentinel decides whom it follows from here on.
      data/valkey.conf:
        change: once
        text: |
          {{ if ne .Leader.ID .Node.ID }}replicaof {{ .Leader.Address }} {{ .Ports.client }}{{ end }}
    probes:
      ready:
        send: &info "AUTH {{ quote .Settings.password }}\r\nINFO server persistence replication\r\nQUIT\r\n"
        expect: '(?s)\nloading:0.*(role:master|master_link_status:up)'
      health: {send: *info, expect: valkey_version}
      leader: {send: *info, expect: "role:master"}
      version: {send: *info, expect: 'valkey_version:(\S+)'}
    hooks:
      join: ". live/valkey.sh; await_sentinels"
      handover: ". live/valkey.sh; hand_over"
      leave: ". live/valkey.sh; forget replicas"
      reload: |
        . live/valkey.sh
        demand server CONFIG SET maxmemory "$DROVER_SETTING_MAXMEMORY" \
          maxmemory-policy "$DROVER_SETTING_MAXMEMORY_POLICY" appendfsync "$DROVER_SETTING_APPENDFSYNC"
      backup: {on: leader, timeout: 2h, run: ". live/valkey.sh; back_up"}
      restore:
        timeout: 2h
        run: |
          mkdir volumes/data/appendonlydir
          cp "$DROVER_BACKUP" volumes/data/appendonlydir/appendonly.aof.1.base.rdb
          echo 'file appendonly.aof.1.base.rdb seq 1 type b' >volumes/data/appendonlydir/appendonly.aof.manifest

  sentinel:
    ports: {sentinel: 26379}
    volumes: [data]
    env: {VALKEYCLI_AUTH: "{{ .Settings.password }}", REDISCLI_AUTH: "{{ .Settings.password }}"}
    run: |
      . live/valkey.sh
      write_config sentinel.conf '^sentinel (monitor|myid|[a-z]*-epoch|known-[a-z]*) '
      exec valkey-server volumes/data/sentinel.conf --sentinel
    files:
      sentinel.conf: {from: sentinel.conf.tmpl}
      valkey.sh: {from: valkey.sh, change: reload}
      quorum: {change: reload, text: "{{ majority .Peers }}"}
      data/sentinel.conf:
        change: once
        text: |
          sentinel monitor main {{ .Leaders.server.Address }} {{ .Settings.port }} {{ majority .Peers }}
    probes:
      ready:
        send: &ask "AUTH {{ quote .Settings.password }}\r\nINFO server sentinel\r\nSENTINEL CKQUORUM main\r\nQUIT\r\n"
        expect: '(?s)name=main,status=ok.*\+OK \d+ usable'
      health: {send: *ask, expect: valkey_version}
      version: {send: *ask, expect: 'valkey_version:(\S+)'}
    hooks:
      leave: ". live/valkey.sh; forget sentinels"
      reload: |
        . live/valkey.sh
        demand sentinel "$DROVER_ADDRESS" SET main quorum "$(cat live/quorum)" down-after-milliseconds "$DROVER_SETTING_DOWN_AFTER_MILLISECONDS"

endpoints:
  primary: {role: server, port: client, leader: true}
  servers: {role: server, port: client}
  sentinel: {role: sentinel}

env:
  VALKEY_SENTINELS: '{{ join "," .Endpoints.sentinel }}'
  VALKEY_SERVICE: main
  VALKEY_PRIMARY: "{{ first .Endpoints.primary }}"
  VALKEY_PASSWORD: "{{ .Settings.password }}"
  VALKEYCLI_AUTH: "{{ .Settings.password }}"
  REDISCLI_AUTH: "{{ .Settings.password }}"
example: valkey-cli -u "valkey://$VALKEY_PRIMARY" set greeting hello

actions:
  cli:
    description: Gives a command to valkey-cli on the primary.
    on: leader
    params: {command: INFO replication}
    run: |
      printf '%s\n' "$DROVER_PARAM_COMMAND" | valkey-cli -h "$DROVER_ADDRESS" -p "$DROVER_PORT_CLIENT"
  failover:
    description: Passes the primary's place to a replica, and loses no acknowledged write.
    on: leader
    run: ". live/valkey.sh; hand_over"
