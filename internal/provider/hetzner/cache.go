package hetzner

import (
	"context"
	"maps"
	"sync"
	"time"
)

const cacheLife = time.Minute

// A cache lets calls for many machines share one read. Its zero value is empty.
type cache[T any] struct {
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

// get returns a recent value. A failure is shared with those who wait for it, and is not kept.
func (c *cache[T]) get(ctx context.Context, key string, read func() (T, error)) (none T, err error) {
	for {
		found, mine := c.enter(key)
		if mine {
			found.value, found.err = read()
			if found.err != nil {
				found.abandoned = ctx.Err() != nil
				c.forget(key)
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

func (c *cache[T]) enter(key string) (found *entry[T], mine bool) {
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

func (c *cache[T]) forget(key string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.entries, key)
}
