package server

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
)

const bundleType = "application/octet-stream"

func bundlerOf(s api.Service) (api.Bundler, error) {
	if bundler, ok := s.(api.Bundler); ok {
		return bundler, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "this server has no bundles")
}

func bundleContent() map[string]*huma.MediaType {
	return map[string]*huma.MediaType{bundleType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

func bundleRoutes(s api.Service) []route {
	gather := jsonRoute(post("gather-artifacts", "/artifacts/gather", http.StatusOK, "Puts all that a bundle would hold into the cache"),
		func(ctx context.Context, in *withBody[api.BundleRequest]) (api.ArtifactList, error) {
			bundler, err := bundlerOf(s)
			if err != nil {
				return api.ArtifactList{}, err
			}
			list, err := bundler.GatherArtifacts(ctx, in.Body)
			return api.ArtifactList{Artifacts: orEmpty(list)}, err
		})
	return []route{gather, writeBundleRoute(s), importBundleRoute(s)}
}

func writeBundleRoute(s api.Service) route {
	describe := func(operation *huma.Operation) {
		operation.Responses = map[string]*huma.Response{"200": {Description: "The bundle", Content: bundleContent()}}
	}
	return rawRoute(post("bundle-artifacts", "/artifacts/bundle", http.StatusOK, "Streams all that manifests need as one file"), describe,
		func(ctx context.Context, in *withBody[api.BundleRequest]) (*huma.StreamResponse, error) {
			bundler, err := bundlerOf(s)
			if err != nil {
				return nil, err
			}
			bundle, err := bundler.BundleArtifacts(ctx, in.Body)
			if err != nil {
				return nil, err
			}
			return &huma.StreamResponse{Body: func(hctx huma.Context) {
				_, w := humago.Unwrap(hctx)
				w.Header().Set("Content-Type", bundleType)
				stream(ctx, w, bundle)
			}}, nil
		})
}

type bundleInput struct {
	InProject
	data io.Reader
}

// Resolve takes the body unread, since huma would hold all of it in memory.
func (in *bundleInput) Resolve(ctx huma.Context) []error {
	in.data = ctx.BodyReader()
	return nil
}

func importBundleRoute(s api.Service) route {
	describe := func(operation *huma.Operation) {
		operation.RequestBody = &huma.RequestBody{Required: true, Content: bundleContent()}
	}
	return rawRoute(post("import-artifacts", "/artifacts/import", http.StatusOK, "Verifies an uploaded bundle and puts its software into the cache"), describe,
		func(ctx context.Context, in *bundleInput) (*answer[api.ArtifactList], error) {
			bundler, err := bundlerOf(s)
			if err != nil {
				return nil, err
			}
			list, err := bundler.ImportArtifacts(ctx, in.data)
			return &answer[api.ArtifactList]{api.ArtifactList{Artifacts: orEmpty(list)}}, err
		})
}
