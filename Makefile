export CGO_ENABLED = 0

# Real clusters run one suite at a time, so that they do not slow one another into time-outs.
E2E = go test -tags e2e -count=1 -p 1 -v
SHOW = 2>&1 | awk -v each=1 -f .ci/results.awk
SHELL = bash
.SHELLFLAGS = -o pipefail -c

ETCD_SUITES = lifecycle crash failure certificates backup input
KAFKA_SUITES = lifecycle crash catalog
SSH_SUITES = lifecycle failure kafka provider
KUBERNETES_SUITES = whole control worker crash
# Each of these is one folder in e2e.
SERVER_SUITES = remote access replicas heal recovery telemetry service
PLAIN_SUITES = sandbox artifact balancer rollout app links mesh dns autoscale imported moving manual console compat limits sabotage $(SERVER_SUITES)
# The packages whose tests also run on PostgreSQL.
STORED = $(addprefix ./internal/,store/... queue/... engine/... access/... admin/... autoscale/... console/... daemon/... fleet/... monitor/... server/apitest)
RUNS = 30
SEEDS = 1000

.PHONY: build test lint sim docs bench bench-etcd bench-plan bench-kafka bench-balance bench-ssh bench-kubernetes
.PHONY: e2e-etcd $(ETCD_SUITES:%=e2e-etcd-%) e2e-etcd-driver e2e-kafka $(KAFKA_SUITES:%=e2e-kafka-%) e2e-kafka-driver
.PHONY: e2e-ssh $(SSH_SUITES:%=e2e-ssh-%) e2e-ssh-hosts e2e-server e2e-packages $(PLAIN_SUITES:%=e2e-%)
.PHONY: bench-server bench-rollout bench-app bench-cloud bench-mesh bench-console dist e2e-cloud e2e-release campaign fuzz
.PHONY: e2e-kubernetes $(KUBERNETES_SUITES:%=e2e-kubernetes-%) e2e-kubernetes-api

# The program is sent to every host, so it is built without debugging data.
build:
	go build -ldflags="-s -w" -o bin/drover ./cmd/drover

dist:
	deploy/dist

# Unit tests on both databases, the simulator, and one short real lifecycle for each kind.
# The program is built once, where the tests that drop root can read it.
test:
	go test -v ./... 2>&1 | awk -f .ci/results.awk
	DROVER_TEST_DATABASE=postgres go test -v $(STORED) 2>&1 | awk -f .ci/results.awk
	dir=$$(mktemp -d) && trap 'rm -r "$$dir"' EXIT && chmod 755 "$$dir" && go build -ldflags="-s -w" -o "$$dir" ./cmd/drover && \
	DROVER_E2E_PROGRAM="$$dir/drover" $(E2E) -timeout 25m -run '^TestShort' ./e2e/... $(SHOW)

lint:
	golangci-lint run ./...
	go vet -tags e2e ./...

sim:
	go test -timeout 0 ./internal/sim -seeds $(SEEDS)
	go test -timeout 0 ./internal/fleet -run UnderFaults -seeds $$(($(SEEDS) / 10))

# SEED, KINDS and ROUNDS replay a failure.
campaign:
	$(E2E) -timeout 0 -run '^TestCampaign' ./e2e/campaign -for $(or $(FOR),2h) \
		$(if $(SEED),-seed $(SEED)) $(if $(KINDS),-kinds $(KINDS)) $(if $(ROUNDS),-rounds $(ROUNDS)) $(SHOW)

fuzz:
	git grep -o '^func Fuzz\w*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(or $(FOR),1m) "./$${file%/*}" || exit; done

# Rewrites the references that are generated from the code.
docs:
	go test ./internal/manifest ./internal/server ./internal/cli -update
	go test -tags e2e -run Nothing ./e2e/compat -update

e2e-etcd: $(ETCD_SUITES:%=e2e-etcd-%) e2e-etcd-driver

$(ETCD_SUITES:%=e2e-etcd-%): e2e-etcd-%:
	$(E2E) -timeout 60m -run '(?i)^Test$*' ./e2e/etcd $(SHOW)

e2e-etcd-driver:
	$(E2E) -timeout 30m ./internal/driver/etcd $(SHOW)

e2e-kafka: $(KAFKA_SUITES:%=e2e-kafka-%) e2e-kafka-driver

$(KAFKA_SUITES:%=e2e-kafka-%): e2e-kafka-%:
	$(E2E) -timeout 90m -run '(?i)^Test$*' ./e2e/kafka $(SHOW)

e2e-kafka-driver:
	$(E2E) -timeout 30m -run '^TestReal' ./internal/driver/kafka/... $(SHOW)

e2e-ssh: $(SSH_SUITES:%=e2e-ssh-%) e2e-ssh-hosts e2e-sandbox e2e-artifact

$(SSH_SUITES:%=e2e-ssh-%): e2e-ssh-%:
	$(E2E) -timeout 60m -run '(?i)^Test$*' ./e2e/ssh $(SHOW)

e2e-ssh-hosts:
	$(E2E) -timeout 30m ./e2e/lab ./e2e/hosts ./internal/agent $(SHOW)

$(PLAIN_SUITES:%=e2e-%): e2e-%:
	$(E2E) -timeout 60m ./e2e/$* $(SHOW)

e2e-cloud:
	$(E2E) -timeout 90m ./e2e/cloud/... $(SHOW)

e2e-release: dist
	$(E2E) -timeout 60m ./e2e/release $(SHOW)

e2e-server: $(SERVER_SUITES:%=e2e-%)

e2e-packages: e2e-app e2e-links

e2e-kubernetes: $(KUBERNETES_SUITES:%=e2e-kubernetes-%) e2e-kubernetes-api e2e-balancer

$(KUBERNETES_SUITES:%=e2e-kubernetes-%): e2e-kubernetes-%:
	$(E2E) -timeout 90m -run '(?i)^Test$*' ./e2e/kubernetes $(SHOW)

e2e-kubernetes-api:
	$(E2E) -timeout 30m ./e2e/kubeapi $(SHOW)

bench: bench-etcd bench-plan bench-kafka bench-balance bench-ssh bench-kubernetes bench-server bench-rollout bench-app bench-cloud bench-mesh bench-console

bench-etcd:
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime $(RUNS)x ./bench

# These two need root.
bench-ssh:
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime $(or $(ROUNDS),3)x ./bench/ssh

bench-kubernetes:
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime $(or $(ROUNDS),1)x ./bench/kubernetes

bench-plan:
	go test -run '^$$' -bench PlanRestart -benchtime $(RUNS)x ./internal/sim

bench-kafka:
	go test -tags e2e -timeout 0 -run '^$$' -bench Roll -benchtime 1x ./e2e/kafka

bench-balance:
	go test -p 1 -run '^$$' -bench 'Copies|Growth|Guards' -benchtime 5x ./internal/driver/kafka/... ./internal/plan

bench-server:
	go test -timeout 0 -run '^$$' -bench Takeover -benchtime 5x ./internal/queue
	go test -timeout 0 -run '^$$' -bench SubmissionToClaim -benchtime 300x ./internal/queue
	go test -timeout 0 -run '^$$' -bench Page -benchtime 200x ./internal/server/apitest
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime 1x ./bench/monitor

bench-rollout:
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime 1x ./bench/fleet

bench-app:
	go test -tags e2e -timeout 0 -run '^$$' -bench ZooKeeperRoll -benchtime $(or $(ROUNDS),3)x ./e2e/app
	go test -run '^$$' -bench Render ./internal/driver/app

bench-cloud:
	go test -tags e2e -timeout 0 -run '^$$' -bench . -benchtime 1x ./bench/cloud

# The first needs root.
bench-mesh:
	go test -run '^$$' -bench . -benchtime 5x ./internal/mesh
	go test -timeout 0 -run '^$$' -bench AddNode -benchtime 10x ./internal/sim/farm

bench-console:
	go test -tags e2e -timeout 0 -run '^$$' -bench Pages -benchtime 1x ./bench/console
