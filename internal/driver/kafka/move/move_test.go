package move

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func scaleOut(t *testing.T) *rig {
	r := newRig(t, 6, 3)
	r.topic("orders", 12, 100*mib, 1, 2, 3)
	r.want.Even = true
	return r
}

func TestScaleOutAndIn(t *testing.T) {
	r := scaleOut(t)
	r.converges()
	r.equal(r.counts(), []int{6, 6, 6, 6, 6, 6})
	r.equal(r.leaders(), []int{2, 2, 2, 2, 2, 2})
	r.equal(r.copied, 18)

	r.want.Even = false
	r.broker(4).Leaving, r.broker(5).Leaving, r.broker(6).Leaving = true, true, true
	r.converges()
	r.equal(r.counts(), []int{12, 12, 12, 0, 0, 0})
	r.equal(r.copied, 36)
	r.equal(r.settings, "map[]")
}

func TestDrainingMovesNothingElse(t *testing.T) {
	r := newRig(t, 4, 1)
	r.topic("crowded", 10, mib, 1, 2)
	r.topic("orders", 2, mib, 4, 1)
	r.broker(4).Leaving = true
	r.converges()
	r.equal(r.counts(), []int{12, 10, 2, 0})
}

func TestCrashAfterAnyWrite(t *testing.T) {
	build := func() *rig {
		r := newRig(t, 4, 1, "/a", "/b")
		r.topic("orders", 6, 100*mib, 1, 2)
		r.want.Even, r.broker(1).Leaving, r.cordons = true, true, true
		return r
	}
	clean := build()
	clean.converges()
	for crashAt := 1; crashAt <= clean.writes; crashAt++ {
		for _, cancel := range []bool{false, true} {
			r := build()
			r.crashAt = crashAt
			r.equal(api.HasCode(r.run(), api.CodeUnavailable), true)
			r.crashAt = 0
			r.tick()
			r.equal(r.stray(), strings.Contains(fmt.Sprint(r.settings), "throttled"))
			if cancel {
				r.equal(r.mover().Rest(t.Context()), nil)
				r.equal(r.moving(), 0)
				r.equal(r.settings, "map[]")
			}
			r.converges()
			r.equal(r.counts(), []int{0, 4, 4, 4})
			r.equal(r.settings, clean.settings)
		}
	}
}

func TestThrottleChangesInMidMove(t *testing.T) {
	r := scaleOut(t)
	r.waits("1.8 GiB left, about 36s at 50.0 MiB/s")
	writes := r.writes
	r.waits("to move")
	r.equal(r.writes, writes)
	r.want.Throttle = mib
	r.waits("at 1.0 MiB/s")
	r.equal(r.settings["4"], map[string]string{leaderRate: "01048576", followerRate: "01048576", volumeRate: "01048576"})
	r.converges()
}

func TestWavesAreBounded(t *testing.T) {
	for bytes, want := range map[int64]int{1: mostCopiesPerBroker, 500 * mib: 3, 5000 * mib: 1} {
		r := newRig(t, 2, 1)
		r.topic("orders", 80, bytes, 1)
		r.broker(1).Leaving = true
		r.waits("80 partitions to move")
		r.waits("80 partitions to move")
		r.equal(r.moving(), want)
	}
}

func TestMovesAreRedirected(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"leaving": func(r *rig) { r.broker(3).Leaving = true },
		"dead":    func(r *rig) { r.kill(3) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 4, 1)
			r.topic("orders", 4, mib, 1, 2)
			r.broker(1).Leaving = true
			r.waits("4 partitions")
			r.tick()
			change(r)
			r.waits("called off the moves of 2 partitions")
			r.converges()
			r.equal(r.counts(), []int{0, 4, 0, 4})
		})
	}
}

func TestDeadBrokerIsReplaced(t *testing.T) {
	r := newRig(t, 4, 3)
	r.topic("orders", 5, mib, 1, 2, 3)
	r.broker(1).Leaving = true
	r.waits("5 partitions")
	r.kill(1)
	r.converges()
	r.equal(r.counts(), []int{0, 5, 5, 5})
}

func TestConcurrentCallsDoNotFight(t *testing.T) {
	r := newRig(t, 6, 3)
	r.topic("orders", 20, 200*mib, 4, 5, 6)
	r.broker(4).Leaving, r.broker(5).Leaving, r.broker(6).Leaving = true, true, true
	mover := r.mover()
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			for isNotYet(mover.Advance(t.Context(), r.want)) {
				r.tick()
			}
		})
	}
	group.Wait()
	r.equal(r.counts(), []int{20, 20, 20, 0, 0, 0})
	r.equal(r.copied, 60)
	r.equal(r.settings, "map[]")
}

func TestVolumes(t *testing.T) {
	r := newRig(t, 2, 1, "/a", "/b")
	r.topic("orders", 8, mib, 1)
	r.broker(2).Empty, r.want.Even = []string{"/a"}, true
	r.converges()
	r.equal([]int64{r.used(1, "/a"), r.used(1, "/b"), r.used(2, "/a"), r.used(2, "/b")}, []int{2 * mib, 2 * mib, 0, 4 * mib})

	r.broker(1).Empty, r.want.Even = []string{"/a"}, false
	r.waits("2 partitions")
	r.broker(1).Empty = []string{"/b"}
	r.waits("called off")
	r.converges()
	r.equal(r.used(1, "/a"), 4*mib)
}

func TestFailedVolumeIsRebuiltElsewhere(t *testing.T) {
	r := newRig(t, 3, 1, "/a", "/b")
	r.topic("orders", 2, mib, 2, 1)
	r.brokers[1].offline, r.broker(1).Empty = "/a", []string{"/a"}
	r.converges()
	r.equal(r.counts(), []int{0, 2, 2})
}

func TestReplicaCount(t *testing.T) {
	r := newRig(t, 3, 3)
	r.topic("orders", 3, mib, 1)
	r.want.Replicas = map[string]int{"orders": 2}
	r.waits("3 partitions")
	r.want.Replicas["orders"] = 3
	r.converges()
	r.equal(r.counts(), []int{3, 3, 3})

	r.partitions[0].leader, r.partitions[0].inSync = 2, []int32{2, 3}
	r.want.Replicas["orders"] = 1
	r.equal(r.run(), "orders/0 would be left with too few replicas in sync")
	r.partitions[0].inSync = []int32{1, 2, 3}
	r.converges()
	r.equal(r.counts(), []int{3, 0, 0})
}

func TestObstaclesAreNamed(t *testing.T) {
	for reason, spoil := range map[string]func(*rig){
		"topic orders needs 2 brokers":                func(r *rig) { r.broker(3).Leaving = true },
		"orders's partitions can only go to a broker": func(r *rig) { r.kill(3) },
		"1 of topic orders's partitions would fill":   func(r *rig) { r.brokers[3].capacity = 220 * mib },
		"2 of topic orders's partitions would fill":   func(r *rig) { r.settings["3"] = map[string]string{cordonKey: "/a"} },
		"orders/0 has no leader to copy from":         func(r *rig) { r.kill(1); r.kill(2) },
		"data-2 does not answer":                      func(r *rig) { r.brokers[2].silent = true },
		"orders/0 is in a move that Drover did not start": func(r *rig) {
			r.kill(3)
			r.partitions = r.partitions[:1]
			r.reassign(r.partitions[0], []int32{3, 2}, true)
		},
	} {
		r := newRig(t, 3, 1)
		r.topic("orders", 2, 100*mib, 1, 2)
		r.broker(1).Leaving = true
		spoil(r)
		if err := r.run(); err == nil || !strings.Contains(err.Error(), reason) || isNotYet(err) == strings.Contains(reason, "needs") {
			t.Errorf("got %v, want %q", err, reason)
		}
		r.equal(r.stray(), false)
	}
}

func TestVolumesOfOneSizeMayShareTheirRoom(t *testing.T) {
	r := newRig(t, 3, 1)
	r.topic("orders", 2, 60*mib, 1)
	r.brokers[2].capacity, r.brokers[3].capacity, r.broker(1).Leaving = 100*mib, 100*mib, true
	r.waits("2 partitions")
	r.equal(r.moving(), 1)
	r.converges()
}

func TestEndsWhileSizesKeepChanging(t *testing.T) {
	r := newRig(t, 4, 1, "/a", "/b")
	r.topic("orders", 16, mib, 1)
	r.want.Even = true
	random := rand.New(rand.NewPCG(1, 2))
	for calls := 0; isNotYet(r.advance()); calls++ {
		if calls > 100 {
			t.Fatal("it does not end")
		}
		r.tick()
		r.tick()
		for _, p := range r.partitions {
			p.bytes = mib << random.IntN(10)
			for _, l := range p.logs {
				l.bytes = p.bytes
			}
		}
	}
	r.equal(r.counts(), []int{4, 4, 4, 4})
	r.equal(r.settings, "map[]")
	r.equal(r.copied > 12, true)
}

func TestWhatTheUserSetIsLeftAlone(t *testing.T) {
	r := newRig(t, 3, 1)
	r.topic("orders", 2, mib, 1)
	r.topic("all", 1, mib, 1)
	r.topic("theirs", 1, mib, 2)
	r.settings = map[string]map[string]string{
		"2": {leaderRate: "5"}, "3": {followerRate: "5"}, "orders": {leaderList: "0:1"},
		"all": {leaderList: "*", followerList: "*"}, "theirs": {leaderList: "0:2", followerList: "0:3"},
	}
	theirs := fmt.Sprint(r.settings)
	r.reassign(r.find(key{"theirs", 0}), []int32{3}, true)
	r.equal(r.stray(), false)
	r.broker(1).Leaving = true
	r.waits("4 partitions")
	r.equal(r.settings["2"][leaderRate], "5")
	r.equal(r.mover().Rest(t.Context()), nil)
	r.equal(r.moving(), 1)
	r.equal(r.settings, theirs)
	r.converges()
	r.equal(r.settings, theirs)
}

func TestCordonLastsWhileABrokerLeaves(t *testing.T) {
	r := newRig(t, 2, 1)
	r.topic("orders", 1, mib, 1)
	r.cordons, r.broker(1).Leaving = true, true
	r.converges()
	r.equal(r.settings, map[string]map[string]string{"1": {cordonKey: ourCordon}})
	r.broker(1).Leaving = false
	r.equal(r.stray(), true)
	r.converges()
	r.equal(r.settings, "map[]")
}

func TestLaggingMetadata(t *testing.T) {
	r := newRig(t, 4, 1)
	r.topic("orders", 1, mib, 1, 2)
	r.broker(1).Leaving = true
	r.waits("1 partition")
	r.lagging = map[key][]int32{{"orders", 0}: {1, 2}}
	r.waits("has yet to hear that orders/0 is moving")
	r.lagging[key{"orders", 0}] = r.partitions[0].replicas
	r.tick()
	r.tick()
	r.waits("to move")
	r.waits("changed while its move was being planned")
	r.lagging = nil
	r.converges()
	r.equal(r.counts(), []int{0, 1, 1, 0})
}

func TestRestKeepsAMoveThatHoldsTheOnlyCopy(t *testing.T) {
	r := newRig(t, 3, 1)
	r.topic("orders", 1, mib, 1)
	r.want.Replicas = map[string]int{"orders": 3}
	r.waits("1 partition")
	r.partitions[0].inSync = []int32{1, 2}
	r.kill(1)
	r.equal(isNotYet(r.mover().Rest(t.Context())), true)
	r.equal(r.stray(), true)
}

func TestStatus(t *testing.T) {
	r := newRig(t, 2, 1, "/a", "/b")
	r.topic("orders", 3, 100*mib-2, 1)
	status := func() Progress {
		progress, err := r.mover().Status(t.Context(), r.want)
		r.equal(err, nil)
		return progress
	}
	r.equal(status().Moves, nil)
	r.equal(r.reads, 2+len(r.brokers))

	r.broker(1).Leaving, r.want.Throttle = true, mib
	r.waits("3 partitions")
	r.tick()
	const left = 250*mib - 6
	r.want.Throttle = 0
	progress := status()
	r.equal(*progress.Moves, api.MoveStatus{Partitions: 3, BytesLeft: left, Throttle: mib, Estimate: 250 * time.Second})
	r.equal(progress.Brokers[1].Volumes, map[string]Flow{"/a": {ReplicasOut: 3, BytesOut: left}})
	r.equal(progress.Brokers[2].Flow, Flow{ReplicasIn: 3, BytesIn: left})
}

func TestElectPreferredLeaders(t *testing.T) {
	r := newRig(t, 2, 1)
	r.topic("orders", 2, mib, 1, 2)
	r.partitions[0].leader = 2
	r.partitions[1].leader, r.partitions[1].inSync = 2, []int32{2}
	for range 2 {
		r.equal(r.mover().ElectPreferredLeaders(t.Context()), nil)
	}
	r.equal(r.leaders(), []int{1, 1})
	r.equal(r.writes, 1)
}

func TestPlace(t *testing.T) {
	r := newRig(t, 3, 3)
	r.broker(3).Leaving = true
	assignment, err := r.mover().Place(t.Context(), r.want, "orders", 2, 2)
	r.equal(err, nil)
	r.equal(assignment, [][]int32{{1, 2}, {2, 1}})
	_, err = r.mover().Place(t.Context(), r.want, "orders", 2, 3)
	r.equal(api.HasCode(err, api.CodeFailed), true)
}
