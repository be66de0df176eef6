package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestMovingAThinTopicIsAnOutageByName(t *testing.T) {
	p := newPaper(t, separate(4))
	p.layout.add("orders", 2, []int32{4, 5})
	if risks := p.propose(file(separate(3))).Plan.Risks; len(risks) > 0 {
		t.Errorf("with no thin topic, the risks are %v", risks)
	}
	p.layout.add("scratch", 2, []int32{6})
	p.facts.Values[thinValue] = strings.Join(p.layout.thinTopics(), " ")
	for _, brokers := range []int{3, 5} {
		wantText(t, fmt.Sprint(p.propose(file(separate(brokers))).Plan.Reasons), "outage", "scratch", "!orders")
	}
	if action := p.propose(file(separate(4))).Plan.Action; action != api.PlanNone {
		t.Errorf("with nothing to move, the plan is %s", action)
	}
}

func TestAThinTopicGainsReplicasOnlyInItsOwnStep(t *testing.T) {
	p := newPaper(t, separate(3))
	p.layout.add("a", 2, []int32{4}).add("b", 2, []int32{5}).add("shrinks", 3, []int32{4, 5}).add("sound", 2, []int32{4, 5})
	p.facts.Values[thinValue] = strings.Join(p.layout.thinTopics(), " ")
	noteCopies(&p.facts, p.layout.copies())
	view := p.view()
	view.Target.Spec.Kafka = &api.Kafka{Topics: map[string]api.Topic{"a": {Replicas: 3}, "b": {Replicas: 3}, "shrinks": {Replicas: 1}, "sound": {Replicas: 3}}}
	for own, want := range map[string]string{"": "map[shrinks:1 sound:3]", "sound": "map[shrinks:1 sound:3]", "a": "map[a:3 shrinks:1 sound:3]"} {
		if got := fmt.Sprint(wantNow(view, own).Replicas); got != want {
			t.Errorf("the step of %q asks for %s, want %s", own, got, want)
		}
	}
}

func TestAFailedVolumeIsNotEmptyWhileReplicasAreAssignedToIt(t *testing.T) {
	l, node := newLayout().add("a", 1, []int32{4}), model.Node{Ordinal: 4}
	failed := kmsg.DescribeLogDirsResponseDir{ErrorCode: kerr.KafkaStorageError.Code}
	if (&survey{holdings: l.holdings()}).inUse(node, failed) {
		t.Error("it is in use with no replica offline")
	}
	l.metadata.Topics[0].Partitions[0].OfflineReplicas = []int32{4}
	if !(&survey{holdings: l.holdings()}).inUse(node, failed) {
		t.Error("it is empty with a replica offline")
	}
}

func TestAnEmptiedVolumeThatCannotBeSeenHoldsTheRestart(t *testing.T) {
	one := withVolumes(separate(1), "d1")
	p := newPaper(t, withVolumes(one, "d1", "d2"))
	p.runUntil(file(one), func(step model.Step) bool { return step.Action == model.Restart })
	view := p.view()
	doubtEmptiedVolumes(view)
	p.facts.Resources = view.Facts.Resources
	if !p.goal().Hold {
		t.Error("a broker that went down would start without the volume")
	}
}

func TestADroppedRetentionHoldsUntilItsReplacementIsInUse(t *testing.T) {
	live, inFile := separate(1), separate(1)
	live.Config, inFile.Config = map[string]string{"log.retention.ms": "2592000000"}, map[string]string{"log.retention.hours": "720"}
	told := story(newPaper(t, live).propose(file(inFile)))
	if at := strings.Index(told, "remove setting log.retention.ms"); at < strings.LastIndex(told, "restart") {
		t.Errorf("brokers would fall back to the default meanwhile: %s", told)
	}
}
