package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

func hostRoutes(s api.Service) []route {
	type keyInput struct {
		InProject
		Address string `path:"address" doc:"The host's address, with its port unless that is 22."`
	}
	return []route{
		hostRoute(s, get("list-hosts", "/hosts", "Lists the user's hosts and the pinned host keys"),
			func(ctx context.Context, hosts api.HostService, _ *InProject) (api.HostList, error) {
				list, err := hosts.Hosts(ctx)
				return api.HostList{Hosts: orEmpty(list.Hosts), Keys: orEmpty(list.Keys)}, err
			}),
		hostRoute(s, post("release-host", "/hosts/release", http.StatusOK, "Wipes what a cluster left behind on a host"),
			func(ctx context.Context, hosts api.HostService, in *withBody[api.Release]) (api.Released, error) {
				return hosts.ReleaseHost(ctx, in.Body)
			}),
		hostRoute(s, newEndpoint("forget-host-key", http.MethodDelete, "/host-keys/{address}", http.StatusOK, "Drops a pinned host key"),
			func(ctx context.Context, hosts api.HostService, in *keyInput) (api.HostKey, error) {
				return hosts.ForgetHostKey(ctx, in.Address)
			}),
	}
}

func hostRoute[In, Out any](s api.Service, e endpoint, handle func(context.Context, api.HostService, *In) (Out, error)) route {
	return jsonRoute(e, func(ctx context.Context, in *In) (out Out, err error) {
		hosts, ok := s.(api.HostService)
		if !ok {
			return out, api.Errorf(api.CodeNotFound, "this service keeps no hosts")
		}
		return handle(ctx, hosts, in)
	})
}
