package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
)

func testTime() time.Time { return time.Date(2027, 1, 9, 12, 0, 0, 0, time.UTC) }

// A fake is a service in which each cluster behaves as its name says: see planOf and storyOf.
// It writes the calls that change something into calls.log.
type fake struct {
	folder string

	mutex sync.Mutex
	// told is how many events have happened. One more happens each time that somebody waits.
	told     int
	events   []api.Event
	accepted map[string]bool
	detached bool
}

func newFake(folder string) *fake {
	f := &fake{folder: folder, accepted: map[string]bool{}, told: 2}
	f.tell("stuck", api.Event{Type: api.EventAccepted, Message: "apply, long ago"})
	f.tell("stuck", api.Event{Type: api.EventNote, Message: "an old \x1b[2Jnote"})
	return f
}

func (f *fake) tell(cluster string, event api.Event) {
	event.ID, event.Time, event.Cluster, event.Operation = int64(len(f.events)+1), testTime(), cluster, "op-"+cluster
	f.events = append(f.events, event)
}

func (f *fake) record(format string, args ...any) {
	log, err := os.OpenFile(filepath.Join(f.folder, "calls.log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	defer log.Close()
	fmt.Fprintf(log, format+"\n", args...)
}

func (f *fake) has(file string) bool {
	_, err := os.Stat(filepath.Join(f.folder, file))
	return err == nil
}

func (f *fake) Plan(_ context.Context, request api.Request) (api.Plan, error) {
	var plan api.Plan
	for _, command := range request.Commands {
		if command.Cluster == "missing" {
			return plan, notFound(command.Cluster)
		}
		cluster := planOf(command.Cluster)
		if command.Verb == api.VerbDestroy || command.Verb == api.VerbAbandon {
			cluster = api.ClusterPlan{Name: command.Cluster, Action: api.PlanDelete, Revision: 3}
		}
		plan.Clusters = append(plan.Clusters, cluster)
	}
	if request.Manifest == nil {
		return plan, nil
	}
	if err := unknownKeys(request.Manifest.Providers["rack"], request.HostKeys); err != nil {
		return plan, err
	}
	for _, name := range sortedKeys(request.Manifest.Clusters) {
		if name == "refused" {
			return plan, &api.Error{Code: api.CodeInvalid, Message: "refused cannot be planned",
				Problems: []api.Problem{{Path: "clusters.refused.version", Message: "no source has it"}}}
		}
		cluster := planOf(name)
		if name == "apps" {
			cluster = appsPlan()
		}
		if strings.HasPrefix(name, "racked") {
			cluster = rackedPlan(name, request.Reserved)
		}
		if f.has("revised") {
			cluster.Revision++
		}
		plan.Clusters = append(plan.Clusters, cluster)
	}
	return plan, nil
}

func (f *fake) Submit(ctx context.Context, submission api.Submission) (api.Accepted, error) {
	data, _ := json.Marshal(submission)
	f.record("submit %s", data)
	plan, err := f.Plan(ctx, submission.Request)
	accepted := api.Accepted{Plan: plan}
	for _, cluster := range plan.Clusters {
		switch {
		case cluster.Name == "raced":
			return accepted, api.Errorf(api.CodeStale, "raced changed after the plan was made")
		case len(cluster.Missing(submission.Allow)) > 0:
			return accepted, api.Errorf(api.CodeConsent, "the service wants consent")
		case hasWork(cluster):
			accepted.Operations = append(accepted.Operations, f.begin(cluster.Name, submission.Detach))
		}
		if cluster.Action == api.PlanDelete && submission.Commands[0].Keep == "" {
			err = os.WriteFile(filepath.Join(f.folder, "destroyed"), nil, 0o600)
		}
	}
	return accepted, err
}

func (f *fake) begin(cluster string, detached bool) api.Operation {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.accepted[cluster], f.detached = true, detached
	for _, event := range storyOf(cluster) {
		f.tell(cluster, event)
	}
	return f.operation(cluster)
}

func (f *fake) operation(cluster string) api.Operation {
	operation := endOf(cluster)
	if cluster == "orphan" && !f.accepted[cluster] || f.detached {
		operation.State, operation.Interrupted = api.OperationRunning, !f.has("ran")
	}
	if slices.ContainsFunc(f.events[f.told:], func(event api.Event) bool { return event.Cluster == cluster }) {
		operation.State, operation.Error, operation.Waits = api.OperationRunning, nil, nil
	}
	return operation
}

func (f *fake) runUntilIdle(_ context.Context, ids []string) error {
	f.record("run %s", ids)
	return os.WriteFile(filepath.Join(f.folder, "ran"), nil, 0o600)
}

func (f *fake) Operation(_ context.Context, id string) (api.Operation, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	cluster, ok := strings.CutPrefix(id, "op-")
	if !ok {
		return api.Operation{}, api.Errorf(api.CodeNotFound, "there is no operation %q", id)
	}
	return f.operation(cluster), nil
}

func (f *fake) Operations(_ context.Context, cluster string) ([]api.Operation, error) {
	switch {
	case f.has("empty") || cluster == "missing":
		return nil, nil
	case cluster != "":
		return []api.Operation{f.operation(cluster)}, nil
	}
	return []api.Operation{f.operation("orphan"), endOf("stuck"), endOf("broken"), endOf("coord")}, nil
}

func (f *fake) Cancel(_ context.Context, id string) (api.Operation, error) {
	f.record("cancel %s", id)
	operation := endOf(strings.TrimPrefix(id, "op-"))
	operation.State = api.OperationCanceled
	return operation, nil
}

func (f *fake) Retry(_ context.Context, id string, allow []string) (api.Operation, error) {
	f.record("retry %s %s", id, allow)
	return f.begin(strings.TrimPrefix(id, "op-"), false), nil
}

func (f *fake) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	f.mutex.Lock()
	if query.Wait > 0 {
		f.told = min(f.told+1, len(f.events))
	}
	found := slices.DeleteFunc(slices.Clone(f.events[:f.told]), func(event api.Event) bool {
		return f.has("empty") || event.ID <= query.After || query.Operations != nil && !slices.Contains(query.Operations, event.Operation)
	})
	f.mutex.Unlock()
	if query.Latest {
		found = found[max(len(found)-query.Limit, 0):]
	}
	if len(found) > 0 || query.Wait == 0 {
		return found, nil
	}
	f.record("idle")
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(query.Wait / 20):
		return nil, nil
	}
}

func notFound(cluster string) error {
	return api.Errorf(api.CodeNotFound, "there is no cluster %q", cluster).WithRemedy("To list them: drover status")
}

func (f *fake) Clusters(context.Context) ([]api.Status, error) {
	if f.has("empty") {
		return nil, nil
	}
	return []api.Status{statusOf("coord"), statusOf("stuck")}, nil
}

func (f *fake) Names(context.Context) (map[string][]string, error) {
	if f.has("destroyed") {
		return nil, nil
	}
	return map[string][]string{"coord": {"main-1", "main-2", "far-away-1"}, "stuck": nil}, nil
}

func (f *fake) Status(_ context.Context, cluster string) (api.Status, error) {
	if cluster == "missing" {
		return api.Status{}, notFound(cluster)
	}
	status := statusOf(cluster)
	if cluster == "apps" {
		status.Kind, status.Version, status.Nodes, status.Endpoints = "kubernetes", "1.31", appsNodes(), nil
	}
	if cluster == "events" {
		status.Kind, status.Version, status.Nodes, status.Endpoints = "kafka", "4.3.2", nil, nil
		status.LastRoll, status.Kafka = testTime(), kafkaStatus()
	}
	return status, nil
}

func (f *fake) Why(_ context.Context, cluster string) (api.Why, error) {
	operation := endOf(cluster)
	return api.Why{Cluster: cluster, Summary: fmt.Sprintf("%s: its last change is %s.", cluster, operation.State),
		Operation: &operation, Waits: operation.Waits}, nil
}

func (f *fake) Access(_ context.Context, cluster, user string) (api.Access, error) {
	f.record("access %s", cluster)
	access := api.Access{
		Variables:     map[string]string{"ENDPOINTS": "https://127.42.0.1:2379", "AWKWARD": `it's $(touch pwned) "a b"`},
		Files:         map[string][]byte{"ca.crt": []byte("the CA\n")},
		FileVariables: map[string]string{"CACERT": "ca.crt"},
	}
	switch cluster {
	case "events":
		access.Files["client.conf"], access.FileVariables["CONFIG"] = []byte("user="+user+"\nca={{folder}}/ca.crt\n"), "client.conf"
	case "bad-file":
		access.Files["../../../escaped"] = nil
	case "bad-variable":
		access.Variables["A;touch pwned;B"] = ""
	}
	return access, nil
}

func (f *fake) Logs(_ context.Context, query api.LogQuery) (io.ReadCloser, error) {
	f.record("logs %+v", query)
	if query.Cluster == "apps" && query.Member == "" {
		return nil, api.Errorf(api.CodeInvalid, "it has several members")
	}
	return io.NopCloser(strings.NewReader("first\tline\r\n\x1b]0;title\x07second \x1b[31mline")), nil
}

func (f *fake) History(context.Context, string) ([]api.Revision, error) {
	return []api.Revision{
		{Number: 2, Created: testTime(), Cause: "apply", Changes: planOf("coord").Changes, Spec: api.Spec{Version: "3.7.4"},
			Settings: map[string]string{"data-1": "node.id=1\nbroker.rack=a\n", "data-2": "node.id=2\n"}},
		{Number: 1, Created: testTime(), Cause: "apply", Converged: true, Spec: api.Spec{Version: "3.6.17"}},
	}, nil
}

func (f *fake) Export(_ context.Context, name string, handover bool) (api.Export, error) {
	export := api.Export{Manifest: api.Manifest{APIVersion: api.Version, Name: name,
		Clusters: map[string]api.Spec{"coord": {Kind: "etcd", Version: "3.6.17"}}}}
	if handover {
		export.Handover = map[string][]byte{"coord/ca.key": []byte("the key\n"), "coord/client/client.conf": []byte("ca={{folder}}/ca.crt\n")}
	}
	return export, nil
}

func (f *fake) CreateBackup(_ context.Context, cluster string) (api.Backup, error) {
	return api.Backup{ID: "b-1", Cluster: cluster, Version: "3.6.17", Created: testTime(), Cause: "backup create",
		Bytes: 3 << 19, Position: 42, Path: "/backups/b-1"}, nil
}

func (f *fake) Backups(ctx context.Context, cluster string) ([]api.Backup, error) {
	if f.has("empty") {
		return nil, nil
	}
	backup, err := f.CreateBackup(ctx, cluster)
	return []api.Backup{backup}, err
}

func (f *fake) ImportBackup(_ context.Context, cluster string, data io.Reader) (api.Backup, error) {
	size, err := io.Copy(io.Discard, data)
	return api.Backup{ID: "b-2", Cluster: cluster, Bytes: size, Path: "/backups/b-2"}, err
}

func (f *fake) DeleteBackup(_ context.Context, id string) error {
	f.record("delete %s", id)
	return nil
}

func (f *fake) Artifacts(context.Context) ([]api.Artifact, error) { return nil, nil }

func (f *fake) FetchArtifacts(context.Context, api.Manifest) ([]api.Artifact, error) {
	return []api.Artifact{{Package: "etcd", Version: "3.6.17", Platform: "linux/amd64", Source: "registry",
		Digest: strings.Repeat("ab", 32), Bytes: 25 << 20}}, nil
}
