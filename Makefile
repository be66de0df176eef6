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
RUNS = 30
SEEDS = 1000

.PHONY: build test lint sim docs bench bench-etcd bench-plan bench-kafka bench-balance bench-ssh bench-kubernetes
.PHONY: e2e-etcd $(ETCD_SUITES:%=e2e-etcd-%) e2e-etcd-driver e2e-kafka $(KAFKA_SUITES:%=e2e-kafka-%) e2e-kafka-driver
.PHONY: e2e-ssh $(SSH_SUITES:%=e2e-ssh-%) e2e-ssh-hosts e2e-sandbox e2e-artifact e2e-balancer
.PHONY: e2e-kubernetes $(KUBERNETES_SUITES:%=e2e-kubernetes-%) e2e-kubernetes-api

# The program is sent to every host, so it is built without debugging data.
build:
	go build -ldflags="-s -w" -o bin/drover ./cmd/drover

# Unit tests, the simulator, and one short real lifecycle for each kind.
test:
	go test -v ./... 2>&1 | awk -f .ci/results.awk
	$(E2E) -timeout 25m -run '^TestShort' ./e2e/... $(SHOW)

lint:
	golangci-lint run ./...
	go vet -tags e2e ./...

sim:
	go test -timeout 0 ./internal/sim -seeds $(SEEDS)

# Rewrites the references that are generated from the code.
docs:
	go test ./internal/manifest ./internal/server ./internal/cli -update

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

e2e-sandbox e2e-artifact e2e-balancer: e2e-%:
	$(E2E) -timeout 30m ./e2e/$* $(SHOW)

e2e-kubernetes: $(KUBERNETES_SUITES:%=e2e-kubernetes-%) e2e-kubernetes-api e2e-balancer

$(KUBERNETES_SUITES:%=e2e-kubernetes-%): e2e-kubernetes-%:
	$(E2E) -timeout 90m -run '(?i)^Test$*' ./e2e/kubernetes $(SHOW)

e2e-kubernetes-api:
	$(E2E) -timeout 30m ./e2e/kubeapi $(SHOW)

bench: bench-etcd bench-plan bench-kafka bench-balance bench-ssh bench-kubernetes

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
