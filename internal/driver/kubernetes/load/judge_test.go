package load

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A scene is a cluster whose pool work has nodes of 4 CPUs, from none up to 9.
type scene struct {
	testing.TB
	survey Survey
	target model.Target
	hints  driver.LoadHints
}

func newScene(t testing.TB, nodes int) *scene {
	s := &scene{TB: t, survey: Survey{Time: time.Now()}}
	s.target.Spec.Pools = map[string]api.Pool{"work": {Roles: []string{"worker"}, Labels: map[string]string{"tier": "web", "cores": "4"}, Autoscale: &api.Autoscale{Max: 9}}}
	for range nodes {
		s.node("")
	}
	return s
}

func (s *scene) edit(change func(*api.Pool)) {
	pool := s.target.Spec.Pools["work"]
	change(&pool)
	s.target.Spec.Pools["work"] = pool
}

// add appends an object written in YAML.
func add[T any](s *scene, list *[]T, format string, args ...any) {
	s.Helper()
	var tree any
	var object T
	err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), &tree)
	if data, _ := json.Marshal(tree); err == nil {
		err = json.Unmarshal(data, &object)
	}
	if err != nil {
		s.Fatal(err)
	}
	*list = append(*list, object)
}

func (s *scene) node(zone string) {
	s.edit(func(pool *api.Pool) { pool.Count++ })
	name := fmt.Sprint("work-", len(s.target.Nodes)+1)
	s.target.Nodes = append(s.target.Nodes, model.Node{Name: name, Pool: "work", Zone: zone})
	add(s, &s.survey.Nodes, `{metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, tier: web, cores: "4", topology.kubernetes.io/zone: %q}},
  status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}}`, name, zone)
}

// pods adds some of the app web that ask for CPU. Without a node they are unschedulable.
func (s *scene) pods(count int, node, cpus, spec string) {
	s.Helper()
	for range count {
		add(s, &s.survey.Pods, `{metadata: {namespace: shop, name: web-%d, labels: {app: web}, ownerReferences: [{kind: ReplicaSet, controller: true}]},
  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]},
  spec: {nodeName: %q, containers: [{resources: {requests: {cpu: %q}}}], %s}}`, len(s.survey.Pods)+1, node, cpus, spec)
	}
}

func (s *scene) last() *pod { return s.survey.Pods[len(s.survey.Pods)-1] }

func (s *scene) judge() driver.Load { return s.survey.Judge(&s.target, s.hints) }

func (s *scene) volume(node string) {
	add(s, &s.survey.Claims, `{metadata: {namespace: shop, name: data}, spec: {volumeName: disk}}`)
	add(s, &s.survey.Volumes, `{metadata: {name: disk}, spec: {claimRef: {namespace: shop, name: data},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, node)
}

const (
	required = "requiredDuringSchedulingIgnoredDuringExecution"
	byHost   = `[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]`
	apart    = `affinity: {podAntiAffinity: {` + required + `: ` + byHost + `}}`
	claiming = `volumes: [{persistentVolumeClaim: {claimName: data}}]`
)

func wanting(expression string) string {
	return `affinity: {nodeAffinity: {` + required + `: {nodeSelectorTerms: [{matchExpressions: [` + expression + `]}]}}}`
}

func TestNodesForPodsThatWait(t *testing.T) {
	tainted := func(pool *api.Pool) { pool.Taints = []api.Taint{{Key: "batch", Value: "yes", Effect: "NoSchedule"}} }
	for name, test := range map[string]struct {
		set      func(*scene)
		nodes    int
		unhelped string
	}{
		"just enough":      {func(s *scene) { s.pods(5, "", "1500m", "") }, 3, ""},
		"large ones first": {func(s *scene) { s.pods(2, "", "1", ""); s.pods(2, "", "3", "") }, 2, ""},
		"tenths add up":    {func(s *scene) { s.pods(40, "", "0.1", "") }, 1, ""},
		"no more than max": {func(s *scene) { s.pods(20, "", "4", "") }, 8, ""},
		"room on a node":   {func(s *scene) { s.node(""); s.pods(1, "", "1", "") }, 0, ""},
		"too large":        {func(s *scene) { s.pods(1, "", "5", "") }, 0, "more cpu"},
		"a large init":     {func(s *scene) { s.pods(1, "", "1", "initContainers: [{resources: {requests: {memory: 9Gi}}}]") }, 0, "more memory"},
		"a sidecar": {func(s *scene) {
			s.pods(2, "", "2", "initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}]")
		}, 2, ""},
		"a device":             {func(s *scene) { s.pods(1, "", "1", "overhead: {example.com/gpu: 1}") }, 0, "example.com/gpu"},
		"the pool's label":     {func(s *scene) { s.pods(1, "", "1", "nodeSelector: {tier: web, drover/pool: work}") }, 1, ""},
		"another label":        {func(s *scene) { s.pods(1, "", "1", "nodeSelector: {tier: db}") }, 0, "selector"},
		"an affinity":          {func(s *scene) { s.pods(1, "", "1", wanting(`{key: cores, operator: Gt, values: ["3"]}`)) }, 1, ""},
		"an affinity not met":  {func(s *scene) { s.pods(1, "", "1", wanting(`{key: cores, operator: Lt, values: ["4"]}`)) }, 0, "affinity"},
		"a taint":              {func(s *scene) { s.edit(tainted); s.pods(1, "", "1", "tolerations: [{key: batch, value: other}]") }, 0, "taint batch"},
		"a tolerated taint":    {func(s *scene) { s.edit(tainted); s.pods(1, "", "1", "tolerations: [{key: batch, operator: Exists}]") }, 1, ""},
		"apart":                {func(s *scene) { s.pods(3, "", "0", apart) }, 3, ""},
		"beside a pod":         {func(s *scene) { s.pods(1, "", "1", `affinity: {podAffinity: {`+required+`: `+byHost+`}}`) }, 0, "pod affinity"},
		"host ports":           {func(s *scene) { s.pods(3, "", "0", "initContainers: [{ports: [{hostPort: 80}]}]") }, 2, ""},
		"a missing claim":      {func(s *scene) { s.pods(1, "", "1", claiming) }, 0, "claim shop/data"},
		"a volume on one node": {func(s *scene) { s.volume("work-1"); s.pods(1, "", "1", claiming) }, 0, "claim shop/data"},
		"a volume to be made": {func(s *scene) {
			add(s, &s.survey.Claims, `{metadata: {namespace: shop, name: data}, spec: {storageClassName: fast}}`)
			add(s, &s.survey.Classes, `{metadata: {name: fast}, provisioner: csi, volumeBindingMode: WaitForFirstConsumer}`)
			s.pods(1, "", "1", claiming)
		}, 1, ""},
		"a daemon on each node": {func(s *scene) {
			add(s, &s.survey.DaemonSets, `{spec: {template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}}`)
			s.pods(2, "", "2", "")
		}, 2, ""},
		"gated":      {func(s *scene) { s.pods(1, "", "1", ""); s.last().Status.Conditions[0].Reason = "SchedulingGated" }, 0, ""},
		"preempting": {func(s *scene) { s.pods(1, "", "1", ""); s.last().Status.NominatedNodeName = "work-1" }, 0, ""},
		"a new node that still has its first taints": {func(s *scene) {
			s.node("")
			add(s, &s.survey.Nodes[1].Spec.Taints, `{key: network-not-ready, effect: NoSchedule}`)
			s.survey.Nodes[1].CreationTimestamp = s.survey.Time
			s.pods(1, "", "1", "")
		}, 0, ""},
		"the second next zone": {func(s *scene) {
			s.edit(func(pool *api.Pool) { pool.Zones = []string{"a", "b", "c"} })
			s.pods(1, "", "1", "nodeSelector: {topology.kubernetes.io/zone: c}")
		}, 2, ""},
		"spread over zones": {func(s *scene) {
			s.edit(func(pool *api.Pool) { pool.Zones = []string{"a", "b", "c"} })
			s.pods(2, "", "0", `topologySpreadConstraints: [{maxSkew: 1, minDomains: 3, topologyKey: topology.kubernetes.io/zone,
  whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]`)
		}, 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 0)
			s.node("a")
			s.pods(1, "work-1", "4", "")
			test.set(s)
			load, nodes := s.judge(), 0
			for _, short := range load.Shortages {
				nodes += short.Nodes
			}
			if nodes != test.nodes || !strings.Contains(load.Unhelped, test.unhelped) || test.unhelped == "" && load.Unhelped != "" {
				t.Errorf("got %+v, want %d nodes and %q", load, test.nodes, test.unhelped)
			}
		})
	}
}

func TestFromNoNodes(t *testing.T) {
	s := newScene(t, 0)
	s.pods(3, "", "3", "")
	s.pods(1, "", "64", "")
	if load := s.judge(); len(load.Shortages) != 1 || load.Shortages[0].Nodes != 1 {
		t.Errorf("a pool of unknown size got %+v, want one node to learn from", load)
	}
	s.hints.Sizes = newScene(t, 1).judge().Sizes
	if load := s.judge(); len(load.Shortages) != 1 || load.Shortages[0].Nodes != 3 || load.Unhelped == "" {
		t.Errorf("a pool of known size got %+v, want 3 nodes and one pod left", load)
	}
	s.edit(func(pool *api.Pool) { pool.Machine = &api.Machine{Type: "larger"} })
	if load := s.judge(); load.Unhelped != "" {
		t.Errorf("the size of other machines was believed: %+v", load)
	}
}

func TestAFullOrTroubledPoolGivesWay(t *testing.T) {
	s := newScene(t, 1)
	s.pods(1, "work-1", "4", "")
	s.pods(1, "", "1", "")
	spare := s.target.Spec.Pools["work"]
	spare.Autoscale = &api.Autoscale{Max: 1}
	s.target.Spec.Pools["spare"] = spare
	grows := func(want string) {
		t.Helper()
		if got := s.judge().Shortages; len(got) != 1 || fmt.Sprint(got[0].Pool, " ", got[0].Nodes) != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	grows("work 1")
	spare.Autoscale.Max = 2
	grows("spare 1")
	s.hints.Troubled = map[string]bool{"spare": true}
	grows("work 1")
	spare.Autoscale.Max, s.target.Spec.Pools["work"].Autoscale.Max = 1, 1
	grows("work 0")
}

func TestOnlyAnEmptyLoneWorkerIsTheLast(t *testing.T) {
	for nodes, want := range map[int]bool{1: true, 2: false} {
		if idle := newScene(t, nodes).judge().Idle; len(idle) != nodes || idle[0].Last != want {
			t.Errorf("of %d nodes, these are idle: %+v", nodes, idle)
		}
	}
	busy := newScene(t, 1)
	busy.pods(1, "work-1", "10m", "")
	if idle := busy.judge().Idle; len(idle) > 0 {
		t.Errorf("a lone worker with a pod is idle: %+v", idle)
	}
}

func TestIdleNodes(t *testing.T) {
	const stays = "busy"
	for name, test := range map[string]struct {
		set  func(*scene)
		want string
	}{
		"empty":             {func(*scene) {}, ""},
		"little to do":      {func(s *scene) { s.pods(1, "work-2", "1", "") }, ""},
		"only a daemon":     {func(s *scene) { s.pods(1, "work-2", "3", ""); s.last().OwnerReferences[0].Kind = "DaemonSet" }, ""},
		"half full":         {func(s *scene) { s.pods(1, "work-2", "2", "") }, stays},
		"no room elsewhere": {func(s *scene) { s.pods(2, "work-2", "800m", ""); s.pods(1, "work-1", "1", "") }, stays},
		"apart":             {func(s *scene) { s.pods(1, "work-2", "0", apart) }, stays},
		"awaited":           {func(s *scene) { s.pods(1, "", "3", "") }, stays},
		"at min":            {func(s *scene) { s.edit(func(pool *api.Pool) { pool.Autoscale.Min = 2 }) }, stays},
		"a local volume":    {func(s *scene) { s.volume("work-2") }, "last copy of the local persistent volume disk"},
		"files":             {func(s *scene) { s.pods(1, "work-2", "0", "volumes: [{emptyDir: {}}]") }, "keeps files"},
		"no controller":     {func(s *scene) { s.pods(1, "work-2", "0", ""); s.last().OwnerReferences = nil }, "no controller"},
		"cordoned":          {func(s *scene) { s.survey.Nodes[1].Spec.Unschedulable = true }, "cordoned"},
		"kept":              {func(s *scene) { s.survey.Nodes[1].Annotations = map[string]string{keepThisNode: "true"} }, "annotation"},
		"not safe": {func(s *scene) {
			s.pods(1, "work-2", "0", "")
			s.last().Annotations = map[string]string{safeToEvict: "false"}
		}, "not safe"},
		"files that may go": {func(s *scene) {
			s.pods(1, "work-2", "0", "volumes: [{emptyDir: {}}]")
			s.last().Annotations = map[string]string{safeToEvict: "true"}
		}, ""},
		"room only on a node that is leaving": {func(s *scene) {
			s.pods(1, "work-2", "0", "")
			s.survey.Nodes[0].Labels["drover/pool"], s.target.Nodes = "work", s.target.Nodes[1:]
		}, stays},
		"a budget": {func(s *scene) {
			s.pods(1, "work-2", "0", "")
			add(s, &s.survey.Budgets, `{metadata: {namespace: shop, name: web}, spec: {selector: {}}}`)
		}, "budget shop/web"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			s.pods(1, "work-1", "2", "")
			test.set(s)
			got := stays
			for _, idle := range s.judge().Idle {
				if got = idle.Keeps; idle.Node != "work-2" {
					t.Errorf("%s is idle", idle.Node)
				}
			}
			if !strings.Contains(got, test.want) || test.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func BenchmarkJudge(b *testing.B) {
	for _, nodes := range []int{50, 500} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			s := newScene(b, nodes)
			for _, n := range s.target.Nodes {
				s.pods(30, n.Name, "50m", "")
			}
			for b.Loop() {
				if idle := s.judge().Idle; len(idle) != nodes {
					b.Fatalf("%d nodes are idle", len(idle))
				}
			}
		})
	}
}
