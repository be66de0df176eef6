package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
)

// inAnyProject puts the endpoint below /v1 for every caller. Its handler checks the role, in
// whichever project the request turns out to concern.
func (e endpoint) inAnyProject(role api.Role) endpoint {
	e.wide, e.anyScope, e.role = true, true, role
	return e
}

func gateRoute[In, Out any](gate *access.Gate, e endpoint, handle func(context.Context, *In) (Out, error)) route {
	return jsonRoute(e, func(ctx context.Context, in *In) (out Out, err error) {
		if gate == nil {
			return out, noTenancy()
		}
		return handle(ctx, in)
	})
}

func noTenancy() error {
	return api.Errorf(api.CodeNotFound, "this service keeps no tokens, projects or audit log")
}

func tokenRoutes(gate *access.Gate) []route {
	type listInput struct {
		Project string `query:"project" doc:"Keeps only this project's."`
	}
	type byID struct {
		ID string `path:"id"`
	}
	type auditInput struct {
		Project string `query:"project" doc:"Keeps only this project's."`
		Who     string `query:"who" doc:"Keeps only this caller's."`
		Before  int64  `query:"before" minimum:"0" doc:"Keeps only those with a lower id. Give the last page's next."`
		Limit   int    `query:"limit" minimum:"0" doc:"The most to return: 100 by default, and at most 1000."`
	}
	return []route{
		gateRoute(gate, get("whoami", "/whoami", "Says whom the token stands for").inAnyProject(api.RoleViewer),
			func(ctx context.Context, _ *struct{}) (api.Identity, error) { return gate.Whoami(ctx) }),
		gateRoute(gate, post("create-token", "/tokens", http.StatusCreated, "Makes a token, and shows its secret this once").inAnyProject(api.RoleAdmin),
			func(ctx context.Context, in *struct{ Body api.TokenRequest }) (api.IssuedToken, error) {
				return gate.CreateToken(ctx, in.Body)
			}),
		gateRoute(gate, get("list-tokens", "/tokens", "Lists tokens, oldest first").inAnyProject(api.RoleAdmin),
			func(ctx context.Context, in *listInput) (api.TokenList, error) {
				list, err := gate.Tokens(ctx, in.Project)
				return api.TokenList{Tokens: orEmpty(list)}, err
			}),
		gateRoute(gate, newEndpoint("revoke-token", http.MethodDelete, "/tokens/{id}", http.StatusOK, "Ends a token and its open streams").inAnyProject(api.RoleAdmin),
			func(ctx context.Context, in *byID) (api.Token, error) { return gate.RevokeToken(ctx, in.ID) }),
		gateRoute(gate, get("list-audit-entries", "/audit", "Lists who did what, newest first").inAnyProject(api.RoleAdmin),
			func(ctx context.Context, in *auditInput) (api.AuditPage, error) {
				return gate.Audit(ctx, api.AuditQuery{Project: in.Project, Who: in.Who, Before: in.Before, Limit: in.Limit})
			}),
	}
}

func projectRoutes(gate *access.Gate) []route {
	return []route{
		gateRoute(gate, get("list-projects", "/projects", "Lists the projects in which the caller has a role").inAnyProject(api.RoleViewer),
			func(ctx context.Context, _ *struct{}) (api.ProjectList, error) {
				list, err := gate.Projects(ctx)
				return api.ProjectList{Projects: orEmpty(list)}, err
			}),
		gateRoute(gate, post("create-project", "/projects", http.StatusCreated, "Makes a project").serverWide(),
			func(ctx context.Context, in *struct{ Body api.Project }) (api.Project, error) {
				return gate.CreateProject(ctx, in.Body)
			}),
		gateRoute(gate, get("get-project", "", "Shows a project's quota, usage and allowances"),
			func(ctx context.Context, in *InProject) (api.Project, error) {
				return gate.ShowProject(ctx, in.Project)
			}),
		gateRoute(gate, newEndpoint("change-project", http.MethodPatch, "", http.StatusOK, "Sets a project's quota or allowances").needs(api.RoleAdmin),
			func(ctx context.Context, in *withBody[api.ProjectChange]) (api.Project, error) {
				return gate.ChangeProject(ctx, in.Project, in.Body)
			}),
		rawRoute(newEndpoint("delete-project", http.MethodDelete, "", http.StatusNoContent, "Removes an empty project with its tokens and history").needs(api.RoleAdmin), nil,
			func(ctx context.Context, in *InProject) (*struct{}, error) {
				if gate == nil {
					return nil, noTenancy()
				}
				return nil, gate.DeleteProject(ctx, in.Project)
			}),
	}
}

// describeAccess adds to the document what the guard asks of each route.
func describeAccess(document *huma.OpenAPI, all []route) {
	const scheme = "bearer"
	document.Components.SecuritySchemes = map[string]*huma.SecurityScheme{scheme: {
		Type: "http", Scheme: scheme,
		Description: "A token from drover token create, or an ID token of the server's OIDC issuer. Each operation lists the least role that it needs.",
	}}
	for _, route := range all {
		operation := route.described(document)
		scope := "project"
		if route.anyScope {
			scope = "any-project"
		} else if route.wide {
			scope = "all-projects"
		}
		operation.Security = []map[string][]string{{scheme: {string(route.role)}}}
		if operation.Extensions == nil {
			operation.Extensions = map[string]any{}
		}
		operation.Extensions["x-role"], operation.Extensions["x-role-in"] = route.role, scope
	}
}

// mount works out a route's schemas.
func (r route) mount() mounted {
	own := http.NewServeMux()
	described := newAPI(own)
	r.register(described)
	body := r.described(described.OpenAPI()).RequestBody
	return mounted{Handler: own, upload: body != nil && body.Content[bundleType] != nil}
}
