// Package together runs work side by side, and lets no panic stay in a goroutine of its own, where
// it would end a server and all that it runs. A group passes one on to whoever waits for it, and
// Each and Contain make it an error.
package together

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A Group is used as a sync.WaitGroup is. The zero value is ready.
type Group struct {
	all    sync.WaitGroup
	caught catch
}

// Go runs work in a goroutine.
func (g *Group) Go(work func()) {
	g.all.Go(func() {
		defer g.caught.keep()
		work()
	})
}

// Wait returns once all work has, or panics if any did.
func (g *Group) Wait() {
	g.all.Wait()
	g.caught.repeat()
}

// An ErrGroup is used as an errgroup.Group is. The zero value is ready.
type ErrGroup struct {
	all    errgroup.Group
	caught catch
}

// SetLimit bounds the goroutines that run at once.
func (g *ErrGroup) SetLimit(limit int) { g.all.SetLimit(limit) }

// Go runs work in a goroutine.
func (g *ErrGroup) Go(work func() error) {
	g.all.Go(func() error {
		defer g.caught.keep()
		return work()
	})
}

// Wait returns the first error once all work has returned, or panics if any did.
func (g *ErrGroup) Wait() error {
	err := g.all.Wait()
	g.caught.repeat()
	return err
}

// A catch holds the first panic, with the stack on which it happened.
type catch struct{ first atomic.Pointer[string] }

func (c *catch) keep() {
	if cause := recover(); cause != nil {
		text := fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
		c.first.CompareAndSwap(nil, &text)
	}
}

func (c *catch) repeat() {
	if text := c.first.Load(); text != nil {
		panic(*text)
	}
}
