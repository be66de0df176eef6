package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

func orphanRoutes(s api.Service) []route {
	orphans, offered := s.(api.OrphanService)
	absent := api.Errorf(api.CodeNotFound, "this service knows no clouds")
	return []route{
		jsonRoute(post("search-orphans", "/orphans/search", http.StatusOK, "Lists what is tagged in clouds as this installation's and belongs to no cluster"),
			func(ctx context.Context, in *withBody[api.OrphanSearch]) (api.OrphanList, error) {
				if !offered {
					return api.OrphanList{}, absent
				}
				return orphans.Orphans(ctx, in.Body)
			}),
		jsonRoute(post("remove-orphans", "/orphans/remove", http.StatusOK, "Removes those of the given items that are still orphans"),
			func(ctx context.Context, in *withBody[api.OrphanRemoval]) (api.OrphanList, error) {
				if !offered {
					return api.OrphanList{}, absent
				}
				return orphans.RemoveOrphans(ctx, in.Body)
			}),
	}
}
