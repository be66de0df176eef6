package ec2

import (
	"context"
	"maps"
	"sync"
	"time"
)

// freshFor lets machines made together share their look-ups, and renewed credentials take effect soon.
const freshFor = time.Minute

// turns lets one caller at a time have a key.
type turns struct {
	mutex sync.Mutex
	held  map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, key string) (release func(), err error) {
	for {
		t.mutex.Lock()
		over, taken := t.held[key]
		if !taken {
			break
		}
		t.mutex.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer t.mutex.Unlock()
	if t.held == nil {
		t.held = map[string]chan struct{}{}
	}
	over := make(chan struct{})
	t.held[key] = over
	return func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		delete(t.held, key)
		close(over)
	}, nil
}

// A memo keeps answers while they are fresh, and no errors.
type memo[T any] struct {
	asking turns
	mutex  sync.Mutex
	kept   map[string]answer[T]
}

type answer[T any] struct {
	value T
	at    time.Time
}

func (m *memo[T]) get(ctx context.Context, key string, ask func() (T, error)) (value T, err error) {
	release, err := m.asking.take(ctx, key)
	if err != nil {
		return value, err
	}
	defer release()
	m.mutex.Lock()
	maps.DeleteFunc(m.kept, func(_ string, old answer[T]) bool { return time.Since(old.at) > freshFor })
	known, found := m.kept[key]
	m.mutex.Unlock()
	if found {
		return known.value, nil
	}
	if value, err = ask(); err != nil {
		return value, err
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.kept == nil {
		m.kept = map[string]answer[T]{}
	}
	m.kept[key] = answer[T]{value, time.Now()}
	return value, nil
}
