package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

// readPatience leaves time to say, within Prometheus's usual 10 s, that the store does not answer.
const readPatience = 5 * time.Second

// A scrape reads the fleet's metrics once.
type scrape struct {
	ctx    context.Context
	db     *store.Store
	logger *slog.Logger
	now    time.Time
}

// Describe leaves the collector unchecked, since its families are made as it reads.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(s.ctx, readPatience)
	defer cancel()
	up := 1.0
	for _, read := range []func(context.Context) ([]*family, error){s.clusters, s.conditions, s.nodes, s.ended, s.unfinished} {
		families, err := read(ctx)
		if err != nil {
			s.logger.WarnContext(ctx, "the metrics cannot be read", "error", err)
			up = 0
			break
		}
		for _, f := range families {
			f.send(ctx, to)
		}
	}
	to <- prometheus.MustNewConstMetric(prometheus.NewDesc("drover_database_up", "Whether this scrape could read the database.", nil, nil), prometheus.GaugeValue, up)
}

// A family gathers one metric's samples. Its first label is the project.
type family struct {
	desc    *prometheus.Desc
	kind    prometheus.ValueType
	samples map[string]float64
}

const labelBreak = "\x00"

func newFamily(name, help string, labels ...string) *family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return &family{prometheus.NewDesc(name, help, append([]string{"project"}, labels...), nil), kind, map[string]float64{}}
}

func (f *family) add(value float64, labels ...string) {
	f.samples[strings.Join(labels, labelBreak)] += value
}

// keep stores the value that choose prefers.
func (f *family) keep(choose func(a, b float64) float64, value float64, labels ...string) {
	key := strings.Join(labels, labelBreak)
	if other, known := f.samples[key]; known {
		value = choose(value, other)
	}
	f.samples[key] = value
}

func (f *family) send(ctx context.Context, to chan<- prometheus.Metric) {
	for key, value := range f.samples {
		labels := strings.Split(key, labelBreak)
		if metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...); err == nil && caller.Sees(ctx, labels[0]) {
			to <- metric
		}
	}
}

func (s *scrape) clusters(ctx context.Context) ([]*family, error) {
	clusters := newFamily("drover_clusters", "Clusters by kind and lifecycle state.", "kind", "state")
	tallies, err := s.db.StateTallies(ctx)
	for _, t := range tallies {
		clusters.add(float64(t.Clusters), t.Project, t.Kind, string(t.State))
	}
	return []*family{clusters}, err
}

func (s *scrape) conditions(ctx context.Context) ([]*family, error) {
	health := newFamily("drover_clusters_by_health", "Clusters by the health last observed.", "health")
	drifted := newFamily("drover_clusters_drifted", "Clusters that differ from their spec.")
	upkeep := newFamily("drover_clusters_by_maintenance", "Clusters by the state of their maintenance.", "state")
	expiry := newFamily("drover_certificate_remaining_seconds", "Time until the first certificate of a project's clusters expires.")
	tallies, err := s.db.HealthTallies(ctx)
	for _, t := range tallies {
		health.add(float64(t.Clusters), t.Project, string(t.Health))
		upkeep.add(float64(t.Clusters), t.Project, string(t.Upkeep))
		if drifted.add(0, t.Project); t.Drifted {
			drifted.add(float64(t.Clusters), t.Project)
		}
		if !t.Expire.IsZero() {
			expiry.keep(math.Min, t.Expire.Sub(s.now).Seconds(), t.Project)
		}
	}
	return []*family{health, drifted, upkeep, expiry}, err
}

func (s *scrape) nodes(ctx context.Context) ([]*family, error) {
	nodes := newFamily("drover_nodes", "Nodes by the state last observed.", "provider", "zone", "state")
	balancers := newFamily("drover_balancers", "Balancer nodes by the state last observed.", "state")
	tallies, err := s.db.NodeTallies(ctx)
	for _, t := range tallies {
		if nodes.add(float64(t.Nodes), t.Project, t.Provider, t.Zone, string(t.State)); t.Balancer {
			balancers.add(float64(t.Nodes), t.Project, string(t.State))
		}
	}
	return []*family{nodes, balancers}, err
}

func (s *scrape) ended(ctx context.Context) ([]*family, error) {
	total := newFamily("drover_operations_total", "Operations that have ended.", "type", "result", "error_class")
	took := newFamily("drover_operation_seconds_total", "Time from the submission of operations to their end.", "type", "result")
	tallies, err := s.db.OperationTallies(ctx)
	for _, t := range tallies {
		total.add(float64(t.Total), t.Project, t.Type, string(t.Result), errorClass(t.Code))
		took.add(t.Took.Seconds(), t.Project, t.Type, string(t.Result))
		// Prometheus sees no increase in a series that begins with the failure.
		for _, code := range []api.Code{api.CodeInvalid, api.CodeFailed, api.CodeInternal} {
			total.add(0, t.Project, t.Type, string(api.OperationFailed), errorClass(code))
		}
	}
	return []*family{total, took}, err
}

// errorClass says whose an error is.
func errorClass(code api.Code) string {
	switch code {
	case "":
		return "none"
	case api.CodeInternal:
		return "internal"
	case api.CodeFailed, api.CodeUnavailable:
		return "infrastructure"
	default:
		return "user"
	}
}

func (s *scrape) unfinished(ctx context.Context) ([]*family, error) {
	count := newFamily("drover_operations_unfinished", "Operations that have not ended.", "state")
	oldest := newFamily("drover_operation_oldest_seconds", "The age of the oldest operation that has not ended.", "state")
	operations, err := s.db.UnfinishedOperations(ctx)
	for _, operation := range operations {
		state := string(cmp.Or(operation.State, api.OperationPending))
		count.add(1, operation.Project, state)
		oldest.keep(math.Max, s.now.Sub(operation.Created).Seconds(), operation.Project, state)
	}
	return []*family{count, oldest}, err
}
