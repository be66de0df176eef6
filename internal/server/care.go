package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

func careRoutes(s api.Service) []route {
	type holdInput struct {
		OnCluster
		Body *api.HoldRequest
	}
	type upkeepInput struct {
		OnCluster
		Body api.UpkeepRequest
	}
	care, cares := s.(api.Care)
	lacking := api.Errorf(api.CodeNotFound, "this service keeps no holds and does no maintenance")
	return []route{
		jsonRoute(newEndpoint("hold", http.MethodPut, "/clusters/{cluster}/hold", http.StatusOK, "Stops repair and rollouts on a cluster"),
			func(ctx context.Context, in *holdInput) (api.Hold, error) {
				switch {
				case !cares:
					return api.Hold{}, lacking
				case in.Body == nil:
					return care.Hold(ctx, in.Cluster, api.HoldRequest{})
				}
				return care.Hold(ctx, in.Cluster, *in.Body)
			}),
		rawRoute(newEndpoint("unhold", http.MethodDelete, "/clusters/{cluster}/hold", http.StatusNoContent, "Lifts a hold"), nil,
			func(ctx context.Context, in *OnCluster) (*struct{}, error) {
				if !cares {
					return nil, lacking
				}
				return nil, care.Unhold(ctx, in.Cluster)
			}),
		jsonRoute(post("set-maintenance", "/clusters/{cluster}/maintenance", http.StatusOK, "Announces, starts or calls off maintenance").needs(api.RoleAdmin),
			func(ctx context.Context, in *upkeepInput) (api.Upkeep, error) {
				if !cares {
					return api.Upkeep{}, lacking
				}
				return care.SetUpkeep(ctx, in.Cluster, in.Body)
			}),
	}
}
