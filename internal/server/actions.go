package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

func actionRoutes(s api.Service) []route {
	type callInput struct {
		OnCluster
		Body api.ActionCall
	}
	actor, acts := s.(api.Actor)
	lacking := api.Errorf(api.CodeNotFound, "this service runs no actions")
	return []route{
		jsonRoute(get("list-actions", "/clusters/{cluster}/actions", "Lists the custom actions of a cluster's package"),
			func(ctx context.Context, in *OnCluster) (api.ActionList, error) {
				if !acts {
					return api.ActionList{}, lacking
				}
				return actor.Actions(ctx, in.Cluster)
			}),
		jsonRoute(post("run-action", "/clusters/{cluster}/actions", http.StatusOK, "Runs a custom action, and answers with its output"),
			func(ctx context.Context, in *callInput) (api.ActionResult, error) {
				if !acts {
					return api.ActionResult{}, lacking
				}
				note(ctx, in.Body.Action)
				return actor.RunAction(ctx, in.Cluster, in.Body)
			}),
	}
}
