package ec2

import (
	"context"
	"sync"
)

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
