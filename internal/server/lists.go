package server

import (
	"context"
	"strings"

	"github.com/drover/drover/api"
)

// Paged selects part of a list.
type Paged struct {
	Limit int    `query:"limit" minimum:"1" maximum:"1000" doc:"The most to return. Default 100."`
	After string `query:"after" maxLength:"255" doc:"The next of the page before."`
}

func (p Paged) page() api.Page { return api.Page{After: p.After, Limit: p.Limit} }

type clustersInput struct {
	InProject
	Paged
	Labels   []string `query:"label,explode" maxItems:"32" doc:"Keeps only those with this label, as NAME=VALUE. Repeat it to ask for several."`
	Manifest string   `query:"manifest" doc:"Keeps only this manifest's."`
	Kind     string   `query:"kind" doc:"Keeps only those of this kind."`
	State    string   `query:"state" enum:"creating,ready,updating,stopped,deleting,deleted,failed"`
	Health   string   `query:"health" enum:"healthy,degraded,unavailable,unknown"`
}

func (in *clustersInput) list(ctx context.Context, s api.Service) (api.ClusterList, error) {
	if in.Paged == (Paged{}) && len(in.Labels) == 0 && in.Manifest+in.Kind+in.State+in.Health == "" {
		list, err := s.Clusters(ctx)
		return api.ClusterList{Clusters: orEmpty(list)}, err
	}
	query := api.ClusterQuery{
		Page: in.page(), Labels: map[string]string{}, Manifest: in.Manifest, Kind: in.Kind, State: api.Lifecycle(in.State), Health: api.Health(in.Health),
	}
	for _, label := range in.Labels {
		name, value, whole := strings.Cut(label, "=")
		if other, twice := query.Labels[name]; !whole || twice && other != value {
			return api.ClusterList{}, &api.Error{Code: api.CodeInvalid, Message: "validation failed",
				Problems: []api.Problem{{Path: "query.label", Message: "expected NAME=VALUE, with one value for each name"}}}
		}
		query.Labels[name] = value
	}
	resources, err := resourcesOf(s)
	if err != nil {
		return api.ClusterList{}, err
	}
	return resources.ClusterPage(ctx, query)
}

type operationsInput struct {
	InProject
	Paged
	Cluster string `query:"cluster" doc:"Keeps only this cluster's."`
}

func (in *operationsInput) list(ctx context.Context, s api.Service) (api.OperationList, error) {
	if in.Paged == (Paged{}) {
		list, err := s.Operations(ctx, in.Cluster)
		return api.OperationList{Operations: orEmpty(list)}, err
	}
	resources, err := resourcesOf(s)
	if err != nil {
		return api.OperationList{}, err
	}
	return resources.OperationPage(ctx, api.OperationQuery{Page: in.page(), Cluster: in.Cluster})
}
