package access

import (
	"cmp"
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/drover/drover/api"
)

const (
	// burstSeconds is how many seconds' worth of requests may come at once.
	burstSeconds = 5
	// mostBuckets bounds the memory that many addresses can take. Those beyond it share one.
	mostBuckets = 50_000
	// largestBodyMiB is the most JSON that any route reads.
	largestBodyMiB = 128
)

type limits struct {
	callers, strangers, visitors *buckets
	// refusals is for the entries of requests with no valid token, so that a flood cannot fill the disk.
	refusals *rate.Limiter
	streams  *tally
}

func newLimits(perSecond int) limits {
	burst := perSecond * burstSeconds
	return limits{
		callers:   &buckets{rate: rate.Limit(perSecond), burst: burst},
		visitors:  &buckets{rate: rate.Limit(perSecond), burst: burst},
		strangers: &buckets{rate: rate.Limit(perSecond) / 10, burst: burst},
		refusals:  rate.NewLimiter(rate.Every(10*time.Second), 100),
		streams:   &tally{most: perSecond, byKey: map[string]int{}},
	}
}

// Pace counts a request of a known caller. It returns zero, or how long to wait before another.
func (g *Gate) Pace(identity api.Identity) time.Duration {
	return g.limits.callers.take(keyOf(identity), g.Now())
}

// OpenStream counts a stream of a known caller until done is called, unless the caller has too many.
func (g *Gate) OpenStream(identity api.Identity) (done func(), err error) {
	streams, key := g.limits.streams, keyOf(identity)
	if !streams.add(key, 1) {
		return nil, api.Errorf(api.CodeRateLimited, "%s has %d streams open, and may have no more", identity.Name, streams.most).
			WithRemedy("Close some event streams, logs, shells or pages of the console. The server's --rate-limit sets how many it takes.")
	}
	return func() { streams.add(key, -1) }, nil
}

func keyOf(identity api.Identity) string { return cmp.Or(identity.Token, identity.Name) }

// PaceStranger is Pace for a request with no valid token. It never holds up those who have one.
func (g *Gate) PaceStranger(address string) time.Duration {
	return g.limits.strangers.take(networkOf(address), g.Now())
}

// PaceVisitor is Pace for a request that needs no token.
func (g *Gate) PaceVisitor(address string) time.Duration {
	return g.limits.visitors.take(networkOf(address), g.Now())
}

// RecordsStranger reports whether there is room in the audit log for one more request with no valid token.
func (g *Gate) RecordsStranger() bool { return g.limits.refusals.AllowN(g.Now(), 1) }

// BodyLimit returns the most bytes of an upload or of a JSON body, or zero for no limit.
func (g *Gate) BodyLimit(upload bool) int64 {
	if upload {
		return g.Settings.UploadMiB << 20
	}
	return g.Settings.BodyMiB << 20
}

// networkOf takes an IPv6 /64 for one sender, as each has a whole one.
func networkOf(address string) string {
	ip, err := netip.ParseAddr(address)
	if err != nil || ip.Unmap().Is4() {
		return address
	}
	network, _ := ip.Prefix(64)
	return network.String()
}

// buckets holds a limiter for each sender. The nil value limits nothing.
type buckets struct {
	rate  rate.Limit
	burst int

	mu    sync.Mutex
	byKey map[string]*rate.Limiter
	swept time.Time
}

func (b *buckets) take(key string, now time.Time) time.Duration {
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Sub(b.swept) > time.Minute {
		b.swept = now
		maps.DeleteFunc(b.byKey, func(_ string, bucket *rate.Limiter) bool { return bucket.TokensAt(now) >= float64(b.burst) })
	}
	if b.byKey[key] == nil && len(b.byKey) >= mostBuckets {
		key = ""
	}
	if b.byKey == nil {
		b.byKey = map[string]*rate.Limiter{}
	}
	if b.byKey[key] == nil {
		b.byKey[key] = rate.NewLimiter(b.rate, b.burst)
	}
	turn := b.byKey[key].ReserveN(now, 1)
	wait := turn.DelayFrom(now)
	if wait > 0 {
		turn.CancelAt(now)
	}
	return wait
}

// A tally counts what each caller has open. The nil value limits nothing.
type tally struct {
	most int

	mu    sync.Mutex
	byKey map[string]int
}

// add changes nothing and reports false if the count would pass the limit.
func (t *tally) add(key string, change int) bool {
	if t == nil {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey[key]+change > t.most {
		return false
	}
	if t.byKey[key] += change; t.byKey[key] == 0 {
		delete(t.byKey, key)
	}
	return true
}
