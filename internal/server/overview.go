package server

import (
	"context"

	"github.com/drover/drover/api"
)

func overviewRoutes(s api.Service) []route {
	type overviewInput struct {
		InProject
		Paged
		Search    string `query:"search" maxLength:"255" doc:"Words, each of which is part of the name, manifest, kind, package, version, or a label as NAME=VALUE."`
		Name      string `query:"name" doc:"Keeps only the cluster of this name."`
		Kind      string `query:"kind" doc:"Keeps only those of this kind or package."`
		Version   string `query:"version" doc:"Keeps only those of this version."`
		Condition string `query:"condition" enum:"healthy,degraded,unavailable,unknown,stopped"`
		Only      string `query:"only" enum:"attention,busy" doc:"Keeps only those that need a person, or that have an operation under way."`
	}
	return []route{
		jsonRoute(get("get-overview", "/overview", "Counts all clusters, names those that need a person, and searches them as last observed"),
			func(ctx context.Context, in *overviewInput) (api.Overview, error) {
				surveyor, ok := s.(api.Surveyor)
				if !ok {
					return api.Overview{}, api.Errorf(api.CodeNotFound, "this service gives no overview")
				}
				return surveyor.Overview(ctx, api.OverviewQuery{
					Page: in.page(), Search: in.Search, Name: in.Name, Kind: in.Kind, Version: in.Version, Condition: in.Condition, Only: in.Only,
				})
			}),
	}
}
