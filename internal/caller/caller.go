// Package caller carries, in a context, on whose behalf and in which project work is done.
package caller

import (
	"cmp"
	"context"

	"github.com/drover/drover/api"
)

// A Caller is whoever asked. The zero value is Drover itself, or the owner of a local home.
type Caller struct {
	// Name is what the audit log and operations call them.
	Name string
	// Role is the one that they have in the project of the request.
	Role api.Role
	// Correlation ties together the log lines and traces of a request and of what it starts.
	Correlation string
	// Token is the ID of theirs, and Address is where they called from.
	Token, Address string
	// Confined is set for an admin who may use only what the project is allowed.
	Confined bool
}

// Can reports whether the caller has the role, or a higher one.
func (c Caller) Can(role api.Role) bool { return cmp.Or(c.Role, api.RoleAdmin).Includes(role) }

type (
	callerKey  struct{}
	projectKey struct{}
)

// As returns a context for work on the caller's behalf.
func As(ctx context.Context, who Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, who)
}

// Of returns the context's caller.
func Of(ctx context.Context) Caller {
	who, _ := ctx.Value(callerKey{}).(Caller)
	return who
}

// In returns a context in which names mean those of the project.
func In(ctx context.Context, project string) context.Context {
	return context.WithValue(ctx, projectKey{}, project)
}

// Project returns the context's, which is the first one unless In has said otherwise.
func Project(ctx context.Context) string {
	project, _ := ctx.Value(projectKey{}).(string)
	return cmp.Or(project, api.DefaultProject)
}
