package api

import (
	"context"
	"io"
	"net/http"
)

// Bundler carries software across an air gap. The engine and Client implement it.
type Bundler interface {
	// GatherArtifacts puts all that a bundle would hold into the cache. It reaches no machine.
	GatherArtifacts(ctx context.Context, request BundleRequest) ([]Artifact, error)
	// BundleArtifacts gathers, and streams the bundle. The caller closes it.
	BundleArtifacts(ctx context.Context, request BundleRequest) (io.ReadCloser, error)
	// ImportArtifacts verifies a bundle and puts its software into the cache.
	ImportArtifacts(ctx context.Context, bundle io.Reader) ([]Artifact, error)
}

var _ Bundler = (*Client)(nil)

// A BundleRequest says what software is wanted.
type BundleRequest struct {
	Manifests []Manifest `json:"manifests"`
	// Platforms are each OS/ARCH. By default they are those of a cluster's machines, or else
	// Linux on the server's architecture.
	Platforms []string `json:"platforms,omitempty"`
	// From gives, by cluster, the version that it runs now, where that is in another home.
	From map[string]string `json:"from,omitempty"`
}

// GatherArtifacts puts all that a bundle would hold into the cache.
func (c *Client) GatherArtifacts(ctx context.Context, request BundleRequest) ([]Artifact, error) {
	list, err := receive[ArtifactList](ctx, c, withJSON(newCall(http.MethodPost, "artifacts", "gather"), request))
	return list.Artifacts, err
}

// BundleArtifacts streams a bundle. The caller closes it.
func (c *Client) BundleArtifacts(ctx context.Context, request BundleRequest) (io.ReadCloser, error) {
	response, err := c.send(ctx, withJSON(newCall(http.MethodPost, "artifacts", "bundle"), request)) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return nil, err
	}
	return stream{ctx, response}, nil
}

// ImportArtifacts uploads a bundle.
func (c *Client) ImportArtifacts(ctx context.Context, bundle io.Reader) ([]Artifact, error) {
	call := newCall(http.MethodPost, "artifacts", "import")
	call.body, call.contentType = io.NopCloser(bundle), "application/octet-stream"
	list, err := receive[ArtifactList](ctx, c, call)
	return list.Artifacts, err
}
