package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

func alertRoutes(receiver api.AlertReceiver) []route {
	type clusterInput struct {
		OnCluster
		Body api.AlertGroup
	}
	send := func(ctx context.Context, cluster string, group api.AlertGroup) (api.AlertReceipts, error) {
		if receiver == nil {
			return api.AlertReceipts{}, api.Errorf(api.CodeNotFound, "only a server autoscales").WithRemedy("Start one with drover server.")
		}
		return receiver.SendAlerts(ctx, cluster, group)
	}
	return []route{
		jsonRoute(post("send-alerts", "/alerts", http.StatusOK, "Takes Alertmanager's webhook, for the clusters that its alerts name").needs(api.RoleAlerter),
			func(ctx context.Context, in *withBody[api.AlertGroup]) (api.AlertReceipts, error) {
				return send(ctx, "", in.Body)
			}),
		jsonRoute(post("send-cluster-alerts", "/clusters/{cluster}/alerts", http.StatusOK, "Takes Alertmanager's webhook, for one cluster").needs(api.RoleAlerter),
			func(ctx context.Context, in *clusterInput) (api.AlertReceipts, error) {
				return send(ctx, in.Cluster, in.Body)
			}),
	}
}
