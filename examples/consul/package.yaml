apiVersion: drover/v1
name: consul
version: 0.1.1
description: Consul's servers, as a key-value store.
software:
  versions: [1.7.3]
artifacts:
  consul: {conda: {name: consul}}

settings:
  properties:
    log-level: {enum: [info, warn, debug], default: info, change: reload}
    max-value-bytes: {type: integer, minimum: 1024, default: 524288}

roles:
  server:
    guard: quorum
    volumes: [data]
    ports: {http: 8500, raft: 8300, gossip: 8301, spare: 8311}
    run: [consul, agent, -config-file, live/consul.hcl, -config-file, live/peers.hcl]
    env: {CONSUL_HTTP_ADDR: "{{ .Node.Address }}:{{ .Ports.http }}"}
    reloadSignal: HUP
    files:
      consul.hcl: {from: consul.hcl.tmpl}
      peers.hcl: |
        retry_join = [{{ range addresses .Ports.gossip .Peers }}"{{ . }}", {{ end }}]
        retry_interval = "1s"
        {{ if .Node.Joined }}bootstrap_expect = {{ len .Peers }}{{ end }}
    probes:
      ready: | # It votes, knows a leader, and has applied all that it knows to be committed.
        consul info | awk -v me="Suffrage:Voter ID:[^ ]* Address:$DROVER_ADDRESS:" '
          $0 ~ me {votes = 1} {is[$1] = $3}
          END {exit !(votes && is["leader_addr"] && is["commit_index"] && is["applied_index"] >= is["commit_index"])}'
      health: {http: /v1/agent/self}
      leader: {http: /v1/agent/self, expect: '"leader":"true"'}
      version: {http: /v1/agent/self, expect: '"Version":"([0-9.]+)'}
    hooks:
      leave: |
        peers=$(consul operator raft list-peers) || exit 75
        id=$(echo "$peers" | awk -v node="$DROVER_SUBJECT_ADDRESS:$DROVER_PORT_RAFT" '$3 == node {print $2}')
        [ -z "$id" ] || consul operator raft remove-peer -id "$id" || exit 75
      backup: | # After a change of members Consul gives no snapshot until a write, even one that does nothing.
        { consul kv delete drover-no-such-key && consul snapshot save backup.snap; } >&2 || exit 75
        cat backup.snap; rm backup.snap
      restore: | # Only a running Consul restores. The oldest member does so alone, and the others copy it.
        [ "$DROVER_ADDRESS" = "${DROVER_PEERS%% *}" ] || exit 0
        consul agent -config-file live/consul.hcl -bootstrap -serf-lan-port "$DROVER_PORT_SPARE" &
        trap 'kill $!; wait' EXIT
        until consul snapshot restore "$DROVER_BACKUP"; do kill -0 $!; sleep 1; done

endpoints:
  http: {scheme: http}
env:
  CONSUL_HTTP_ADDR: "{{ first .Endpoints.http }}"
example: consul kv put greeting hello

actions:
  put:
    description: Sets a key.
    params: {key: greeting, value: hello}
    run: printf %s "$DROVER_PARAM_VALUE" | consul kv put -- "$DROVER_PARAM_KEY" -
  get:
    description: Prints a key's value.
    params: {key: greeting}
    run: consul kv get -- "$DROVER_PARAM_KEY"
  test-write: {description: Writes a key for drover package test., run: consul kv put drover-test kept}
  test-read: {description: Fails if that key is lost., run: consul kv get drover-test}
