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
	// abandoned is set if the reader gave up or panicked, which is no answer for those who waited with it.
	abandoned bool
}

// Get returns a recent value. A failure is shared with those who wait for it, and is not kept.
func (c *Cache[T]) Get(ctx context.Context, key string, read func() (T, error)) (none T, err error) {
	for {
		found, mine := c.enter(key)
		if mine {
			return c.fill(ctx, key, found, read)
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

// fill lets the others go on even if read panics.
func (c *Cache[T]) fill(ctx context.Context, key string, mine *entry[T], read func() (T, error)) (T, error) {
	mine.abandoned = true
	defer func() {
		if mine.abandoned || mine.err != nil {
			c.Forget(key)
		}
		close(mine.ready)
	}()
	mine.value, mine.err = read()
	mine.abandoned = mine.err != nil && ctx.Err() != nil
	return mine.value, mine.err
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
