package kafka

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
)

// calmSurvey sees controllers 1 to 3, led by 1, and brokers 4 to 6, all well.
func calmSurvey(t *testing.T) *survey {
	view := newPaper(t, separate(3)).view()
	clear(view.Facts.Groups)
	v := &survey{view: view, nodes: map[int32]model.Node{}, layout: newLayout().add("orders", 2, []int32{4, 5})}
	v.quorum = &quorum{leader: 1, voters: map[int32]replicaState{}, observers: map[int32]replicaState{}}
	said := answer{
		versions: &kmsg.ApiVersionsResponse{SupportedFeatures: []kmsg.ApiVersionsResponseSupportedFeature{{Name: metadataFeature, MaxVersion: 29}}},
		cluster:  &kmsg.DescribeClusterResponse{Brokers: []kmsg.DescribeClusterResponseBroker{{NodeID: 4}, {NodeID: 5}, {NodeID: 6}}},
	}
	for _, node := range existingNodes(view) {
		p, state := &probe{node: node}, replicaState{LogEndOffset: 100, LastCaughtUpTimestamp: 50_000}
		if isBroker(node) {
			p.broker, v.quorum.observers[idOf(node)] = said, state
		} else {
			p.controller, v.quorum.voters[idOf(node)] = said, state
		}
		v.nodes[idOf(node)], v.probes = node, append(v.probes, p)
	}
	return v
}

func TestHealth(t *testing.T) {
	refused, stale := answer{err: errors.New("connect: connection refused")}, replicaState{LogEndOffset: 60, LastCaughtUpTimestamp: 40_000}
	for name, test := range map[string]struct {
		edit       func(*survey)
		node, want string
		groups     int
	}{
		"a broker":             {func(*survey) {}, "data-1", "healthy 4.2.2 empty=false", 2},
		"an empty broker":      {func(*survey) {}, "data-3", "healthy 4.2.2 empty=true", 2},
		"a fenced broker":      {func(v *survey) { v.probes[3].broker.cluster.Brokers[0].IsFenced = true }, "data-1", "down 4.2.2 empty=false the controllers have fenced", 2},
		"log recovery":         {func(v *survey) { v.probes[3].broker = refused }, "data-1", "recovering  empty=false it is registering", 2},
		"a broker that starts": {func(v *survey) { v.probes[3].broker, v.quorum.observers[4] = refused, stale }, "data-1", "down  empty=false it runs", 2},
		"another cluster's":    {func(v *survey) { v.probes[3].broker = answer{err: foreignError("x")} }, "data-1", "down  empty=false it belongs to another", 2},
		"a lagging voter":      {func(v *survey) { v.quorum.voters[2] = stale }, "control-2", "down 4.2.2 empty=false it lags the active controller by 40", 2},
		"a deposed leader":     {func(v *survey) { v.quorum.voters[2], v.quorum.voters[3] = stale, stale }, "control-1", " 4.2.2 empty=false no controller is active", 0},
		"stale brokers": {func(v *survey) {
			v.quorum.observers[4], v.quorum.observers[5], v.quorum.observers[6] = stale, stale, stale
		}, "data-3", "empty=false", 1},
		"another version": {func(v *survey) { v.probes[0].controller.versions.SupportedFeatures[0].MaxVersion = 30 }, "control-1", "healthy 4.3 ", 2},
	} {
		t.Run(name, func(t *testing.T) {
			v := calmSurvey(t)
			for id, member := range v.view.Facts.Members {
				v.view.Facts.Members[id] = model.MemberFacts{Process: member.Process}
			}
			test.edit(v)
			if v.chooseWitness(); v.witness == nil {
				v.layout = nil
			} else {
				v.holdings = v.layout.holdings()
			}
			v.record()
			got := v.view.Facts.Members[memberOf(test.node)]
			wantText(t, fmt.Sprintf("%s %s empty=%v %s", got.Health, got.Version, got.Empty, got.Detail), test.want)
			if len(v.view.Facts.Groups) != test.groups {
				t.Errorf("the groups are %v", v.view.Facts.Groups)
			}
		})
	}
}

func TestTellingLines(t *testing.T) {
	failure := "ERROR Exiting Kafka (kafka.Kafka$) java.lang.RuntimeException: no start|\tat a.B.c(B.java:1)|" +
		"Caused by: java.net.BindException: Address in use|\tat d.E.f(E.java:2)|\t... 3 more|\n"
	log := "[1] INFO starting\n[2] " + failure + "[3] WARN slow\n[4] " + failure + "[5] INFO shut down completed\n"
	want := "ERROR Exiting Kafka (kafka.Kafka$) java.lang.RuntimeException: no start\nCaused by: java.net.BindException: Address in use"
	if got := tellingLines(log); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	if plain := "Unrecognized VM option 'Nope'\nError: Could not create the Java Virtual Machine."; tellingLines(plain) != plain {
		t.Errorf("got %s", tellingLines(plain))
	}
}
