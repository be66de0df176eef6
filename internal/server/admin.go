package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
)

func adminOf(s api.Service) (api.AdminService, error) {
	if admin, ok := s.(api.AdminService); ok {
		return admin, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "this service has no database of its own")
}

func adminRoutes(s api.Service) []route {
	type takeoverInput struct{ Body api.TakeoverRequest }
	describe := func(operation *huma.Operation) {
		operation.Responses = map[string]*huma.Response{"200": {Description: "The backup", Content: bundleContent()}}
	}
	return []route{
		rawRoute(post("back-up-database", "/admin/backup", http.StatusOK, "Streams a backup of Drover's own database, without its key").serverWide(), describe,
			func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
				admin, err := adminOf(s)
				if err != nil {
					return nil, err
				}
				backup, err := admin.BackUpDatabase(ctx)
				if err != nil {
					return nil, err
				}
				return &huma.StreamResponse{Body: func(hctx huma.Context) {
					_, w := humago.Unwrap(hctx)
					w.Header().Set("Content-Type", bundleType)
					stream(ctx, w, backup)
				}}, nil
			}),
		jsonRoute(post("take-over", "/admin/takeover", http.StatusOK, "Brings a restored database up to date with its machines, and lets it act").serverWide(),
			func(ctx context.Context, in *takeoverInput) (api.Takeover, error) {
				admin, err := adminOf(s)
				if err != nil {
					return api.Takeover{}, err
				}
				return admin.TakeOver(ctx, in.Body)
			}),
	}
}
