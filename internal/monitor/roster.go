package monitor

import (
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/store"
)

const (
	// newsGap is the time between the checks of clusters that are new, or have changed, together.
	newsGap = 20 * time.Millisecond
	// smallFleet is the most clusters that are all looked at before a repair.
	smallFleet = 32
)

// A watch is all that is kept of a cluster between its checks.
type watch struct {
	id, project, name string

	// The roster's lock guards these.
	serial  int64
	busy    bool
	due     time.Time
	running bool
	// listed is the number of the last update that had it.
	listed int

	// The rest belongs to its check.
	// lookout is nil unless the last full observation left nothing to do before fullAt. It holds
	// while the record and the stored condition have that fingerprint.
	lookout     *engine.Lookout
	fullAt      time.Time
	fingerprint string
	pooled      bool
	// progress holds, by node, what its unhealthy members last showed.
	progress map[string]string
	// edited is what its clouds last showed of changes by hand, and inspectAt when to ask again.
	edited    *api.RepairStatus
	inspectAt time.Time
}

// phase spreads clusters evenly over a span.
func (w *watch) phase(span time.Duration) time.Duration {
	return time.Duration(float64(span) * float64(crc32.ChecksumIEEE([]byte(w.id))) / (1 << 32))
}

// slot returns the cluster's first turn after now, of one in each period.
func (w *watch) slot(now time.Time, period time.Duration) time.Time {
	phase := w.phase(period)
	return now.Add(-phase).Truncate(period).Add(period + phase)
}

// A roster says which clusters are due. It is safe for concurrent use.
type roster struct {
	interval time.Duration

	mu               sync.Mutex
	watches          map[string]*watch
	updates, running int
	// few is the whole fleet, whoever watches it, or nil if that is large.
	few []store.Listing
	// late is set while checks wait long for their turn.
	late bool
}

// update returns the watches that it drops.
func (r *roster) update(listings []store.Listing, mine func(string) bool, now time.Time) (dropped []*watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.few = nil; len(listings) <= smallFleet {
		r.few = listings
	}
	r.updates++
	var news []*watch
	for _, listing := range listings {
		if !mine(listing.ID) {
			continue
		}
		w := r.watches[listing.ID]
		if w == nil {
			w = &watch{id: listing.ID, project: listing.Project, name: listing.Name, serial: -1}
			r.watches[w.id] = w
		}
		w.listed = r.updates
		if !w.running && (w.serial != listing.Serial || w.busy != listing.Busy) {
			w.serial, w.busy, news = listing.Serial, listing.Busy, append(news, w)
		}
	}
	for _, w := range news {
		if soon := now.Add(w.phase(min(newsGap*time.Duration(len(news)-1), r.interval))); w.due.IsZero() || soon.Before(w.due) {
			w.due = soon
		}
	}
	for id, w := range r.watches {
		if w.listed != r.updates && !w.running {
			delete(r.watches, id)
			dropped = append(dropped, w)
		}
	}
	return dropped
}

// take returns as many due watches as may run, those that have waited longest first.
func (r *roster) take(now time.Time) []*watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	var due []*watch
	for _, w := range r.watches {
		if !w.running && !w.due.After(now) {
			due = append(due, w)
		}
	}
	slices.SortFunc(due, func(a, b *watch) int { return a.due.Compare(b.due) })
	room := min(len(due), mostChecks-r.running)
	r.late = room < len(due) && now.Sub(due[room].due) > r.interval/4
	for _, w := range due[:room] {
		w.running = true
	}
	r.running += room
	return due[:room]
}

func (r *roster) giveBack(w *watch, due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.running, w.due = false, due
	r.running--
}

func (r *roster) fleet() (few []store.Listing, late bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.few, r.late
}
