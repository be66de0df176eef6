package cloud

import (
	"context"
	"maps"
	"sync"
	"time"
)

// cacheLife is short, so that renewed credentials take effect soon.
const cacheLife = time.Minute

// A Cache lets calls for many machines share one read. Its zero value is empty.
type Cache[T any] struct {
	mutex   sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	began time.Time
	ready chan struct{}
	value T
	err   error
	// abandoned is set if the reader gave up, which is no answer for those who waited with it.
	abandoned bool
}

// Get returns a recent value. A failure is shared with those who wait for it, and is not kept.
func (c *Cache[T]) Get(ctx context.Context, key string, read func() (T, error)) (none T, err error) {
	for {
		found, mine := c.enter(key)
		if mine {
			found.value, found.err = read()
			if found.err != nil {
				found.abandoned = ctx.Err() != nil
				c.Forget(key)
			}
			close(found.ready)
			return found.value, found.err
		}
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-found.ready:
			if !found.abandoned {
				return found.value, found.err
			}
		}
	}
}

func (c *Cache[T]) enter(key string) (found *entry[T], mine bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, old *entry[T]) bool { return time.Since(old.began) > cacheLife })
	if found = c.entries[key]; found != nil {
		return found, false
	}
	if c.entries == nil {
		c.entries = map[string]*entry[T]{}
	}
	c.entries[key] = &entry[T]{began: time.Now(), ready: make(chan struct{})}
	return c.entries[key], true
}

// Forget makes the next Get read again.
func (c *Cache[T]) Forget(key string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.entries, key)
}
