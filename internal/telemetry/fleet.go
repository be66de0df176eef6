package telemetry

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/drover/drover/api"
)

func (s *scrape) clusters(ctx context.Context) ([]*family, error) {
	clusters := newFamily("drover_clusters", "Clusters by kind and lifecycle state.", "kind", "state")
	tallies, err := s.db.StateTallies(ctx)
	for _, t := range tallies {
		clusters.add(float64(t.Clusters), t.Project, t.Kind, string(t.State))
	}
	return []*family{clusters}, err
}

func (s *scrape) conditions(ctx context.Context) ([]*family, error) {
	health := newFamily("drover_clusters_by_health", "Clusters by the health last observed, or as stopped.", "health")
	drifted := newFamily("drover_clusters_drifted", "Clusters that differ from their spec.")
	upkeep := newFamily("drover_clusters_by_maintenance", "Clusters by the state of their maintenance.", "state")
	expiry := newFamily("drover_certificate_remaining_seconds", "Time until the first certificate of a project's clusters expires.")
	frozen := newFamily("drover_clusters_frozen", "Clusters that a takeover left alone, and on which nothing acts.")
	tallies, err := s.db.HealthTallies(ctx)
	for _, t := range tallies {
		if frozen.add(0, t.Project); t.Frozen {
			frozen.add(float64(t.Clusters), t.Project)
		}
		// It pages nobody that a stopped cluster does not serve, and starting it renews its certificates.
		if t.Stopped {
			t.Health, t.Expire = "stopped", time.Time{}
		}
		health.add(float64(t.Clusters), t.Project, string(t.Health))
		upkeep.add(float64(t.Clusters), t.Project, string(t.Upkeep))
		if drifted.add(0, t.Project); t.Drifted {
			drifted.add(float64(t.Clusters), t.Project)
		}
		if !t.Expire.IsZero() {
			expiry.keep(math.Min, t.Expire.Sub(s.now).Seconds(), t.Project)
		}
	}
	return []*family{health, drifted, upkeep, expiry, frozen}, err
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
	// An idle server has both metrics too.
	count.add(0, api.DefaultProject, string(api.OperationPending))
	oldest.add(0, api.DefaultProject, string(api.OperationPending))
	operations, err := s.db.UnfinishedOperations(ctx)
	for _, operation := range operations {
		state := string(cmp.Or(operation.State, api.OperationPending))
		count.add(1, operation.Project, state)
		oldest.keep(math.Max, s.now.Sub(operation.Created).Seconds(), operation.Project, state)
	}
	return []*family{count, oldest}, err
}

func (s *scrape) backups(ctx context.Context) ([]*family, error) {
	age := newFamily("drover_backup_age_seconds", "The age of a cluster's newest backup.", "cluster")
	interval := newFamily("drover_backup_interval_seconds", "How often a cluster is to be backed up.", "cluster")
	failures := newFamily("drover_backup_failures", "Scheduled backups that have failed since the last good one.", "cluster")
	clusters, err := s.db.BackupAges(ctx)
	for _, c := range clusters {
		if !c.Last.IsZero() {
			age.add(s.now.Sub(c.Last).Seconds(), c.Project, c.Cluster)
		}
		if c.Every > 0 && !c.Stopped {
			interval.add(c.Every.Seconds(), c.Project, c.Cluster)
			failures.add(float64(c.Failures), c.Project, c.Cluster)
		}
	}
	return []*family{age, interval, failures}, err
}

func (s *scrape) manifests(ctx context.Context) ([]*family, error) {
	states := newFamily("drover_manifest_state", "Is 1 for a manifest's present state.", "manifest", "state")
	clusters := newFamily("drover_manifest_clusters", "A manifest's clusters by lifecycle state.", "manifest", "state")
	failures := newFamily("drover_manifest_failures", "A manifest's clusters whose last operation failed.", "manifest")
	tallies, err := s.db.ManifestTallies(ctx)
	for _, t := range tallies {
		states.add(1, t.Project, t.Name, string(t.State))
		failures.add(float64(t.Failures), t.Project, t.Name)
		for state, count := range t.Clusters {
			clusters.add(float64(count), t.Project, t.Name, string(state))
		}
	}
	return []*family{states, clusters, failures}, err
}
