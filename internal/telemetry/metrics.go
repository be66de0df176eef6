package telemetry

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

// Metrics are a server's. Those of the fleet are read from the store at each scrape, so that all
// replicas give the same and a restart loses no count.
type Metrics struct {
	logger *slog.Logger
	// process holds those of this replica alone.
	process               *prometheus.Registry
	queueDelay            prometheus.Histogram
	requests, requestTime *prometheus.CounterVec
}

// NewMetrics starts this process's own counts.
func NewMetrics(logger *slog.Logger) *Metrics {
	m := &Metrics{logger: logger, process: prometheus.NewRegistry()}
	m.process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	own := promauto.With(m.process)
	m.queueDelay = own.NewHistogram(prometheus.HistogramOpts{
		Name: "drover_queue_delay_seconds", Help: "Time from an operation's submission to its first claim.",
		Buckets: []float64{.005, .025, .1, .5, 2.5, 10, 60, 300},
	})
	m.requests = own.NewCounterVec(prometheus.CounterOpts{Name: "drover_http_requests_total", Help: "Requests answered."}, []string{"route", "status"})
	m.requestTime = own.NewCounterVec(prometheus.CounterOpts{Name: "drover_http_request_seconds_total", Help: "Time spent on requests."}, []string{"route"})
	return m
}

// QueueDelay is for an engine's options.
func (m *Metrics) QueueDelay(delay time.Duration) { m.queueDelay.Observe(delay.Seconds()) }

// CountChecks adds a count of the monitor's checks of one kind.
func (m *Metrics) CountChecks(kind string, count func() int64) {
	promauto.With(m.process).NewCounterFunc(prometheus.CounterOpts{
		Name: "drover_monitor_checks_total", Help: "Checks of clusters, through one agent (probe) or all (full).", ConstLabels: prometheus.Labels{"kind": kind},
	}, func() float64 { return float64(count()) })
}

// Handler serves the metrics. A project's token sees only its project's.
func (m *Metrics) Handler(db *store.Store, replicas func() int) http.Handler {
	promauto.With(m.process).NewGaugeFunc(prometheus.GaugeOpts{Name: "drover_replicas", Help: "Living replicas, as this one sees them."},
		func() float64 { return float64(replicas()) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fleet := prometheus.NewRegistry()
		fleet.MustRegister(&scrape{ctx: r.Context(), db: db, logger: m.logger, now: time.Now()})
		sources := prometheus.Gatherers{fleet}
		if caller.SeesAll(r.Context()) {
			sources = append(sources, m.process)
		}
		promhttp.HandlerFor(sources, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
