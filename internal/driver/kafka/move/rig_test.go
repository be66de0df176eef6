package move

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/model"
)

type rig struct {
	*testing.T
	*fake
	want Want
}

// newRig has brokers 1 to n, dealt over racks in turn, each with the given volumes.
func newRig(t *testing.T, brokers, racks int, folders ...string) *rig {
	r := &rig{T: t, fake: &fake{brokers: map[int32]*fakeBroker{}, settings: map[string]map[string]string{}}}
	if len(folders) == 0 {
		folders = []string{"/a"}
	}
	for i := range brokers {
		id := int32(i + 1)
		r.brokers[id] = &fakeBroker{folders: folders, capacity: 1 << 40, preferred: map[key]string{}}
		r.want.Brokers = append(r.want.Brokers, Broker{ID: id, Name: fmt.Sprint("data-", id), Rack: fmt.Sprint(i % racks)})
	}
	t.Cleanup(func() {
		if len(r.faults) > 0 {
			t.Error(some(r.faults))
		}
	})
	return r
}

// topic adds partitions that all lie on the first volume of the same brokers.
func (r *rig) topic(name string, partitions int32, bytes int64, replicas ...int32) {
	for number := range partitions {
		p := &fakePartition{
			key: key{name, number}, bytes: bytes, leader: replicas[0], replicas: replicas, inSync: replicas,
			logs: map[int32]*fakeLog{}, futures: map[int32]*fakeLog{},
		}
		for _, id := range replicas {
			p.logs[id] = &fakeLog{r.brokers[id].folders[0], bytes}
		}
		r.partitions = append(r.partitions, p)
	}
}

func (r *rig) broker(id int) *Broker { return &r.want.Brokers[id-1] }

// mover is new each time, as after a crash.
func (r *rig) mover() *Mover { return newMover(r.fake) }

func (r *rig) advance() error { return r.mover().Advance(r.Context(), r.want) }

func isNotYet(err error) bool {
	_, notYet := errors.AsType[*model.NotYet](err)
	return notYet
}

func (r *rig) waits(reason string) {
	r.Helper()
	if err := r.advance(); !isNotYet(err) || !strings.Contains(err.Error(), reason) {
		r.Fatalf("got %v, want to wait with %q", err, reason)
	}
}

// run advances until the answer is final, or for as long as any test needs.
func (r *rig) run() (err error) {
	for range 100 {
		if err = r.advance(); !isNotYet(err) {
			break
		}
		r.tick()
	}
	return err
}

// converges also checks that no throttle is left, and that one more call writes nothing.
func (r *rig) converges() {
	r.Helper()
	if err := r.run(); err != nil {
		r.Fatal(err)
	}
	writes := r.writes
	r.equal(r.advance(), nil)
	if r.stray() || r.writes > writes && (r.cordons || !slices.ContainsFunc(r.want.Brokers, func(b Broker) bool { return b.Leaving })) {
		r.Fatalf("not at rest: %v", r.settings)
	}
}

func (r *rig) stray() bool {
	r.Helper()
	stray, err := r.mover().Stray(r.Context(), r.want)
	r.equal(err, nil)
	return stray
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %v, want %v", got, want)
	}
}

// counts is the replicas by broker.
func (r *rig) counts() []int {
	counts := make([]int, len(r.brokers))
	for _, p := range r.partitions {
		for _, id := range p.replicas {
			counts[id-1]++
		}
	}
	return counts
}

func (r *rig) leaders() []int {
	counts := make([]int, len(r.brokers))
	for _, p := range r.partitions {
		counts[p.leader-1]++
	}
	return counts
}

func (r *rig) moving() (count int) {
	for _, p := range r.partitions {
		count += min(1, len(p.adding)+len(p.futures))
	}
	return count
}
