package autoscale

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/sim/farm"
)

// grow has the autoscaler add nodes.
func (r *rig) grow(nodes int) {
	r.loaded(short(nodes))
	r.pass(0)
	r.loaded(driver.Load{})
}

func TestWhatALaterApplyDoes(t *testing.T) {
	for _, test := range []struct {
		name      string
		count     int
		change    func(*api.Pool)
		overwrite bool
		want      int
	}{
		{"the same file", 0, func(*api.Pool) {}, false, 6},
		{"the same count", 4, func(*api.Pool) {}, false, 6},
		{"another field", 4, func(p *api.Pool) { p.Env = map[string]string{"A": "b"} }, false, 6},
		{"a higher min", 0, func(p *api.Pool) { p.Autoscale.Min = 4 }, false, 6},
		{"a min above it", 0, func(p *api.Pool) { p.Autoscale.Min = 7 }, false, 7},
		{"a max below it", 0, func(p *api.Pool) { p.Autoscale.Max = 5 }, false, 5},
		{"a count left out", 4, func(p *api.Pool) { p.Count = 0 }, false, 6},
		{"a new count", 4, func(p *api.Pool) { p.Count = 5 }, false, 5},
		{"a first count", 0, func(p *api.Pool) { p.Count = 3 }, false, 3},
		{"no bounds and the same count", 4, func(p *api.Pool) { p.Autoscale = nil }, false, 6},
		{"no bounds and a count", 0, func(p *api.Pool) { p.Autoscale, p.Count = nil, 3 }, false, 3},
		{"overwrite", 0, func(*api.Pool) {}, true, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, 9)
			r.edit(func(pool *api.Pool) { pool.Count = test.count })
			r.apply(api.Request{})
			r.grow(6 - max(test.count, 3))
			r.edit(test.change)
			plan := r.apply(api.Request{Overwrite: test.overwrite})
			r.has(test.want)
			equal(r, "the plan lists an override", strings.Contains(fmt.Sprint(plan.Overrides), "pools.main.count"), test.want != r.spec.Pools["main"].FirstCount())
			again := r.apply(api.Request{})
			equal(r, "a second apply", fmt.Sprint(again.Action, " ", again.Records), "none false")
		})
	}
}

func TestBoundsOnARunningPoolKeepItsSize(t *testing.T) {
	r := newRig(t, 9)
	bounded := r.spec
	r.edit(func(pool *api.Pool) { pool.Count, pool.Autoscale = 5, nil })
	r.apply(api.Request{})
	r.spec = bounded
	r.apply(api.Request{})
	r.has(5)
}

func TestRollbackAndUndoKeepTheSize(t *testing.T) {
	r := started(t, 9)
	r.spec.Config = map[string]string{"a": "b"}
	r.apply(api.Request{})
	r.grow(2)
	r.must(r.try(api.Command{Verb: api.VerbRollback}))
	r.rest()
	r.has(5)
	equal(r, "settings after the rollback", len(r.record().Cluster.Target.Spec.Config), 0)

	r.spec.Config = map[string]string{farm.Broken: "yes"}
	r.apply(api.Request{})
	r.toldOnce("undoing:")
	r.has(5)
	r.spec.Config = nil
	r.apply(api.Request{})
	r.has(5)
}

func TestScaleStaysWithinTheBounds(t *testing.T) {
	r := started(t, 5)
	for _, count := range []int{0, 6} {
		err := r.try(api.Command{Verb: api.VerbScale, Pool: "main", Count: count})
		equal(r, "it is refused", api.HasCode(err, api.CodeInvalid), true)
	}
	r.must(r.try(api.Command{Verb: api.VerbScale, Pool: "main", Count: 5}))
	r.rest()
	r.has(5)
}
