package testenv

import (
	"sync/atomic"
	"time"
)

// A Clock runs as time does, from wherever it was last put. The zero value tells the true time.
type Clock struct{ ahead atomic.Int64 }

// Now takes the place of time.Now.
func (c *Clock) Now() time.Time { return time.Now().Add(c.Ahead()) }

// Ahead returns how far it has been put forward.
func (c *Clock) Ahead() time.Duration { return time.Duration(c.ahead.Load()) }

// Skip puts it forward.
func (c *Clock) Skip(span time.Duration) { c.ahead.Add(int64(span)) }

// Set puts it to a time in the form of RFC 3339.
func (c *Clock) Set(text string) {
	moment, _ := time.Parse(time.RFC3339, text)
	c.ahead.Store(int64(time.Until(moment)))
}
