apiVersion: drover/v1
name: PACKAGE
version: 0.1.0                   # the package's own; raise it with each change that you publish
description: A shell loop that counts, until a real program takes its place.

software:
  versions: [1.0.0]              # the program's

# Drover fetches these into software/NAME, and puts their programs on the PATH.
# artifacts:
#   server: {conda: {name: nats-server}}

settings:                        # a JSON Schema for a manifest's config
  properties:
    greeting: {type: string, default: hello, examples: [hi], description: What each member says as it starts.}

roles:
  server:
    count: {min: 1, default: 3}
    guard: all-but-one           # or quorum, or the number of members that must stay up
    volumes: [data]              # becomes volumes/data
    # ports: {client: 4222}      # listen on .Node.Address only
    files:                       # templates, written into live/
      server.conf: |
        {{ .Settings.greeting }} from {{ .Node.Name }}
      peers:
        change: reload
        text: "{{ range .Peers }}{{ .Address }}\n{{ end }}"
    run: |                       # stays in the foreground; end a real one with exec
      cat live/server.conf
      trap 'rm -f serving; exit' TERM
      touch volumes/data/ticks serving
      while :; do
        echo tick >>volumes/data/ticks
        sleep 1 & wait $!
      done
    probes:
      ready: test -e serving     # or {http: /health}, or {send: "PING\r\n", expect: PONG}
    hooks:                       # shell scripts; exit 75 means "not yet"
      backup: cat volumes/data/ticks
      restore: cp "$DROVER_BACKUP" volumes/data/ticks

# endpoints:
#   client: {}                   # the port of that name, on each member

env:                             # what drover env prints
  GREETING: "{{ .Settings.greeting }}"

actions:                         # drover run CLUSTER ticks
  ticks:
    description: Prints how far a member has counted.
    run: wc -l <volumes/data/ticks
  # With these two, drover package test sees that data survives each change.
  # test-write: {run: my-client put drover-test kept}
  # test-read: {run: my-client get drover-test | grep kept}
