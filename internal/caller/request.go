package caller

import (
	"context"
	"sync/atomic"

	"github.com/drover/drover/api"
)

// A request is what is known of one, beyond its caller's role in its project.
type request struct {
	identity api.Identity
	audited  atomic.Bool
}

type requestKey struct{}

// Identified returns the context of a request that is known to come from this identity.
func Identified(ctx context.Context, identity api.Identity) context.Context {
	return context.WithValue(ctx, requestKey{}, &request{identity: identity})
}

// Identity returns who made the context's request. Outside of one it is an admin of all projects.
func Identity(ctx context.Context) api.Identity {
	if r, ok := ctx.Value(requestKey{}).(*request); ok {
		return r.identity
	}
	return api.Identity{Name: Of(ctx).Name, Role: api.RoleAdmin}
}

// Sees reports whether the caller has any role in the project.
func Sees(ctx context.Context, project string) bool {
	return Identity(ctx).RoleIn(project).Includes(api.RoleViewer)
}

// SeesAll reports whether the caller has a role in every project.
func SeesAll(ctx context.Context) bool { return Identity(ctx).Role.Includes(api.RoleViewer) }

// MarkAudited notes that all that the request has changed is in the audit log already.
func MarkAudited(ctx context.Context) {
	if r, ok := ctx.Value(requestKey{}).(*request); ok {
		r.audited.Store(true)
	}
}

// Audited reports whether MarkAudited was called for the request.
func Audited(ctx context.Context) bool {
	r, ok := ctx.Value(requestKey{}).(*request)
	return ok && r.audited.Load()
}
