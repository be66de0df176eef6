package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Tenancy says who may do what on a server. Client calls it. Its errors are *Error.
type Tenancy interface {
	Whoami(ctx context.Context) (Identity, error)

	CreateToken(ctx context.Context, request TokenRequest) (IssuedToken, error)
	// Tokens lists those that the caller may revoke, or only a project's.
	Tokens(ctx context.Context, project string) ([]Token, error)
	RevokeToken(ctx context.Context, id string) (Token, error)

	CreateProject(ctx context.Context, project Project) (Project, error)
	// Projects lists those in which the caller has a role.
	Projects(ctx context.Context) ([]Project, error)
	ShowProject(ctx context.Context, name string) (Project, error)
	ChangeProject(ctx context.Context, name string, change ProjectChange) (Project, error)
	// DeleteProject refuses one that is not empty.
	DeleteProject(ctx context.Context, name string) error

	Audit(ctx context.Context, query AuditQuery) (AuditPage, error)
}

var _ Tenancy = (*Client)(nil)

// Whoami says who the client's token stands for.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	return receive[Identity](ctx, c, wideCall(http.MethodGet, "whoami"))
}

// CreateToken returns a new token with its secret.
func (c *Client) CreateToken(ctx context.Context, request TokenRequest) (IssuedToken, error) {
	return receive[IssuedToken](ctx, c, withJSON(wideCall(http.MethodPost, "tokens"), request))
}

// Tokens lists those that the caller may revoke, or only a project's.
func (c *Client) Tokens(ctx context.Context, project string) ([]Token, error) {
	query := url.Values{}
	if project != "" {
		query.Set("project", project)
	}
	list, err := receive[TokenList](ctx, c, wideCall(http.MethodGet, "tokens").withQuery(query))
	return list.Tokens, err
}

// RevokeToken ends a token at once.
func (c *Client) RevokeToken(ctx context.Context, id string) (Token, error) {
	return receive[Token](ctx, c, wideCall(http.MethodDelete, "tokens", id))
}

// CreateProject makes one.
func (c *Client) CreateProject(ctx context.Context, project Project) (Project, error) {
	return receive[Project](ctx, c, withJSON(wideCall(http.MethodPost, "projects"), project))
}

// Projects lists those in which the caller has a role.
func (c *Client) Projects(ctx context.Context) ([]Project, error) {
	list, err := receive[ProjectList](ctx, c, wideCall(http.MethodGet, "projects"))
	return list.Projects, err
}

// ShowProject returns one with its usage.
func (c *Client) ShowProject(ctx context.Context, name string) (Project, error) {
	return receive[Project](ctx, c, wideCall(http.MethodGet, "projects", name))
}

// ChangeProject sets a project's quota or allowances.
func (c *Client) ChangeProject(ctx context.Context, name string, change ProjectChange) (Project, error) {
	return receive[Project](ctx, c, withJSON(wideCall(http.MethodPatch, "projects", name), change))
}

// DeleteProject removes an empty project, and revokes its tokens.
func (c *Client) DeleteProject(ctx context.Context, name string) error {
	response, err := c.send(ctx, wideCall(http.MethodDelete, "projects", name))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Audit returns a page of the audit log.
func (c *Client) Audit(ctx context.Context, query AuditQuery) (AuditPage, error) {
	values := url.Values{"before": {strconv.FormatInt(query.Before, 10)}, "limit": {strconv.Itoa(query.Limit)}}
	for name, value := range map[string]string{"project": query.Project, "who": query.Who} {
		if value != "" {
			values.Set(name, value)
		}
	}
	return receive[AuditPage](ctx, c, wideCall(http.MethodGet, "audit").withQuery(values))
}
