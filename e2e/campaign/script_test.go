//go:build e2e

package campaign_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A round is one edit, and the faults that meet it in order. It names nodes by their place among
// those that there are, so that it follows from the seed alone.
type round struct {
	edit   edit
	faults []fault
}

type verb string

const (
	configure verb = "configure"
	resize    verb = "resize to"
	upgrade   verb = "change the version"
	replace   verb = "replace node"
	restart   verb = "restart"
	reboot    verb = "reboot"
	renew     verb = "renew certificates"
)

type edit struct {
	verb   verb
	number int
}

type sort string

const (
	killServer   sort = "server killed"
	freezeServer sort = "server frozen"
	// A second edit joins the first while it runs. It is no fault, and is not counted as one.
	changeMind sort = "edited again"

	rebootHost sort = "host rebooted"
	cutPower   sort = "power cut"
	cutLink    sort = "link cut"
	fillDisk   sort = "disk filled"
)

func serverFaults() []sort { return []sort{killServer, freezeServer} }

func hostFaults() []sort { return []sort{rebootHost, cutPower, cutLink, fillDisk} }

// A fault is mended before the next one comes, so a cluster that keeps its guards keeps its quorum.
type fault struct {
	sort sort
	// afterSteps is how many steps must have begun. A fault with none comes before the edit.
	afterSteps int
	node       int
	lasts      time.Duration
}

func (f fault) onHost() bool { return slices.Contains(hostFaults(), f.sort) }

func (r round) String() string {
	parts := []string{string(r.edit.verb)}
	if r.edit.verb == resize || r.edit.verb == replace {
		parts[0] += fmt.Sprint(" ", r.edit.number)
	}
	for _, f := range r.faults {
		parts = append(parts, fmt.Sprintf("%s at step %d", f.sort, f.afterSteps))
	}
	return strings.Join(parts, ", ")
}

// A script deals the rounds of one kind.
type script struct {
	random *rand.Rand
	kind   kind
	count  int
	dealt  int
}

func newScript(random *rand.Rand, kind kind) *script {
	return &script{random: random, kind: kind, count: fewestNodes}
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (s *script) next() round {
	s.dealt++
	next := round{edit: edit{verb: pick(s.random, s.kind.verbs), number: s.dealt}}
	switch next.edit.verb {
	case resize:
		s.count = fewestNodes + s.kind.most - s.count
		next.edit.number = s.count
	case replace:
		next.edit.number = s.random.IntN(s.count)
	default:
	}
	// In one round of three the hosts are left alone, and clients must then be served throughout.
	sorts := append(serverFaults(), killServer, changeMind)
	if s.random.IntN(3) > 0 {
		sorts = slices.Concat(sorts, hostFaults(), hostFaults())
	}
	steps := 0
	for range 2 + s.random.IntN(3) {
		f := fault{sort: pick(s.random, sorts), node: s.random.IntN(s.kind.most), lasts: time.Duration(500+s.random.IntN(8000)) * time.Millisecond}
		if before := len(next.faults) == 0 && f.onHost() && f.sort != rebootHost && s.random.IntN(2) == 0; !before {
			steps += 1 + s.random.IntN(s.kind.stride)
		}
		f.afterSteps = steps
		next.faults = append(next.faults, f)
	}
	return next
}

func TestShortScriptFollowsFromItsSeed(t *testing.T) {
	deal := func(seed uint64) (rounds string) {
		s := newScript(rand.New(rand.NewPCG(seed, 1)), kinds()["etcd"])
		for range 100 {
			rounds += fmt.Sprintf("%#v\n", s.next())
		}
		return rounds
	}
	first := deal(7)
	if first != deal(7) || first == deal(8) {
		t.Error("the rounds do not follow from the seed")
	}
	for _, sort := range append(serverFaults(), hostFaults()...) {
		if !strings.Contains(first, string(sort)) {
			t.Errorf("100 rounds lack the fault %q", sort)
		}
	}
}
