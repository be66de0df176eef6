package cloud

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

func TestThoseWhoWaitForARead(t *testing.T) {
	for name, test := range map[string]struct {
		first   func(giveUp func()) (string, error)
		want    string
		wantErr error
	}{
		"share its value":          {func(func()) (string, error) { return "first", nil }, "first", nil},
		"share its failure":        {func(func()) (string, error) { return "", io.EOF }, "", io.EOF},
		"read again if it gave up": {func(giveUp func()) (string, error) { giveUp(); return "", context.Canceled }, "own", nil},
		"read again if it panics":  {func(func()) (string, error) { panic("boom") }, "own", nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var cache Cache[string]
				ctx, giveUp := context.WithCancel(t.Context())
				defer giveUp()
				proceed := make(chan struct{})
				go func() {
					defer func() { _ = recover() }()
					_, _ = cache.Get(ctx, "key", func() (string, error) { <-proceed; return test.first(giveUp) })
				}()
				synctest.Wait()
				got, err := "no answer", error(nil)
				go func() { got, err = cache.Get(t.Context(), "key", func() (string, error) { return "own", nil }) }()
				synctest.Wait()
				close(proceed)
				synctest.Wait()
				if got != test.want || !errors.Is(err, test.wantErr) {
					t.Errorf("got %q and %v, want %q and %v", got, err, test.want, test.wantErr)
				}
			})
		})
	}
}
