package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/drover/drover/api"
)

func TestUpdatesThatShareACommitFailAlone(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	endings := []func(*Tx) error{
		func(*Tx) error { return nil },
		func(*Tx) error { return io.ErrNoProgress },
		func(*Tx) error { panic(io.ErrNoProgress) },
		func(tx *Tx) error { return tx.exec(ctx, `INSERT INTO setting VALUES ('installation', 'twice')`) },
		func(tx *Tx) error {
			_ = tx.exec(ctx, `INSERT INTO setting VALUES ('installation', 'twice')`)
			return nil
		},
	}
	var all sync.WaitGroup
	var kept []string
	commits := map[*group]bool{}
	const updates = 200
	for i := range updates {
		name, ending := fmt.Sprintf("c%03d", i), i%len(endings)
		if ending == 0 {
			kept = append(kept, name)
		}
		all.Go(func() {
			defer func() {
				if cause := recover(); (cause != nil) != (ending == 2) {
					t.Errorf("%s: the panic is %v", name, cause)
				}
			}()
			err := s.Update(ctx, func(tx *Tx) error {
				commits[tx.group] = true
				runtime.Gosched()
				return errors.Join(tx.Save(ctx, newRecord(name), []api.Event{{Cluster: name}}), endings[ending](tx))
			})
			if (err == nil) != (ending == 0) || errors.Is(err, io.ErrNoProgress) != (ending == 1) {
				t.Errorf("%s: the error is %v", name, err)
			}
		})
	}
	all.Wait()
	equal(t, ok(list(ctx, s.Reader, scanValue[string], `SELECT name FROM cluster ORDER BY name`)), kept)
	equal(t, ok(list(ctx, s.Reader, scanValue[string], `SELECT cluster FROM event ORDER BY cluster`)), kept)
	equal(t, len(commits) < updates, true)
}

func TestWritersTakeTurnsAndAFollowerMissesNoEvent(t *testing.T) {
	const stores, writers, rounds = 3, 4, 15
	ctx, home := t.Context(), newHome(t)
	follower := open(t, home)
	must(t, follower.Prepare(ctx))
	var all sync.WaitGroup
	for range stores {
		s := open(t, home)
		for range writers {
			all.Go(func() {
				for range rounds {
					ok(0, s.Update(ctx, func(tx *Tx) error {
						count := ok(list(ctx, tx.Reader, scanValue[string], `SELECT count(*) FROM event`))[0]
						return tx.AddEvents(ctx, []api.Event{{Message: count}})
					}))
				}
			})
		}
	}
	query := api.EventQuery{Wait: writerPatience}
	for seen := 0; seen < stores*writers*rounds; {
		for _, event := range ok(follower.Events(ctx, query)) {
			equal(t, event.Message, fmt.Sprint(seen))
			seen, query.After = seen+1, event.ID
		}
	}
	all.Wait()
}

func TestWaitingForATurnCanBeGivenUp(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	must(t, s.Update(ctx, func(tx *Tx) error {
		impatient, cancel := context.WithCancel(ctx)
		cancel()
		equal(t, errors.Is(s.Update(impatient, func(*Tx) error { return nil }), context.Canceled), true)
		return tx.Save(ctx, newRecord("coord"), nil)
	}))
	ok(s.Record(ctx, "coord"))
}

func TestNamesSortByTheirBytesAndListsMayBeEmpty(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	names := []string{"ab", "a-c", "B", "a1"}
	for _, name := range names {
		save(t, s, newRecord(name))
	}
	query := func(condition string, values []string) []string {
		return ok(list(ctx, s.Reader, scanValue[string], `SELECT name FROM cluster WHERE name`+condition+` ORDER BY name`, toJSON(values)))
	}
	equal(t, query(inList(1), names), slices.Sorted(slices.Values(names)))
	equal(t, query(inList(1), nil), []string{})
	equal(t, query(` NOT`+inList(1), names[1:]), names[:1])
}
