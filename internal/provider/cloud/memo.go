package cloud

import (
	"maps"
	"sync"
	"time"
)

// A memo remembers values for a time. Its zero value is empty and ready.
type memo[V any] struct {
	mutex   sync.Mutex
	entries map[string]memoEntry[V]
	// sweepAt is the size at which old entries are next removed.
	sweepAt int
}

type memoEntry[V any] struct {
	value V
	until time.Time
}

func (m *memo[V]) get(key string) (value V, known bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if entry := m.entries[key]; time.Now().Before(entry.until) {
		return entry.value, true
	}
	return value, false
}

// put keeps a value for so long from now, and returns it. One that is already known holds instead.
func (m *memo[V]) put(key string, value V, life time.Duration) V {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	now := time.Now()
	if entry := m.entries[key]; now.Before(entry.until) {
		value = entry.value
	}
	if m.entries == nil {
		m.entries = map[string]memoEntry[V]{}
	}
	if len(m.entries) > m.sweepAt {
		maps.DeleteFunc(m.entries, func(_ string, entry memoEntry[V]) bool { return now.After(entry.until) })
		m.sweepAt = 2 * len(m.entries)
	}
	m.entries[key] = memoEntry[V]{value, now.Add(life)}
	return value
}

func (m *memo[V]) forget(key string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.entries, key)
}
