package telemetry

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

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
	up := true
	for _, read := range []func(context.Context) ([]*family, error){
		s.clusters, s.conditions, s.nodes, s.ended, s.unfinished, s.backups, s.manifests, s.rollouts, s.scaling,
	} {
		families, err := read(ctx)
		if err != nil {
			s.logger.WarnContext(ctx, "the metrics cannot be read", "error", err)
			up = false
			break
		}
		for _, f := range families {
			f.send(ctx, to)
		}
	}
	to <- flag("drover_database_up", "Is 1 if this scrape could read the database.", up)
	if awaits, err := s.db.AwaitsTakeover(ctx); err == nil {
		to <- flag("drover_awaiting_takeover", "Is 1 while a restored database may not act on machines.", awaits)
	}
}

func flag(name, help string, set bool) prometheus.Metric {
	value := 0.0
	if set {
		value = 1
	}
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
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
