package engine

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/drover/drover/api"
)

func TestPlanWritesNothingAndRepeats(t *testing.T) {
	f := newFixture(t)
	cert, key := newCA()
	own := f.spec()
	own.TLS = &api.TLS{CA: &api.CA{Cert: &api.Secret{Value: cert}, Key: &api.Secret{Value: key}}}
	request := file(specs{"b": own, "a": f.spec(), "c": f.spec()})
	first := must(f.Plan(f.ctx, request))
	var names []string
	for _, cluster := range first.Clusters {
		if names = append(names, cluster.Name); cluster.Action != api.PlanCreate {
			t.Errorf("%s: %s", cluster.Name, cluster.Action)
		}
	}
	if !slices.Equal(names, []string{"a", "b", "c"}) || !reflect.DeepEqual(first, must(f.another().Plan(f.ctx, request))) {
		t.Errorf("the plan is out of order, or differs the second time: %+v", first)
	}
	if _, err := os.Stat(f.options.Home); !os.IsNotExist(err) {
		t.Errorf("planning made the home: %v", err)
	}
	if own.TLS.CA.Key.Value == nil {
		t.Error("planning changed the request")
	}
}

func TestPlanReportsEveryClustersFaults(t *testing.T) {
	f := newFixture(t)
	f.do(api.Request{Manifest: &api.Manifest{APIVersion: api.Version, Name: "other", Clusters: specs{"taken": f.spec()}}})
	cert, _ := newCA()
	_, otherKey := newCA()
	noSource, mismatch, unread, junk := f.spec(), f.spec(), f.spec(), f.spec()
	noSource.Source.Path += "-missing"
	mismatch.TLS = &api.TLS{CA: &api.CA{Cert: &api.Secret{Value: cert}, Key: &api.Secret{Value: otherKey}}}
	unread.TLS = &api.TLS{Trust: []*api.Secret{{File: f.program}}}
	junk.TLS = &api.TLS{Trust: []*api.Secret{{Value: cert}, {Value: []byte("junk")}}}
	_, err := f.Submit(f.ctx, api.Submission{Request: file(specs{"a": noSource, "b": mismatch, "c": unread, "d": junk, "fine": f.spec(), "taken": f.spec()})})
	f.refused(err, api.CodeInvalid, "5 clusters", `manifest "other"`)
	var paths []string
	for _, problem := range api.AsError(err).Problems {
		paths = append(paths, problem.Path)
	}
	if want := []string{"clusters.a.source", "clusters.b.tls.ca", "clusters.c.tls.trust.0", "clusters.d.tls.trust.1", "clusters.taken"}; !slices.Equal(paths, want) {
		t.Errorf("got problems at %v, want %v", paths, want)
	}
	if names := must(f.Names(f.ctx)); len(names) != 1 {
		t.Errorf("something was made: %v", names)
	}
}

func TestProviderIsCheckedAtPlanTime(t *testing.T) {
	f := newFixture(t)
	f.yard.refusal = api.Errorf(api.CodeInvalid, "it needs Linux").WithRemedy("Use a container.")
	f.refused(second(f.Plan(f.ctx, file(specs{"a": f.spec()}))), api.CodeInvalid, "clusters.a.pools.main.provider: it needs Linux. Use a container.")
}

func TestBadRequestsAreNamed(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"coord": f.spec()}))
	id := must(f.Operations(f.ctx, "coord"))[0].ID
	stop := api.Command{Verb: api.VerbStop, Cluster: "coord"}
	for _, err := range []error{
		second(f.Plan(f.ctx, commands(api.Command{Verb: api.VerbStop, Cluster: "cord"}))),
		second(f.Status(f.ctx, "cord")), second(f.Why(f.ctx, "cord")), second(f.Access(f.ctx, "cord", "")),
		second(f.History(f.ctx, "cord")), second(f.Operations(f.ctx, "cord")), second(f.Backups(f.ctx, "cord")),
		second(f.CreateBackup(f.ctx, "cord")), second(f.ImportBackup(f.ctx, "cord", nil)),
		second(f.Events(f.ctx, api.EventQuery{Cluster: "cord"})), second(f.Logs(f.ctx, api.LogQuery{Cluster: "cord"})),
	} {
		f.refused(err, api.CodeNotFound, `did you mean "coord"?`)
	}
	f.refused(second(f.Logs(f.ctx, api.LogQuery{Cluster: "coord", Node: "man-1"})), api.CodeNotFound, `did you mean "main-1"?`)
	f.refused(second(f.Export(f.ctx, "shp", false)), api.CodeNotFound, `did you mean "shop"?`)
	f.refused(second(f.Operation(f.ctx, id[1:])), api.CodeNotFound, id)
	f.refused(f.DeleteBackup(f.ctx, "../home"), api.CodeNotFound, "there are none")
	f.refused(second(f.Cancel(f.ctx, id)), api.CodeInvalid, "already succeeded")
	f.refused(second(f.Retry(f.ctx, id, nil)), api.CodeInvalid, "nothing to retry")
	f.refused(second(f.Plan(f.ctx, api.Request{})), api.CodeInvalid, "either")
	f.refused(second(f.Plan(f.ctx, commands(stop, stop))), api.CodeInvalid, "two commands")
	f.refused(second(f.Plan(f.ctx, file(specs{"a": {Kind: "toi", Version: "1.2.3"}}))), api.CodeInvalid, "clusters.a.kind")
	f.refused(second(f.Submit(f.ctx, api.Submission{Request: commands(stop), Allow: []string{"dataloss"}})), api.CodeInvalid, `did you mean "data-loss"?`)
}

func TestSecondApplyDoesNothingOverOneSetOfConnections(t *testing.T) {
	f := newFixture(t)
	spec := f.spec()
	spec.Version = "1.2"
	request := file(specs{"a": spec})
	f.do(request)
	if status := must(f.Status(f.ctx, "a")); status.Version != "1.2.3" || status.Health != api.Healthy || len(status.Endpoints["client"]) != 2 {
		t.Errorf("got %+v", status)
	}
	f.check(os.Remove(f.program)) // The patch is pinned, so nobody asks the source again.
	var before, after int
	f.yard.with(func() { before = f.yard.connections })
	must(f.Plan(f.ctx, request))
	accepted := must(f.Submit(f.ctx, api.Submission{Request: request}))
	f.yard.with(func() { after = f.yard.connections })
	if len(accepted.Operations) != 0 || accepted.Plan.Clusters[0].Action != api.PlanNone || after-before != 2 {
		t.Errorf("%d connections for %+v", after-before, accepted)
	}
}

func TestPinnedSoftwareOutlivesItsSource(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	f.check(os.Remove(f.program))
	f.do(commands(api.Command{Verb: api.VerbScale, Cluster: "a", Pool: "main", Count: 3}))
	// Another program under the same name and version must not reach the cluster.
	f.check(os.WriteFile(f.program, []byte(toyProgram+"# changed\n"), 0o755))
	f.do(commands(api.Command{Verb: api.VerbScale, Cluster: "a", Pool: "main", Count: 4}))
	if old, added := f.machine("a", "main-1").bundle.Software, f.machine("a", "main-4").bundle.Software; !reflect.DeepEqual(old, added) {
		t.Errorf("a new node runs %v, and an old one %v", added, old)
	}
}

func TestRiskWithoutConsentChangesNoCluster(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec(), "b": f.spec()}))
	request := file(specs{"a": f.spec("colour", "red")})
	f.refused(second(f.Submit(f.ctx, api.Submission{Request: request, Allow: []string{"data-loss:a", "outage"}})),
		api.CodeConsent, "no longer names b", "--allow data-loss:b")
	if operations := must(f.Operations(f.ctx, "")); len(operations) != 2 {
		t.Fatalf("got %+v", operations)
	}
	f.do(request, "data-loss:b")
	if names := must(f.Names(f.ctx)); len(names) != 1 || len(must(f.yard.List(f.ctx, api.Provider{}))) != 2 {
		t.Errorf("left: %v", names)
	}
	if len(must(f.Events(f.ctx, api.EventQuery{Cluster: "b"}))) == 0 {
		t.Error("a destroyed cluster's story is lost")
	}
}

func TestStalePlansAreRefused(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec(), "b": f.spec()}))
	shrink := commands(api.Command{Verb: api.VerbScale, Cluster: "a", Pool: "main", Count: 1})
	for _, submission := range []api.Submission{
		{Request: shrink, Revisions: map[string]int{"a": 0}},
		{Request: shrink, Removes: map[string][]string{"a": {}}},
		{Request: file(specs{"a": f.spec()}), Revisions: map[string]int{"a": 1}},
	} {
		submission.Allow = []string{"data-loss", "outage"}
		f.refused(second(f.Submit(f.ctx, submission)), api.CodeStale)
	}
}

func TestDestroyByManifestSkipsWhatItDoesNotOwn(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	destroy := func(manifest string) api.Request {
		return commands(api.Command{Verb: api.VerbDestroy, Cluster: "a", Manifest: manifest}, api.Command{Verb: api.VerbDestroy, Cluster: "b", Manifest: manifest})
	}
	if plan := must(f.Plan(f.ctx, destroy("other"))); len(plan.Clusters) != 0 {
		t.Errorf("got %+v", plan)
	}
	f.do(destroy("shop"))
	if names := must(f.Names(f.ctx)); len(names) != 0 {
		t.Errorf("left: %v", names)
	}
}

func TestAbandonForgetsAndLeavesRunning(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	id := f.stall()
	f.do(commands(api.Command{Verb: api.VerbAbandon, Cluster: "a"}))
	f.check(f.RunUntilIdle(f.ctx, []string{id}))
	if len(must(f.Names(f.ctx))) != 0 || len(must(f.yard.List(f.ctx, api.Provider{}))) != 2 {
		t.Error("the cluster is remembered, or its machines are gone")
	}
}

func TestLostKeyStopsChangesButNotStatusOrDestroy(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	for _, path := range must(filepath.Glob(filepath.Join(f.options.Home, "*key*"))) {
		f.check(os.Remove(path))
	}
	f.refused(second(f.Plan(f.ctx, file(specs{"a": f.spec()}))), api.CodeFailed, "key file")
	if status := must(f.Status(f.ctx, "a")); len(status.Warnings) == 0 || status.Health == api.Healthy {
		t.Errorf("got %+v", status)
	}
	f.do(commands(api.Command{Verb: api.VerbDestroy, Cluster: "a"}))
}

func TestRacingSubmissionsMakeOneCluster(t *testing.T) {
	f := newFixture(t)
	cert, _ := newCA()
	spec := f.spec()
	spec.TLS = &api.TLS{Trust: []*api.Secret{{Value: cert}}}
	var group sync.WaitGroup
	for _, process := range []*fixture{f, f.another(), f.another()} {
		group.Go(func() {
			if _, err := process.Submit(f.ctx, api.Submission{Request: file(specs{"a": spec})}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for _, operation := range must(f.Operations(f.ctx, "a")) {
		f.ends(operation.ID, api.OperationSucceeded)
	}
	if machines, history := must(f.yard.List(f.ctx, api.Provider{})), must(f.History(f.ctx, "a")); len(machines) != 2 || len(history) != 1 {
		t.Errorf("got machines %v and revisions %+v", machines, history)
	}
}

func TestFetchArtifactsFillsTheCacheWithoutSecrets(t *testing.T) {
	f := newFixture(t)
	unread := f.spec()
	unread.TLS = &api.TLS{Trust: []*api.Secret{{Env: "CA"}}}
	fetched := must(f.FetchArtifacts(f.ctx, *file(specs{"a": f.spec(), "b": unread}).Manifest))
	if len(fetched) != 1 || fetched[0].Version != "1.2.3" || !reflect.DeepEqual(fetched, must(f.Artifacts(f.ctx))) {
		t.Errorf("got %+v", fetched)
	}
}
