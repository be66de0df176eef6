package apitest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

const smallCluster = `{"name": "one", "spec": {"kind": "sim", "version": "1.0.0", "update": {"settle": "0s"}, "pools": {"main": {"count": 1}}}}`

func TestAClusterAloneGoesThroughItsLife(t *testing.T) {
	r := start(t)
	follow := func(header http.Header, _ string) {
		t.Helper()
		id, below := strings.CutPrefix(header.Get("Location"), "/v1/projects/default/operations/")
		equal(t, "the location is an operation", below, true)
		_, err := r.Wait(r.ctx, id)
		must(t, err)
	}
	_, plan := r.call(200, "POST", "/clusters?dryRun=true", smallCluster)
	contains(t, plan, `"action":"create"`, `"operations":[]`)
	r.call(404, "GET", "/clusters/one", "")
	follow(r.call(202, "POST", "/clusters", smallCluster))
	r.call(409, "POST", "/clusters", smallCluster)
	r.call(200, "PUT", "/clusters/one", smallCluster)
	r.call(422, "PUT", "/clusters/two", smallCluster)

	follow(r.call(202, "PATCH", "/clusters/one", `{"pools": {"main": {"count": 3}}}`, "Content-Type", "application/merge-patch+json"))
	_, spec := r.call(200, "GET", "/clusters/one/spec", "")
	contains(t, spec, `"count":3`)
	r.call(200, "PUT", "/clusters/one", spec)
	follow(r.call(202, "PUT", "/clusters/one", smallCluster))
	equal(t, "machines after a PUT over a PATCH", r.machines.Counts().Machines, 1)

	// One node cannot restart without an outage.
	const setting = `{"config": {"x": "1"}}`
	r.call(428, "PATCH", "/clusters/one", setting)
	_, plan = r.call(200, "PATCH", "/clusters/one?dryRun=true", setting)
	contains(t, plan, `"risks":["outage"]`)
	follow(r.call(202, "PATCH", "/clusters/one?allow=outage", setting))

	backup, err := r.CreateBackup(r.ctx, "one")
	must(t, err)
	export, err := r.Export(r.ctx, "one", true)
	must(t, err)
	contains(t, string(export.Handover["one/inventory.json"]), `"one"`)
	r.call(200, "DELETE", "/clusters/one?dryRun=true", "")
	follow(r.call(202, "DELETE", "/clusters/one?keep=1d", ""))
	equal(t, "state", r.status("one").State, api.Deleted)
	follow(r.call(202, "DELETE", "/clusters/one", ""))
	r.call(404, "DELETE", "/clusters/one", "")
	follow(r.call(202, "POST", "/operations", fmt.Sprintf(`{"commands": [{"verb": "restore", "cluster": "one", "backup": %q}]}`, backup.ID)))
	equal(t, "the owner after a restore", r.status("one").Manifest, "")
}

func TestBadClustersAreRefusedByTheirOwnFields(t *testing.T) {
	r := start(t)
	for path, bad := range map[string]api.Cluster{
		"name": cluster("Not A Name", 1), "spec.pools.main.count": cluster("c", -1), "manifest": {Name: "c", Manifest: "m", Spec: farm.Spec(1)},
	} {
		refusal := r.refused(api.CodeInvalid)(r.CreateCluster(r.ctx, bad, plainly()))
		if len(refusal.Problems) != 1 || refusal.Problems[0].Path != path {
			t.Errorf("want one problem at %s: %v", path, refusal)
		}
	}
	for _, path := range []string{"/clusters/%00", "/clusters?after=%ff", "/operations?cluster=%00"} {
		r.call(400, "GET", path, "")
	}
	for _, path := range []string{"/clusters?label=x", "/clusters?limit=1001", "/clusters?state=odd", "/operations?after=nothing"} {
		r.call(422, "GET", path, "")
	}
}

func TestNoApplyTouchesAClusterMadeAlone(t *testing.T) {
	r := start(t)
	r.done(r.CreateCluster(r.ctx, cluster("shop", 1), plainly()))
	file := farm.Manifest("shop", 2)
	r.done(r.PutManifest(r.ctx, *file, api.ChangeOptions{Allow: []string{"data-loss"}}))
	r.done(r.PutCluster(r.ctx, cluster("shop", 3), plainly()))
	r.done(r.PutCluster(r.ctx, cluster("shop-00000", 5), plainly()))
	equal(t, "the owner after a PUT", r.status("shop-00000").Manifest, "shop")
	equal(t, "machines", r.machines.Counts().Machines, 3+5+3)

	file.Clusters["shop"] = farm.Spec(3)
	contains(t, r.refused(api.CodeInvalid)(r.PutManifest(r.ctx, *file, plainly())).Error(), "made alone")
	r.done(r.DeleteManifest(r.ctx, "shop", plainly()))
	equal(t, "its state after the manifest of its name has gone", r.status("shop").State, api.Ready)
}

func TestAManifestIsAResource(t *testing.T) {
	r := start(t)
	body, _ := json.Marshal(farm.Manifest("m", 2))
	header, answer := r.call(202, "PUT", "/manifests/m", string(body), "If-None-Match", "*")
	equal(t, "location", header.Get("Location"), "/v1/projects/default/manifests/m")
	var receipt api.Receipt
	must(t, json.Unmarshal([]byte(answer), &receipt))
	r.done(receipt, nil)
	r.call(412, "PUT", "/manifests/m", string(body), "If-None-Match", "*")

	file, etag, err := r.Manifest(r.ctx, "m")
	must(t, err)
	equal(t, "the ETag of the change", header.Get("ETag"), etag)
	r.call(304, "GET", "/manifests/m/spec", "", "If-None-Match", etag)
	delete(file.Clusters, "m-00001")
	_ = r.refused(api.CodeConsent)(r.PutManifest(r.ctx, file, plainly()))
	consent := api.ChangeOptions{Allow: []string{"data-loss:m-00001"}, IfMatch: etag}
	r.done(r.PutManifest(r.ctx, file, consent))
	_ = r.refused(api.CodePrecondition)(r.DeleteManifest(r.ctx, "m", consent))

	status, err := r.ManifestStatus(r.ctx, "m")
	must(t, err)
	equal(t, "status", fmt.Sprint(status), "{m ready map[ready:1] <nil>}")
	r.done(r.DeleteManifest(r.ctx, "m", plainly()))
	r.call(404, "GET", "/manifests/m", "")
}

func TestOneOfManyChangesWinsAnETag(t *testing.T) {
	r := start(t)
	r.done(r.PutManifest(r.ctx, *farm.Manifest("m", 1), plainly()))
	header, _ := r.call(200, "GET", "/clusters/m-00000", "")
	r.call(304, "GET", "/clusters/m-00000", "", "If-None-Match", header.Get("ETag"))
	r.call(412, "PUT", "/clusters/one", smallCluster, "If-Match", "*")
	race := func(change func(i int) (api.Receipt, error)) {
		t.Helper()
		// All have checked the ETag and planned before any is stored.
		const racers = 6
		var arrived atomic.Int32
		all := make(chan struct{})
		gate := func() error { //nolint:unparam // The hook takes this type.
			if arrived.Add(1) == racers {
				close(all)
			}
			<-all
			return nil
		}
		r.machines.check.Store(&gate)
		var group sync.WaitGroup
		var won atomic.Int32
		for i := range racers {
			group.Go(func() {
				if _, err := change(i); err == nil {
					won.Add(1)
				} else if !api.HasCode(err, api.CodePrecondition) {
					t.Error(err)
				}
			})
		}
		group.Wait()
		equal(t, "winners", won.Load(), 1)
	}
	race(func(i int) (api.Receipt, error) {
		return r.PatchCluster(r.ctx, "m-00000", fmt.Appendf(nil, `{"config": {"x": "%d"}}`, i), api.ChangeOptions{IfMatch: header.Get("ETag")})
	})
	r.call(200, "GET", "/clusters/m-00000", "", "If-None-Match", header.Get("ETag"))
	race(func(i int) (api.Receipt, error) {
		file := api.Manifest{APIVersion: api.Version, Name: "new", Clusters: map[string]api.Spec{fmt.Sprint("c", i): farm.Spec(1)}}
		return r.PutManifest(r.ctx, file, api.ChangeOptions{IfNoneMatch: "*"})
	})
}
