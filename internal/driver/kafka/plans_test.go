package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

const (
	rollControllers = "restart control-2; restart control-3; restart control-1; "
	rollThree       = "restart data-1; restart data-2; restart data-3; "
	elect           = "ensure preferred leaders"
)

func TestAClusterAtRestPlansNothing(t *testing.T) {
	for _, spec := range []api.Spec{combined(1), combined(3), withVolumes(separate(3), "d1", "d2")} {
		if got := newPaper(t, spec).wantStory(file(spec), "").Plan.Action; got != api.PlanNone {
			t.Errorf("the action is %s", got)
		}
	}
}

func TestARollTakesACanaryAndThenWholeRacks(t *testing.T) {
	p := newPaper(t, separate(6))
	p.layout.add("orders", 2, []int32{4, 5, 6}, []int32{7, 8, 9}, []int32{4, 8, 6}, []int32{7, 5, 9})
	p.wantStory(command(api.VerbRestart, ""),
		rollControllers+"restart data-1; restart data-4; restart data-2 data-5; restart data-3 data-6; "+elect)

	// Two replicas of one partition share rack b.
	p.layout.add("skewed", 2, []int32{5, 8, 4})
	wantText(t, story(p.propose(command(api.VerbRestart, ""))), "restart data-2; restart data-5; restart data-3 data-6")
}

func TestATopicThatCannotStayUpIsAnOutageByName(t *testing.T) {
	p := newPaper(t, separate(3))
	p.layout.add("orders", 2, []int32{4, 5, 6}).add("lone", 2, []int32{4}).add("twin", 1, []int32{4}).add("pair", 2, []int32{5, 6})
	proposal := p.propose(command(api.VerbRestart, ""))
	if want := []string{"topic lone", "topic pair", "topic twin"}; !slices.Equal(proposal.Grant.Waived, want) || !slices.Contains(proposal.Plan.Risks, api.RiskOutage) {
		t.Errorf("it waives %q with risks %v", proposal.Grant.Waived, proposal.Plan.Risks)
	}
}

func TestGrowingRestartsNobody(t *testing.T) {
	newPaper(t, separate(3)).wantStory(file(separate(6)), "start data-4 data-5 data-6; ensure fill; "+elect)
	newPaper(t, separate(1)).wantStory(file(separate(3)), "start data-2 data-3; ensure fill; "+elect)
	newPaper(t, combined(1)).wantStory(file(combined(3)), "start main-2 main-3; promote main-2; promote main-3; ensure fill; "+elect)
	newPaper(t, separate(3)).wantStory(file(editPool(separate(3), "control", func(pool *api.Pool) { pool.Count = 5 })),
		"start control-4 control-5; promote control-4; promote control-5")
}

func TestANodeIsDrainedAndLeavesTheQuorumBeforeItStops(t *testing.T) {
	newPaper(t, combined(3)).wantStory(command(api.VerbReplace, "main-2"),
		"start main-4; promote main-4; drain main-2; leave main-2; stop main-2; leave main-2; delete main-2; "+elect)
}

func TestBrokersRestartBeforeTheyKnowTooFewControllers(t *testing.T) {
	p := newPaper(t, separate(3))
	p.wantStory(command(api.VerbReplace, "control-2"), "start control-4; promote control-4; leave control-2; stop control-2; delete control-2")
	p.reach(command(api.VerbReplace, "control-2"))
	p.wantStory(command(api.VerbReplace, "control-3"),
		"start control-5; promote control-5; "+rollThree+"leave control-3; stop control-3; delete control-3; "+elect)
	p.reach(command(api.VerbReplace, "control-3"))
	p.wantStory(file(separate(3)), "")
	wantText(t, story(p.propose(command(api.VerbReplace, "control-1"))), "!restart")
}

func TestShrinkingBelowATopicIsRefusedByName(t *testing.T) {
	p := newPaper(t, separate(4))
	p.layout.add("wide", 1, []int32{4, 5, 6, 7}).add("__consumer_offsets", 1, []int32{4, 5, 6})
	_, err := p.try(file(separate(3)))
	wantText(t, fmt.Sprint(err), "topic wide has 4 replicas", "!__consumer_offsets")
	_, err = p.try(file(separate(2)))
	wantText(t, fmt.Sprint(err), "wide has 4", "__consumer_offsets has 3", "offsets.topic.replication.factor")

	narrowed := separate(2)
	narrowed.Config = map[string]string{"offsets.topic.replication.factor": "2"}
	narrowed.Kafka = &api.Kafka{Topics: map[string]api.Topic{"wide": {Partitions: 1, Replicas: 2}}}
	told := story(p.propose(file(narrowed)))
	if at := strings.Index(told, "replicas of __consumer_offsets"); at < 0 || at > strings.Index(told, "drain") {
		t.Errorf("the topics are not narrowed first: %s", told)
	}
}

func TestAnUpgradeCanBeTakenBackUntilItIsFinalized(t *testing.T) {
	p, newer := newPaper(t, separate(3)), separate(3)
	newer.Version = "4.3.2"
	p.wantStory(command(api.VerbFinalize, ""), "")
	p.wantStory(file(newer), rollControllers+rollThree+elect)
	p.reach(file(newer))
	p.wantStory(file(separate(3)), rollControllers+rollThree+elect)
	p.wantStory(command(api.VerbFinalize, ""), "ensure finalize")

	// Drover is killed with the request on its way, and then nothing answers.
	p.runUntil(command(api.VerbFinalize, ""), func(step model.Step) bool { return step.Resource.ID == finalizeTask })
	p.record.Cluster.State.Resources[finalizeTask] = model.Resource{ID: finalizeTask, Task: true}
	delete(p.facts.Values, levelValue)
	_, err := p.try(file(separate(3)))
	wantText(t, fmt.Sprint(err), "finalized at Kafka 4.3")

	p.facts.Values[levelValue] = "30"
	p.reach(file(newer))
	delete(p.facts.Values, levelValue)
	p.wantStory(file(newer), "")
	_, err = p.try(file(separate(3)))
	wantText(t, fmt.Sprint(err), "finalized at Kafka 4.3", "4.2.2 cannot read")
}

func TestVolumesAreEmptiedWhileTheyAreMounted(t *testing.T) {
	one, two := withVolumes(separate(1), "d1"), withVolumes(separate(1), "d1", "d2")
	newPaper(t, one).wantStory(file(two), "ensure volume data-1/d2; restart data-1; ensure fill")
	newPaper(t, two).wantStory(file(one), "ensure empty volume data-1/d2; restart data-1")
	newPaper(t, one).wantStory(file(withVolumes(one, "d2")),
		"ensure volume data-1/d2; restart data-1; ensure empty volume data-1/d1 fill; restart data-1")
}

func TestAVolumeThatFillsAgainHoldsTheRestart(t *testing.T) {
	one := withVolumes(separate(1), "d1")
	p := newPaper(t, withVolumes(one, "d1", "d2"))
	p.runUntil(file(one), func(step model.Step) bool { return step.Action == model.Restart })
	p.facts.Resources[emptyTask("data-1", "d2")] = "in use"
	p.wantStory(file(one), "ensure empty volume data-1/d2; restart data-1")
	if !p.goal().Hold {
		t.Error("a broker that went down would start without the volume")
	}
}

func TestAVolumeThatIsTakenBackInMidChangeIsEmptied(t *testing.T) {
	one, two := withVolumes(separate(1), "d1"), withVolumes(separate(1), "d1", "d2")
	p := newPaper(t, one)
	p.runUntil(file(two), func(step model.Step) bool { return step.Resource.ID == fillTask })
	p.wantStory(file(one), "ensure empty volume data-1/d2; restart data-1")

	// The broker never came up with it, so the undo must not wait to empty it.
	member := memberOf("data-1")
	marks, facts := p.record.Cluster.State.Members[member], p.facts.Members[member]
	marks.Trial, facts.Process.State, facts.Health = p.record.Cluster.Target.Serial, model.ProcessCrashing, model.HealthUnknown
	p.record.Cluster.State.Members[member], p.facts.Members[member] = marks, facts
	plan.Recover(New(), &p.record, p.view().Facts, plan.Failure{Member: member, Error: api.Errorf(api.CodeFailed, "it exits")}, p.record.Operation.Created)
	if _, mounted := p.bundle("data-1").Run.Volumes["d2"]; mounted || !p.record.Operation.Undoing {
		t.Errorf("mounted is %v, and the operation %+v", mounted, p.record.Operation.Operation)
	}
}

func TestChangingAListenerNeedsConsentAndAddingOneDoesNot(t *testing.T) {
	p, spec := newPaper(t, separate(3)), separate(3)
	spec.Kafka = &api.Kafka{Listeners: map[string]api.Listener{"clients": {Port: 9092}, "outside": {Port: 9093, Security: api.SecuritySCRAM}}}
	if risks := p.wantStory(file(spec), rollThree+elect).Plan.Risks; len(risks) > 0 {
		t.Errorf("adding risks %v", risks)
	}
	delete(spec.Kafka.Listeners, "clients")
	wantText(t, fmt.Sprint(p.propose(file(spec)).Plan.Reasons), "outage", "clients of clients")
}

func TestARebalanceIsDoneOnceForEachAsking(t *testing.T) {
	p := newPaper(t, separate(3))
	p.runUntil(command(api.VerbRebalance, ""), func(step model.Step) bool { return step.Resource.ID == rebalanceTask })
	if !wantOf(p.view()).Even {
		t.Error("the moves would not even anything out")
	}
	p.reach(file(separate(3)))
	if p.wantStory(file(separate(3)), ""); wantOf(p.view()).Even {
		t.Error("a later drain would rebalance too")
	}
	p.wantStory(command(api.VerbRebalance, ""), "ensure rebalance")
	noteLeftovers(&p.facts, throttlesTask)
	p.wantStory(file(separate(3)), "ensure throttles")
}
