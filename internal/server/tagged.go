package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
)

// Cached spares a reader what it has already.
type Cached struct {
	IfNoneMatch string `header:"If-None-Match" doc:"Answers 304 if it still has one of these ETags."`
}

func (c Cached) has(etag string) bool {
	return etag != "" && slices.ContainsFunc(strings.Split(c.IfNoneMatch, ","), func(entry string) bool {
		entry = strings.TrimPrefix(strings.TrimSpace(entry), "W/")
		return entry == etag || entry == "*"
	})
}

type tagged[T any] struct {
	Status int
	ETag   string `header:"ETag"`
	Body   T
}

// taggedRoute serves a read whose answer has an ETag.
func taggedRoute[In interface{ has(string) bool }, Out any](e endpoint, handle func(context.Context, *In) (Out, string, error)) route {
	reads := rawRoute(e, nil, func(ctx context.Context, in *In) (*tagged[Out], error) {
		body, etag, err := handle(ctx, in)
		if (*in).has(etag) {
			return &tagged[Out]{Status: http.StatusNotModified, ETag: etag}, err
		}
		return &tagged[Out]{http.StatusOK, etag, body}, err
	})
	return alsoAnswers(reads, "304", func(huma.Response) *huma.Response { return &huma.Response{Description: "It has not changed"} })
}

// withState extends the ETag of a spec to an answer that also shows its state. If-Match reads only
// the spec's part, so that no change of health refuses a change of the spec.
func withState[State any](etag string, state State) string {
	if etag == "" {
		return ""
	}
	text, _ := json.Marshal(state) // It is plain data.
	sum := sha256.Sum256(text)
	return strings.TrimSuffix(etag, `"`) + "." + hex.EncodeToString(sum[:6]) + `"`
}

func statusRoute(s api.Service) route {
	type input struct {
		OnCluster
		Cached
	}
	return taggedRoute(get("get-cluster", "/clusters/{cluster}", "Shows a cluster's live state"),
		func(ctx context.Context, in *input) (status api.Status, etag string, err error) {
			// The ETag comes first, so that it is never newer than the answer.
			if resources, ok := s.(api.Resources); ok {
				if _, etag, err = resources.Cluster(ctx, in.Cluster); err != nil {
					return status, "", err
				}
			}
			status, err = s.Status(ctx, in.Cluster)
			return status, withState(etag, status), err
		})
}

func resourceReadRoutes(s api.Service) []route {
	type clusterInput struct {
		OnCluster
		Cached
	}
	type manifestInput struct {
		OnManifest
		Cached
	}
	type listInput struct {
		InProject
		Paged
	}
	resources, missing := resourcesOf(s)
	return []route{
		taggedRoute(get("get-cluster-spec", "/clusters/{cluster}/spec", "Shows what a cluster is asked to be, as a PUT takes it"),
			func(ctx context.Context, in *clusterInput) (api.Cluster, string, error) {
				if missing != nil {
					return api.Cluster{}, "", missing
				}
				return resources.Cluster(ctx, in.Cluster)
			}),
		jsonRoute(get("list-manifests", "/manifests", "Gives a page of manifests, by name"),
			func(ctx context.Context, in *listInput) (api.ManifestList, error) {
				if missing != nil {
					return api.ManifestList{}, missing
				}
				return resources.ManifestPage(ctx, in.page())
			}),
		taggedRoute(get("get-manifest", "/manifests/{manifest}", "Shows a manifest's state and last error"),
			func(ctx context.Context, in *manifestInput) (status api.ManifestStatus, etag string, err error) {
				if missing != nil {
					return status, "", missing
				}
				if _, etag, err = resources.Manifest(ctx, in.Manifest); err == nil {
					status, err = resources.ManifestStatus(ctx, in.Manifest)
				}
				return status, withState(etag, status), err
			}),
		taggedRoute(get("get-manifest-spec", "/manifests/{manifest}/spec", "Shows a manifest of the live specs, as a PUT takes it"),
			func(ctx context.Context, in *manifestInput) (api.Manifest, string, error) {
				if missing != nil {
					return api.Manifest{}, "", missing
				}
				return resources.Manifest(ctx, in.Manifest)
			}),
	}
}
