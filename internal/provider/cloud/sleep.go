package cloud

import (
	"context"
	"time"
)

// Sleep fails if the context ends first.
func Sleep(ctx context.Context, span time.Duration) error {
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
