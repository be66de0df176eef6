// Package fault keeps Drover's own errors in a server's log, and gives users a reference to them.
package fault

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// Conceal returns what a server's user may see of an error: all of it, unless it is
// api.CodeInternal. With no logger, or one that would drop it, nothing is concealed.
func Conceal(ctx context.Context, logger *slog.Logger, err error) *api.Error {
	const length = 12
	return ConcealAs(ctx, logger, cmp.Or(caller.Of(ctx).Correlation, strings.ToLower(rand.Text()[:length])), err)
}

// ConcealAs is Conceal under a reference of the caller's choice.
func ConcealAs(ctx context.Context, logger *slog.Logger, reference string, err error) *api.Error {
	whole := api.AsError(err)
	if whole.Code != api.CodeInternal || whole.Reference != "" || logger == nil || !logger.Enabled(ctx, slog.LevelError) {
		return whole
	}
	logger.ErrorContext(ctx, "a fault in Drover", "reference", reference, "error", whole.Error(), "log", whole.Log)
	return &api.Error{
		Code: api.CodeInternal, Reference: reference, Message: "a fault in Drover (reference " + reference + ")",
		Remedy: "Give the reference to whoever runs the server: it finds the cause in the server's log.",
	}
}
