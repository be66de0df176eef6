//go:build e2e

package campaign_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// notice is how long after a fault Drover may still stop a member that it chose to stop before.
const notice = 20 * time.Second

// A witness holds Drover to the quorum, from outside and without asking it. It watches the voters'
// ports, and objects when one closes on a sound host while too few others are open.
type witness struct {
	hosts []*lab.Host

	mu      sync.Mutex
	need    int
	members map[*lab.Host]*sighting
	broken  []string
}

type sighting struct {
	up bool
	// blamed is set from a fault until it is mended and the port is seen open. Away means that the
	// host is known to be out of reach.
	blamed, harmed, away bool
	// excuses is until when its fault accounts for a broken quorum.
	excuses time.Time
}

func newWitness(t testing.TB, hosts []*lab.Host, port int) *witness {
	w := &witness{hosts: hosts, members: map[*lab.Host]*sighting{}}
	ctx, stop := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	for _, host := range hosts {
		w.members[host] = &sighting{}
	}
	for _, host := range hosts {
		watchers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				conn, err := net.DialTimeout("tcp", net.JoinHostPort(host.ClusterAddress, strconv.Itoa(port)), time.Second)
				if err == nil {
					conn.Close()
				}
				// Silence may only be a busy machine.
				if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
					w.see(host, err == nil, time.Now())
				}
			}
		})
	}
	t.Cleanup(func() {
		stop()
		watchers.Wait()
	})
	return w
}

func (w *witness) see(host *lab.Host, up bool, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.members[host]
	closed := seen.up && !up
	seen.up = up && !seen.away
	switch {
	case up && !seen.harmed:
		seen.blamed = false
	case closed && seen.blamed:
		seen.excuses = now.Add(notice)
	case closed:
		left := 0
		for _, other := range w.members {
			if other.up || now.Before(other.excuses) {
				left++
			}
		}
		if left < w.need {
			w.broken = append(w.broken, fmt.Sprintf("%s the member on %s stopped, which left %d of the %d that a quorum needs", now.Format(harness.Clock), host.Address, left, w.need))
		}
	}
}

// expect sets the quorum, and returns what broke the one before.
func (w *witness) expect(need int) (broken []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	broken, w.broken, w.need = w.broken, nil, need
	return broken
}

func (w *witness) edit(host *lab.Host, change func(*sighting)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(w.members[host])
}

func (w *witness) blame(host *lab.Host, away bool) {
	w.edit(host, func(s *sighting) {
		if s.blamed, s.harmed, s.away = true, true, away; away && s.up {
			s.up, s.excuses = false, time.Now().Add(notice)
		}
	})
}

// known says that the fault came before the edit, so that Drover has had every chance to see it.
func (w *witness) known(host *lab.Host) { w.edit(host, func(s *sighting) { s.excuses = time.Time{} }) }

func (w *witness) mended(host *lab.Host) {
	w.edit(host, func(s *sighting) { s.harmed, s.away = false, false })
}

func TestShortWitnessObjectsOnlyToWhatDroverCouldKnow(t *testing.T) {
	a, b, c := &lab.Host{}, &lab.Host{}, &lab.Host{}
	for name, test := range map[string]struct {
		first  func(w *witness)
		later  time.Duration
		broken int
	}{
		"one at a time":          {func(*witness) {}, 0, 0},
		"two at once":            {func(w *witness) { w.see(a, false, time.Now()) }, 0, 1},
		"just after a cut":       {func(w *witness) { w.blame(a, true) }, 0, 0},
		"long after a cut":       {func(w *witness) { w.blame(a, true) }, 2 * notice, 1},
		"a cut before the edit":  {func(w *witness) { w.blame(a, true); w.known(a) }, 0, 1},
		"just after a full disk": {func(w *witness) { w.blame(a, false); w.see(a, false, time.Now()) }, 0, 0},
	} {
		w := &witness{need: 2, members: map[*lab.Host]*sighting{a: {up: true}, b: {up: true}, c: {up: true}}}
		test.first(w)
		if w.see(b, false, time.Now().Add(test.later)); len(w.expect(0)) != test.broken {
			t.Errorf("%s: want %d objections", name, test.broken)
		}
	}
}
