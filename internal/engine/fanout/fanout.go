// Package fanout runs pieces of work side by side, so that one's failure never reaches another.
package fanout

import (
	"runtime/debug"
	"sync"

	"github.com/drover/drover/api"
)

// Each calls work for every item, at most limit at a time, and returns the errors by index.
// A panic becomes that item's error.
func Each[T any](items []T, limit int, work func(index int, item T) error) []error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, limit)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			errs[i] = Contain(func() error { return work(i, item) })
		})
	}
	group.Wait()
	return errs
}

// Contain calls work, and turns its panic into an api.CodeInternal error.
func Contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			fault := api.Errorf(api.CodeInternal, "a fault in Drover: %v", cause).WithRemedy("Please report it.")
			fault.Log = string(debug.Stack())
			err = fault
		}
	}()
	return work()
}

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
