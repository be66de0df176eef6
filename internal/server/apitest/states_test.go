package apitest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

const (
	inner = "an inner detail"
	name  = "m-00000"
)

// A mishap leaves the cluster of the manifest m with an operation that did not succeed.
type mishap struct {
	cause    func(r *rig) api.Operation
	state    api.Lifecycle
	manifest api.ManifestState
	code     api.Code
	// retried is how a retry ends once the machines are well.
	retried api.OperationState
}

func mishaps() map[string]mishap {
	file := func(edit func(*api.Spec)) api.Manifest {
		file, spec := farm.Manifest("m", 1), farm.Spec(3)
		edit(&spec)
		file.Clusters[name] = spec
		return *file
	}
	good := file(func(*api.Spec) {})
	broken := func(onFailure api.OnFailure) api.Manifest {
		return file(func(s *api.Spec) { s.Config, s.Update.OnFailure = map[string]string{farm.Broken: "yes"}, onFailure })
	}
	create := func(fault *func() error) func(*rig) api.Operation {
		return func(r *rig) api.Operation {
			r.machines.ensure.Store(fault)
			return r.ends(api.OperationFailed)(r.PutManifest(r.ctx, good, plainly()))
		}
	}
	update := func(onFailure api.OnFailure, want api.OperationState) func(*rig) api.Operation {
		return func(r *rig) api.Operation {
			r.done(r.PutManifest(r.ctx, good, plainly()))
			return r.ends(want)(r.PutManifest(r.ctx, broken(onFailure), plainly()))
		}
	}
	panics := func() error { panic(inner) }
	return map[string]mishap{
		"a refused machine": {create(failWith(api.Errorf(api.CodeQuota, "no more machines"))), api.Failed, api.ManifestFailed, api.CodeQuota, api.OperationSucceeded},
		"our own error":     {create(failWith(errors.New(inner))), api.Failed, api.ManifestFailed, api.CodeInternal, api.OperationSucceeded},
		"a panic":           {create(&panics), api.Failed, api.ManifestFailed, api.CodeInternal, api.OperationSucceeded},
		"a bad first spec": {func(r *rig) api.Operation {
			return r.ends(api.OperationFailed)(r.PutManifest(r.ctx, broken(""), plainly()))
		}, api.Failed, api.ManifestFailed, api.CodeFailed, api.OperationFailed},
		"an undone change": {update(api.OnFailureRollback, api.OperationFailed), api.Ready, api.ManifestReady, api.CodeFailed, api.OperationFailed},
		"a paused change":  {update(api.OnFailurePause, api.OperationPaused), api.Updating, api.ManifestFailed, api.CodeFailed, api.OperationPaused},
		"a canceled create": {func(r *rig) api.Operation {
			r.machines.ensure.Store(failWith(api.Errorf(api.CodeUnavailable, "no machine yet")))
			receipt, err := r.PutManifest(r.ctx, good, plainly())
			must(r.t, err)
			status, err := r.ManifestStatus(r.ctx, "m")
			must(r.t, err)
			equal(r.t, "the manifest's state", status.State, api.ManifestApplying)
			_, err = r.Cancel(r.ctx, receipt.Operations[0].ID)
			return r.ends(api.OperationCanceled)(receipt, err)
		}, api.Failed, api.ManifestFailed, api.CodeCanceled, api.OperationSucceeded},
		"a failed deletion": {func(r *rig) api.Operation {
			r.done(r.PutManifest(r.ctx, good, plainly()))
			r.machines.remove.Store(failWith(api.Errorf(api.CodeFailed, "the machine is locked")))
			return r.ends(api.OperationFailed)(r.DeleteCluster(r.ctx, name, plainly()))
		}, api.Failed, api.ManifestFailed, api.CodeFailed, api.OperationSucceeded},
	}
}

func (m mishap) checkShown(r *rig, failed api.Operation) {
	t := r.t
	page, err := r.ClusterPage(r.ctx, api.ClusterQuery{State: m.state})
	must(t, err)
	manifest, err := r.ManifestStatus(r.ctx, "m")
	must(t, err)
	status := r.status(name)
	equal(t, "state", status.State, m.state)
	equal(t, "the manifest's state", manifest.State, m.manifest)
	for _, failure := range []*api.Failure{status.Failure, page.Clusters[0].Failure, manifest.LastError} {
		equal(t, "failure", fmt.Sprint(failure.Operation, failure.Type, failure.Error.Code), fmt.Sprint(failed.ID, failed.Type, m.code))
	}
	if m.code == api.CodeQuota {
		r.call(409, "POST", "/clusters/"+name+"/access", "")
	}
	tallies, err := r.daemon.Engine.Store().ManifestTallies(r.ctx)
	must(t, err)
	equal(t, "tally", fmt.Sprint(tallies[0].Name, tallies[0].State, tallies[0].Failures), fmt.Sprint("m", m.manifest, 1))
	if m.code != api.CodeInternal {
		equal(t, "the user's error has no reference", status.Failure.Error.Reference, "")
		return
	}
	for _, path := range []string{"/events", "/operations", "/clusters", "/clusters/" + name + "/why", "/manifests"} {
		if _, answer := r.call(200, "GET", path, ""); strings.Contains(answer, inner) {
			t.Fatalf("%s shows our own error: %s", path, answer)
		}
	}
	r.requireLogged(status.Failure.Error.Reference)
}

func (r *rig) requireLogged(reference string) {
	r.t.Helper()
	for line := range strings.Lines(r.log.String()) {
		var entry struct{ Reference, Error string }
		if json.Unmarshal([]byte(line), &entry) == nil && reference != "" && entry.Reference == reference && strings.Contains(entry.Error, inner) {
			return
		}
	}
	r.t.Fatalf("the reference %q does not find the error in: %s", reference, r.log)
}

func TestAFailedClusterCanBeRetriedChangedOrDeleted(t *testing.T) {
	cures := map[string]func(*rig, mishap, api.Operation){
		"retried": func(r *rig, m mishap, failed api.Operation) {
			operation, err := r.Retry(r.ctx, failed.ID, nil)
			r.ends(m.retried)(api.Receipt{Accepted: api.Accepted{Operations: []api.Operation{operation}}}, err)
		},
		"changed": func(r *rig, _ mishap, failed api.Operation) {
			var options api.ChangeOptions
			if failed.Type == string(api.VerbDestroy) {
				options.Allow = []string{"data-loss"} // What is left of a half-deleted cluster goes.
			}
			r.done(r.PutCluster(r.ctx, cluster(name, 5), options))
			status := r.status(name)
			equal(r.t, "the cluster", fmt.Sprint(status.State, len(status.Nodes), status.Failure), fmt.Sprint(api.Ready, 5, nil))
		},
		"deleted": func(r *rig, _ mishap, _ api.Operation) {
			r.done(r.DeleteCluster(r.ctx, name, plainly()))
			equal(r.t, "machines", r.machines.Counts().Machines, 0)
		},
	}
	for what, m := range mishaps() {
		for how, cure := range cures {
			t.Run(what+" "+how, func(t *testing.T) {
				t.Parallel()
				r := start(t)
				failed := m.cause(r)
				m.checkShown(r, failed)
				r.machines.ensure.Store(nil)
				r.machines.remove.Store(nil)
				cure(r, m, failed)
			})
		}
	}
}

func TestOurOwnErrorIsAnsweredByAReference(t *testing.T) {
	r := start(t)
	r.machines.check.Store(failWith(errors.New(inner)))
	refusal := r.refused(api.CodeInternal)(r.CreateCluster(r.ctx, cluster("one", 1), plainly()))
	equal(t, "the answer shows it", strings.Contains(refusal.Error(), inner), false)
	r.requireLogged(refusal.Reference)

	r.machines.check.Store(failWith(api.Errorf(api.CodeInvalid, inner)))
	contains(t, r.refused(api.CodeInvalid)(r.CreateCluster(r.ctx, cluster("one", 1), plainly())).Error(), inner)
}
