//go:build e2e

package replicas_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

func TestShortReplicaIsKilledInMidRoll(t *testing.T) {
	r := newRig(t, 1)
	r.smoothly("kill -9", r.kill)
	r.end()
}

func TestRollsOutlastEveryFault(t *testing.T) {
	r := newRig(t, 3)
	r.smoothly("kill -9", r.kill)
	r.smoothly("SIGSTOP and SIGCONT", r.freeze)
	r.smoothly("SIGTERM", r.terminate)
	r.smoothly("a restart of PostgreSQL", func() { r.outage(r.postgres.Stop) })
	r.smoothly("a crash of PostgreSQL", func() { r.outage(r.postgres.Crash) })
	r.end()
}

const resumed = `event WHERE operation = ANY ($1) AND data LIKE '%resuming: %'`

func (r *rig) kill() {
	operations := r.roll()
	harness.Equal(r.Home, "replicas at work", r.count(`(SELECT DISTINCT owner FROM operation WHERE phase = 'active') AS owners`), len(r.clusters))
	victim := r.victim(operations[0])
	victim.Kill()
	r.finishRoll(operations)
	harness.Equal(r.Home, "takeovers", r.count(resumed, operations), 1)
	victim.Start()
	r.awaitReplicas()
}

// freeze wakes an owner once its clusters have moved on twice, so that any step of its own would show.
func (r *rig) freeze() {
	operations := r.roll()
	victim := r.victim(operations[0])
	victim.Freeze()
	r.finishRoll(operations)
	r.finishRoll(r.roll())
	var pids []map[string]int
	for _, c := range r.clusters {
		pids = append(pids, c.PIDs())
	}
	const ofOperations = `event WHERE operation <> ''`
	events := r.count(ofOperations)

	victim.Thaw()
	r.awaitReplicas()
	// Once it has stopped, nothing more can come from it.
	victim.Stop().Exits(0)
	for i, c := range r.clusters {
		c.RequireUntouched(pids[i])
		c.RequireAtRest()
	}
	harness.Equal(r.Home, "events after the old owner woke", r.count(ofOperations), events)
	victim.Start()
	r.awaitReplicas()
}

func (r *rig) terminate() {
	operations := r.roll()
	victim := r.victim(operations[0])
	victim.Stop().Exits(0)
	r.finishRoll(operations)
	harness.Equal(r.Home, "crashes counted", r.count(resumed, operations), 0)
	victim.Start()
	r.awaitReplicas()
}

// outage lasts until every lease has lapsed.
func (r *rig) outage(stop func(testing.TB)) {
	operations := r.roll()
	var lapses []int
	for _, s := range r.servers {
		lapses = append(lapses, strings.Count(s.Log(), "lease has lapsed"))
	}
	stop(r.T)
	for i, s := range r.servers {
		harness.Eventually(r.T, func() error {
			if strings.Count(s.Log(), "lease has lapsed") == lapses[i] {
				return errors.New("a replica still counts on its lease")
			}
			return nil
		})
	}
	r.postgres.Start(r.T)
	r.finishRoll(operations)
	harness.Equal(r.Home, "crashes counted", r.count(resumed, operations), 0)
	r.awaitReplicas()
}
