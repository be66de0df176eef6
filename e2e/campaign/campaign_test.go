//go:build e2e

// Package campaign_test tries to prove the promise false. It takes real clusters on SSH hosts through
// seeded chains of edits, while servers are killed and frozen, hosts reboot, links are cut and disks fill.
package campaign_test

import (
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
)

var (
	seedFlag   = flag.Uint64("seed", 0, "the seed of the edits and faults; by default a new one")
	spanFlag   = flag.Duration("for", 40*time.Minute, "how long new rounds may begin, for all kinds together")
	roundsFlag = flag.Int("rounds", 0, "the most rounds for each kind")
	kindsFlag  = flag.String("kinds", "etcd,zookeeper,kafka,kubernetes", "the kinds to run")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestCampaign(t *testing.T) {
	seed, names := *seedFlag, strings.Split(*kindsFlag, ",")
	if seed == 0 {
		seed = 1 + rand.Uint64N(1_000_000)
	}
	report("the seed is %d", seed)
	total := tally{}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			kind, known := kinds()[name]
			if !known {
				t.Fatalf("there is no such kind; choose from %v", slices.Sorted(maps.Keys(kinds())))
			}
			played := 0
			t.Cleanup(func() {
				if t.Failed() {
					report("to replay: make campaign SEED=%d KINDS=%s ROUNDS=%d FOR=24h", seed, name, max(played, 1))
				}
			})
			stream := fnv.New64a()
			stream.Write([]byte(name))
			script, r := newScript(rand.New(rand.NewPCG(seed, stream.Sum64())), kind), newRig(t, kind, total)
			for deadline := time.Now().Add(*spanFlag / time.Duration(len(names))); time.Now().Before(deadline) && !t.Failed(); {
				next := script.next()
				played++
				report("%s %s, round %d: %s", time.Now().Format(time.TimeOnly), name, played, next)
				if r.play(next); played == *roundsFlag {
					break
				}
			}
		})
	}
	report("seed %d: %s", seed, total)
}

// One round with a fault of each sort keeps the campaign itself in working order.
func TestShortCampaign(t *testing.T) {
	kind, total := kinds()["etcd"], tally{}
	kind.most = 3
	r := newRig(t, kind, total)
	r.play(round{edit: edit{verb: configure, number: 1}, faults: []fault{{sort: killServer, afterSteps: 2}, {sort: cutLink, afterSteps: 5, lasts: time.Second}}})
	harness.Equal(r.Home, "faults", total.faults(), 2)
}

// report prints at once, since a test's log is shown only when it fails.
func report(format string, args ...any) { fmt.Printf("--- "+format+"\n", args...) }

// A tally counts what has happened.
type tally map[string]int

func (t tally) faults() (count int) {
	for _, sort := range append(serverFaults(), hostFaults()...) {
		count += t[string(sort)]
	}
	return count
}

func (t tally) String() string {
	parts := []string{fmt.Sprint(t.faults(), " faults")}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprint(name, ": ", t[name]))
	}
	return strings.Join(parts, "; ")
}
