package together

import "sync"

// A Memo does each piece of work once, however many ask at the same time. The zero value is ready.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]func() (V, error)
}

// Get returns the outcome of the first work that was given for the key.
func (m *Memo[K, V]) Get(key K, work func() (V, error)) (V, error) {
	m.mu.Lock()
	result, ok := m.results[key]
	if !ok {
		if m.results == nil {
			m.results = map[K]func() (V, error){}
		}
		result = sync.OnceValues(work)
		m.results[key] = result
	}
	m.mu.Unlock()
	return result()
}

// Clear forgets every outcome.
func (m *Memo[K, V]) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.results)
}
