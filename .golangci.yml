version: "2"
run:
  build-tags: [e2e]
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gochecknoinits
    - gocognit
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        public-api:
          files: ["**/api/*.go", "!$test"]
          deny:
            - {pkg: github.com/drover/drover/internal, desc: the public API imports nothing internal}
        pure:
          files: ["**/internal/model/**", "**/internal/plan/**", "**/internal/loop/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/drover/drover/api
            - github.com/drover/drover/internal/model
            - github.com/drover/drover/internal/plan
            - net/netip
          deny:
            - {pkg: os, desc: deciding does no I/O}
            - {pkg: net, desc: deciding does no I/O}
            - {pkg: math/rand, desc: plans are deterministic}
        leaves:
          files:
            - "**/internal/manifest/**"
            - "**/internal/pki/**"
            - "**/internal/store/**"
            - "**/internal/artifact/**"
            - "**/internal/host/**"
            - "**/internal/agent/**"
            - "!$test"
          deny:
            - {pkg: github.com/drover/drover/internal/driver, desc: this package knows no kind of software}
            - {pkg: github.com/drover/drover/internal/provider, desc: this package knows no provider}
            - {pkg: github.com/drover/drover/internal/plan, desc: this package decides nothing}
            - {pkg: github.com/drover/drover/internal/engine, desc: the engine imports this package}
        plug-ins:
          files: ["**/internal/driver/**", "**/internal/provider/**", "!$test"]
          deny:
            - {pkg: github.com/drover/drover/internal/plan, desc: drivers and providers decide no order}
            - {pkg: github.com/drover/drover/internal/store, desc: only the engine stores}
            - {pkg: github.com/drover/drover/internal/engine, desc: the engine imports this package}
            - {pkg: github.com/drover/drover/internal/agent, desc: machines are reached through host}
        engine:
          files: ["**/internal/engine/**", "**/internal/server/**", "!$test"]
          deny:
            - {pkg: github.com/drover/drover/internal/driver/, desc: drivers come in by interface}
            - {pkg: github.com/drover/drover/internal/provider/, desc: providers come in by interface}
        cli:
          files: ["**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/drover/drover/internal/engine, desc: the CLI speaks the HTTP API}
            - {pkg: github.com/drover/drover/internal/store, desc: the CLI speaks the HTTP API}
            - {pkg: github.com/drover/drover/internal/plan, desc: the CLI speaks the HTTP API}
            - {pkg: github.com/drover/drover/internal/driver, desc: kinds are wired in cmd/drover}
        river:
          files: ["!**/internal/queue/**", "!**/internal/store/**"]
          deny:
            - {pkg: github.com/riverqueue, desc: River is before 1.0 and stays behind the queue}
        no-fakes:
          files: ["**/cmd/**", "**/api/**", "**/internal/**", "!**/internal/sim/**", "!**/internal/testenv/**", "!$test"]
          deny:
            - {pkg: github.com/drover/drover/internal/queue/baseline, desc: only benchmarks use it}
            - {pkg: github.com/drover/drover/internal/sim, desc: models never ship in the binary}
            - {pkg: github.com/drover/drover/internal/testenv, desc: only tests use it}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
