package apitest

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

// fleet has clusters labelled by their number's remainders, and ten that are labelled rare.
func fleet(clusters int) api.Manifest {
	file := farm.Manifest("m", clusters)
	for i := range clusters {
		name := fmt.Sprintf("m-%05d", i)
		spec := file.Clusters[name]
		spec.Labels = map[string]string{"half": strconv.Itoa(i % 2), "third": strconv.Itoa(i % 3), "rare": strconv.FormatBool(i >= clusters-10)}
		file.Clusters[name] = spec
	}
	return *file
}

// clone stores copies of one real cluster with the names and labels of a fleet, which is quicker than making each.
func (r *rig) clone(file api.Manifest) {
	r.t.Helper()
	r.done(r.CreateCluster(r.ctx, cluster("original", 3), plainly()))
	db := r.daemon.Engine.Store()
	original, err := db.Record(r.ctx, "original")
	must(r.t, err)
	r.done(r.DeleteCluster(r.ctx, "original", plainly()))
	for names := range slices.Chunk(slices.Sorted(maps.Keys(file.Clusters)), 200) {
		must(r.t, db.Update(r.ctx, func(tx *store.Tx) (err error) {
			for i := 0; i < len(names) && err == nil; i++ {
				record := original
				c := &record.Cluster
				c.ID, c.Name, c.Manifest, c.Target.Spec.Labels = store.NewID(), names[i], file.Name, file.Clusters[names[i]].Labels
				record.Operation = &model.Operation{Operation: api.Operation{ID: store.NewID(), Cluster: c.Name, State: api.OperationSucceeded}}
				err = tx.Save(r.ctx, record, nil)
			}
			return err
		}))
	}
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		must(t, err)
		all = append(all, item)
	}
	return all
}

func (r *rig) names(t *testing.T, query api.ClusterQuery) (numbers []string) {
	t.Helper()
	for _, status := range collect(t, r.EachCluster(r.ctx, query)) {
		numbers = append(numbers, status.Name[len("m-000"):])
	}
	return numbers
}

func TestPagesFilterAndObserveNothing(t *testing.T) {
	r := start(t)
	r.done(r.PutManifest(r.ctx, fleet(12), plainly()))
	r.done(r.PutManifest(r.ctx, *farm.Manifest("n", 1), plainly()))
	r.done(r.PatchCluster(r.ctx, "m-00003", []byte(`{"labels": {"half": "0"}}`), plainly()))
	r.done(r.DeleteCluster(r.ctx, "m-00006", plainly()))
	r.machines.CutZone("a", true)
	small := api.Page{Limit: 2}
	for want, query := range map[string]api.ClusterQuery{
		"[00 01 02 03 04 05 07 08 09 10 11 00]": {Page: small, Kind: farm.Kind, State: api.Ready},
		"[00 02 03 04 08 10]":                   {Page: small, Labels: map[string]string{"half": "0"}},
		"[00 03]":                               {Page: small, Labels: map[string]string{"half": "0", "third": "0"}},
		"[00]":                                  {Manifest: "n"},
		"[]":                                    {Labels: map[string]string{"half": ""}},
	} {
		equal(t, "clusters", fmt.Sprint(r.names(t, query)), want)
	}
	operations := collect(t, r.EachOperation(r.ctx, api.OperationQuery{Page: small}))
	all, err := r.Operations(r.ctx, "")
	must(t, err)
	equal(t, "operations", fmt.Sprint(operations), fmt.Sprint(all))
	equal(t, "one cluster's", len(collect(t, r.EachOperation(r.ctx, api.OperationQuery{Page: api.Page{Limit: 1}, Cluster: "m-00003"}))), 2)
	manifests, err := r.ManifestPage(r.ctx, api.Page{Limit: 1})
	must(t, err)
	equal(t, "manifests", fmt.Sprint(manifests), "{[{m ready map[ready:11] <nil>}] m}")
	equal(t, "all manifests", len(collect(t, r.EachManifest(r.ctx))), 2)

	live, err := r.Clusters(r.ctx)
	must(t, err)
	equal(t, "the unpaged list observes", live[0].Health, api.Degraded)
	// With the monitor gone, only the page could connect to a machine.
	must(t, r.daemon.Close())
	idle, err := engine.Open(r.ctx, r.options.Engine)
	must(t, err)
	defer idle.Close()
	before := r.machines.Counts().Connections
	page, err := idle.ClusterPage(r.ctx, api.ClusterQuery{})
	must(t, err)
	equal(t, "connections", r.machines.Counts().Connections, before)
	equal(t, "endpoints", len(page.Clusters[0].Endpoints["client"]), 3)
}

func TestAPageSiftsOnlySoManyClusters(t *testing.T) {
	r := start(t)
	r.clone(fleet(2100))
	query := api.ClusterQuery{Health: "degraded", Manifest: "m"}
	page, err := r.ClusterPage(r.ctx, query)
	must(t, err)
	equal(t, "where the next page begins", page.Next, "m-02000")
	query = api.ClusterQuery{Labels: map[string]string{"rare": "true"}, Manifest: "m", Kind: farm.Kind}
	equal(t, "rare clusters", len(r.names(t, query)), 10)
}

// BenchmarkPage times pages over HTTP from fleets of 1,000 and 10,000, turn by turn.
func BenchmarkPage(b *testing.B) {
	small, large := start(b), start(b)
	small.clone(fleet(1000))
	large.clone(fleet(10_000))
	clusters := func(query api.ClusterQuery, want int) func(context.Context, *rig) error {
		return func(ctx context.Context, r *rig) error {
			page, err := r.ClusterPage(ctx, query)
			equal(b, "clusters", len(page.Clusters), want)
			return err
		}
	}
	for _, c := range []struct {
		name string
		read func(context.Context, *rig) error
	}{
		{"first", clusters(api.ClusterQuery{}, 100)},
		{"later", clusters(api.ClusterQuery{Page: api.Page{After: "m-00800"}}, 100)},
		{"label", clusters(api.ClusterQuery{Labels: map[string]string{"third": "1"}}, 100)},
		{"rare-label", clusters(api.ClusterQuery{Labels: map[string]string{"rare": "true"}}, 10)},
		{"two-labels", clusters(api.ClusterQuery{Labels: map[string]string{"half": "1", "third": "1"}}, 100)},
		{"operations", func(ctx context.Context, r *rig) error {
			_, err := r.OperationPage(ctx, api.OperationQuery{})
			return err
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			took := map[*rig][]time.Duration{}
			for b.Loop() {
				for _, r := range []*rig{small, large} {
					began := time.Now()
					must(b, c.read(b.Context(), r))
					took[r] = append(took[r], time.Since(began))
				}
			}
			median := func(r *rig) float64 { return slices.Sorted(slices.Values(took[r]))[len(took[r])/2].Seconds() * 1000 }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(small), "ms-of-1000")
			b.ReportMetric(median(large), "ms-of-10000")
			b.ReportMetric(median(large)/median(small), "ratio")
		})
	}
}
