apiVersion: drover/v1
name: secure
version: 1.0.0
description: Serves a page to clients that have a certificate of its cluster.
software:
  versions: [1.0.0, 1.0.1]
settings:
  required: [licence]
  properties:
    licence: {secret: true}
roles:
  server:
    tls: true
    ports: {client: 8443}
    run: >
      exec openssl s_server -www -accept "$DROVER_ADDRESS:$DROVER_PORT_CLIENT"
      -cert config/member.crt -key config/member.key -CAfile config/ca.crt -Verify 2 -verify_return_error
    files:
      app.conf: "licence={{ quote .Settings.licence }}"
    probes:
      ready: {http: /, tls: true, expect: Client certificate}
endpoints:
  client: {scheme: https}
env:
  URLS: '{{ join " " .Endpoints.client }}'
  CA: file:ca.crt
  CERT: file:client.crt
  KEY: file:client.key
actions:
  show: {run: cat live/app.conf}
