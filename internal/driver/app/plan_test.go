package app_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestQuorumGrowsAndShrinksWithoutRestarts(t *testing.T) {
	r := newRig(t, builtIn("zookeeper"), 3)
	r.plans("")
	r.resize(5)
	r.plans(`
create main-4, create main-5
start main-4, start main-5
promote main-4
promote main-5`)
	r.resize(2)
	r.plans(`
leave main-3
stop main-3
delete main-3`)
}

func TestPrimaryHandsOverAndChangesLast(t *testing.T) {
	r := newRig(t, builtIn("valkey"), 4)
	r.view.Target.Spec.Config["databases"] = "8"
	// A setting that could be reloaded waits for the restart that is due.
	r.view.Target.Spec.Config["maxmemory"] = "1gb"
	r.plans(`
restart main-2/server
restart main-3/server
restart main-4/server
move-leader main-1/server
restart main-1/server`)
}

func TestReloadsGoOneAtATime(t *testing.T) {
	r := newRig(t, builtIn("valkey"), 3)
	r.view.Target.Spec.Config["maxmemory"] = "1gb"
	r.plans(`
reload main-1/server
reload main-2/server
reload main-3/server`)
}

func TestReloadThatWasCutShortIsRepeated(t *testing.T) {
	r := newRig(t, builtIn("valkey"), 3)
	marks := r.view.State.Members["main-2/server"]
	marks.Reloading = true
	r.view.State.Members["main-2/server"] = marks
	r.plans("\nreload main-2/server")
}

func TestNewcomerWhoseStartNeverLandedIsStartedBeforeItJoins(t *testing.T) {
	r := newRig(t, inline("roles: {server: {run: [demo], hooks: {join: echo}}}"), 2)
	r.view.State.Founders = r.view.State.Founders[:1]
	r.view.State.Members["main-2/server"] = model.MemberMarks{Given: "asked", Trial: 2}
	r.view.Facts.Members["main-2/server"] = model.MemberFacts{}
	r.plans("\nstart main-2\nensure join/main-2/server")
}

const files = `
settings:
  properties: {used: {default: a}, unused: {default: a}, forced: {default: a, change: restart}, follower: {default: a}, key: {secret: true}}
roles:
  server:
    guard: 1
    volumes: [data]
    run: [demo, '{{ addresses 1 .Peers | join "," }}']
    files:
      conf: "{{ .Settings.used }} {{ .Settings.key }} {{ len .Peers }} {{ if ne .Leader.ID .Node.ID }}{{ .Settings.follower }}{{ end }}"
      data/once: {change: once, text: "{{ .Settings.unused }}"}
`

func TestOnlyWhatAChangeAffectsIsTouched(t *testing.T) {
	const all = "\nrestart main-1\nrestart main-2, restart main-3"
	for setting, want := range map[string]string{"used": all, "forced": all, "follower": all, "unused": ""} {
		r := newRig(t, inline(files), 3)
		r.view.Target.Spec.Config[setting] = "b"
		r.plans(want)
	}

	r := newRig(t, inline(files), 3)
	pool := r.view.Target.Spec.Pools["main"]
	pool.Nodes = map[string]api.Tuning{"main-2": {Config: map[string]string{"used": "b"}}}
	r.view.Target.Spec.Pools["main"] = pool
	r.plans("\nrestart main-2")

	r = newRig(t, inline(files), 3)
	r.view.Target.Spec.SecretConfig = map[string]*api.Secret{"key": {Ref: "r1"}}
	r.plans(all)

	r = newRig(t, inline(files), 2)
	r.resize(3)
	r.plans("\ncreate main-3\nreload main-1, reload main-2\nstart main-3")
}

func TestSpecIsCheckedAgainstThePackage(t *testing.T) {
	r := newRig(t, builtIn("zookeeper"), 3)
	spec := r.view.Target.Spec
	spec.Version, spec.Links = "3.4.0", map[string]api.Link{"db": {Cluster: "other"}}
	spec.Config = map[string]string{"tickTime": "soon", "superPassword": "hunter2"}
	spec.Pools = map[string]api.Pool{"main": {Count: 11, Config: map[string]string{"clientPort": "1"}, Volumes: map[string]api.Volume{"logs": {}}}}
	_, problems := r.Complete(spec)
	var paths []string
	for _, problem := range problems {
		paths = append(paths, problem.Path)
	}
	const want = "version config.superPassword config.tickTime links.db pools.main.volumes.logs pools.main.config.clientPort pools.main.count"
	if got := strings.Join(paths, " "); got != want || strings.Contains(fmt.Sprint(problems), "hunter2") {
		t.Errorf("got %v", problems)
	}
}

func TestMetricsNeedAPort(t *testing.T) {
	for name, refusals := range map[string]int{"zookeeper": 0, "valkey": 1} {
		r := newRig(t, builtIn(name), 3)
		r.view.Target.Spec.Metrics = &api.Metrics{Port: 9100}
		if _, problems := r.Complete(r.view.Target.Spec); len(problems) != refusals {
			t.Errorf("%s: got %v", name, problems)
		}
	}
}

func TestZooKeeperSettingsStayOnTheirLinesAndItsLogInItsVolume(t *testing.T) {
	r := newRig(t, builtIn("zookeeper"), 3)
	r.view.Target.Spec.Config = map[string]string{"note": `a\nb\`, "dataLogDir": "/elsewhere"}
	files := r.goal().Members[0].Bundle.Live
	text := files[slices.IndexFunc(files, func(file model.File) bool { return file.Path == "zoo.cfg" })].Text
	if !strings.Contains(text, `note=a\\nb\\`+"\n") || !strings.HasPrefix(text[strings.LastIndex(text, "dataLogDir="):], "dataLogDir=volumes/data\n") {
		t.Errorf("zoo.cfg is:\n%s", text)
	}
}

func TestTLSAndMetricsAreGivenToRolesThatAsk(t *testing.T) {
	r := newRig(t, inline("roles: {server: {run: [demo], tls: true, ports: {client: 1, metrics: 0}}}"), 1)
	if endpoints := r.Endpoints(&r.view); len(endpoints) != 0 {
		t.Errorf("a closed port is among %v", endpoints)
	}
	r.view.Target.Spec.Metrics = &api.Metrics{Port: 9100}
	if got := fmt.Sprint(r.Endpoints(&r.view)); got != "map[metrics:[http://127.0.0.1:9100]]" {
		t.Errorf("the endpoints are %s", got)
	}
	given := r.goal().Members[0].Bundle.Files
	if leaf := given[len(given)-1].Certificate; leaf == nil || leaf.Names[0] != "127.0.0.1" {
		t.Errorf("the files are %+v", given)
	}
}

func TestUndoStopsWhereThereIsNoPathBack(t *testing.T) {
	r := newRig(t, inline(files), 3)
	r.view.State.Members["main-1/server"] = model.MemberMarks{Version: "2.0.0", Trial: 2}
	if floor := r.goal().Floor; floor != "" {
		t.Errorf("a member that never served sets the floor %q", floor)
	}
	r.view.State.Members["main-1/server"] = model.MemberMarks{Version: "2.0.0"}
	if floor := r.goal().Floor; !strings.Contains(floor, "no path back") {
		t.Errorf("the floor is %q", floor)
	}
}

// BenchmarkRender reports what the goal of 200 nodes costs, as a multiple of that of 20.
func BenchmarkRender(b *testing.B) {
	const mostRatio = 12
	small, large := newRig(b, builtIn("valkey"), 20), newRig(b, builtIn("valkey"), 200)
	var few, many time.Duration
	for b.Loop() {
		began := time.Now()
		for range 10 {
			small.goal()
		}
		few += time.Since(began) / 10
		began = time.Now()
		large.goal()
		many += time.Since(began)
	}
	b.ReportMetric(few.Seconds()*1000/float64(b.N), "ms/20")
	b.ReportMetric(many.Seconds()*1000/float64(b.N), "ms/200")
	b.ReportMetric(float64(many)/float64(few), "ratio")
	b.ReportMetric(mostRatio, "most")
}
