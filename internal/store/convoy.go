package store

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/drover/drover/internal/model"
)

// largestConvoy bounds how long one keeps other writers waiting.
const largestConvoy = 32

// A convoy is the entries of journals that wait for the writers' turn together. The first stores
// them all in one update, with one query for their claims and on PostgreSQL one round trip for the
// rest. If that fails each tries alone, and so learns its own error.
type convoy struct {
	riders []*rider
	// departed is set, under the depot's lock, once riders is final.
	departed bool
	// done is closed once the update has ended, and err and the refusals may then be read.
	done chan struct{}
	err  error
}

type rider struct {
	*entry
	ctx     context.Context
	refusal error
}

// A depot holds the convoy that can still be joined, if there is one.
type depot struct {
	mu      sync.Mutex
	forming *convoy
}

// join reports whether the rider is the first, who must drive.
func (d *depot) join(r *rider) (c *convoy, drives bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.forming == nil || len(d.forming.riders) >= largestConvoy {
		d.forming, drives = &convoy{done: make(chan struct{})}, true
	}
	d.forming.riders = append(d.forming.riders, r)
	return d.forming, drives
}

func (e *entry) saveInConvoy(ctx context.Context) error {
	s, r := e.journal.store, &rider{entry: e, ctx: ctx}
	c, drives := s.depot.join(r)
	if drives {
		s.drive(ctx, c)
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if s.depot.leave(c, r) {
			return ctx.Err()
		}
		<-c.done
	}
	switch {
	case c.err == nil:
		return r.refusal
	case InDoubt(c.err) || drives && len(c.riders) == 1:
		return c.err
	}
	return e.saveAlone(ctx)
}

// leave reports false if it is too late.
func (d *depot) leave(c *convoy, r *rider) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !c.departed {
		c.riders = slices.DeleteFunc(c.riders, func(other *rider) bool { return other == r })
	}
	return !c.departed
}

// depart settles who rides.
func (d *depot) depart(c *convoy) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.departed = true; d.forming == c {
		d.forming = nil
	}
}

func (s *Store) drive(ctx context.Context, c *convoy) {
	c.err = errors.New("the convoy's update panicked")
	defer close(c.done)
	defer s.depot.depart(c)
	c.err = s.Update(ctx, func(tx *Tx) error {
		s.depot.depart(c)
		return c.write(ctx, tx)
	})
}

func (c *convoy) write(ctx context.Context, tx *Tx) error {
	ids := make([]string, len(c.riders))
	for i, r := range c.riders {
		ids[i] = r.journal.claim.Operation
	}
	tenures, err := list(ctx, tx.Reader, scanTenure, selectTenures+` WHERE o.id`+inList(1), toJSON(ids))
	if err != nil {
		return err
	}
	for _, r := range c.riders {
		claim := r.journal.claim
		at := slices.IndexFunc(tenures, func(t Tenure) bool {
			return t.Operation == claim.Operation && t.Job == claim.Job && t.Epoch == claim.Epoch
		})
		switch {
		case at < 0:
			r.refusal = model.ErrFenced
		case tenures[at].Serial != r.serial:
			r.refusal = model.ErrRetargeted
		default:
			r.refusal = r.ctx.Err()
		}
		if r.refusal != nil {
			continue
		}
		// One who gives up now must not cost the others their update.
		if err := r.write(context.WithoutCancel(r.ctx), tx, tenures[at].Crashes); err != nil {
			return err
		}
	}
	return nil
}
