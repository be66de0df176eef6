package server

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
)

// More parameters that routes share.
type (
	// OnManifest names a manifest.
	OnManifest struct {
		InProject
		Manifest string `path:"manifest" doc:"The manifest's name."`
	}
	// Keyed makes a change safe to send again.
	Keyed struct {
		Key string `header:"Idempotency-Key" maxLength:"255" doc:"Any text that is new for each change. For a day, the same request under it gets the first answer again."`
	}
	// Changing goes with each change of a cluster or a manifest.
	Changing struct {
		Keyed
		Allow       []string `query:"allow,explode" doc:"Accepted risks: data-loss, outage or irreversible, each alone or as RISK:CLUSTER."`
		DryRun      bool     `query:"dryRun" doc:"Answers 200 with the plan, and changes nothing."`
		IfMatch     string   `header:"If-Match" doc:"Changes it only if it has one of these ETags, or with * if it exists."`
		IfNoneMatch string   `header:"If-None-Match" doc:"Changes it only if it has none of these ETags, or with * if it does not exist."`
	}
	// Deletion goes with each deletion.
	Deletion struct {
		Changing
		Keep string `query:"keep" doc:"Only stops it, and leaves it recoverable for this long, such as 7d."`
	}
)

func (k Keyed) on(ctx context.Context) context.Context { return api.WithIdempotencyKey(ctx, k.Key) }

func (c Changing) options() api.ChangeOptions {
	options := api.ChangeOptions{DryRun: c.DryRun, IfMatch: c.IfMatch, IfNoneMatch: c.IfNoneMatch}
	for _, list := range c.Allow {
		options.Allow = append(options.Allow, strings.Split(list, ",")...)
	}
	return options
}

func (d Deletion) options() api.ChangeOptions {
	options := d.Changing.options()
	options.Keep = api.Duration(d.Keep)
	return options
}

func (p InProject) location(segments ...string) string {
	path := strings.Replace(projectPath, "{project}", url.PathEscape(p.Project), 1)
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// A changeInput is that of a route that answers with a receipt.
type changeInput[In any] interface {
	*In
	on(context.Context) context.Context
	location(...string) string
}

type receiptOutput struct {
	Status   int
	Location string `header:"Location" doc:"The operation, or the manifest if there are several."`
	ETag     string `header:"ETag"`
	Body     api.Receipt
}

func resourcesOf(s api.Service) (api.Resources, error) {
	if resources, ok := s.(api.Resources); ok {
		return resources, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "this service takes only plans and submissions")
}

func changeRoute[In any, P changeInput[In]](s api.Service, e endpoint, handle func(context.Context, api.Resources, *In) (api.Receipt, error)) route {
	changes := rawRoute(e, nil, func(ctx context.Context, in *In) (*receiptOutput, error) {
		resources, err := resourcesOf(s)
		if err != nil {
			return nil, err
		}
		receipt, err := handle(P(in).on(ctx), resources, in)
		out := &receiptOutput{Status: http.StatusAccepted, ETag: receipt.ETag, Body: receipt}
		manifest, whole := any(in).(interface{ manifest() string })
		switch operations := receipt.Operations; {
		case len(operations) == 0:
			out.Status = http.StatusOK
		case len(operations) > 1 && whole:
			out.Location = P(in).location("manifests", manifest.manifest())
		default:
			out.Location = P(in).location("operations", operations[0].ID)
		}
		return out, err
	})
	return alsoAnswers(changes, "200", func(accepted huma.Response) *huma.Response {
		accepted.Description, accepted.Headers = "There is nothing to do, or it was a dry run", maps.Clone(accepted.Headers)
		delete(accepted.Headers, "Location")
		return &accepted
	})
}

func (m OnManifest) manifest() string { return m.Manifest }

// sameName lets a body leave its name to the path.
func sameName(inBody *string, inPath string) error {
	if *inBody != "" && *inBody != inPath {
		return &api.Error{Code: api.CodeInvalid, Message: "the body and the path give different names",
			Problems: []api.Problem{{Path: "name", Message: "leave it out, or make it the path's"}}}
	}
	*inBody = inPath
	return nil
}

func change(id, method, path, summary string) endpoint {
	return newEndpoint(id, method, path, http.StatusAccepted, summary)
}

func clusterChangeRoutes(s api.Service) []route {
	type createInput struct {
		InProject
		Changing
		Body api.Cluster
	}
	type putInput struct {
		OnCluster
		Changing
		Body api.Cluster
	}
	type patchInput struct {
		OnCluster
		Changing
		Body json.RawMessage `doc:"A JSON merge patch of the spec."`
	}
	type deleteInput struct {
		OnCluster
		Deletion
	}
	return []route{
		changeRoute(s, change("create-cluster", http.MethodPost, "/clusters", "Creates a cluster that no manifest owns"),
			func(ctx context.Context, r api.Resources, in *createInput) (api.Receipt, error) {
				return r.CreateCluster(ctx, in.Body, in.options())
			}),
		changeRoute(s, change("put-cluster", http.MethodPut, "/clusters/{cluster}", "Creates a cluster, or replaces its whole spec"),
			func(ctx context.Context, r api.Resources, in *putInput) (api.Receipt, error) {
				if err := sameName(&in.Body.Name, in.Cluster); err != nil {
					return api.Receipt{}, err
				}
				return r.PutCluster(ctx, in.Body, in.options())
			}),
		changeRoute(s, change("patch-cluster", http.MethodPatch, "/clusters/{cluster}", "Merges a JSON merge patch into a cluster's spec, as an override"),
			func(ctx context.Context, r api.Resources, in *patchInput) (api.Receipt, error) {
				return r.PatchCluster(ctx, in.Cluster, in.Body, in.options())
			}),
		changeRoute(s, change("delete-cluster", http.MethodDelete, "/clusters/{cluster}", "Destroys a cluster with its data"),
			func(ctx context.Context, r api.Resources, in *deleteInput) (api.Receipt, error) {
				return r.DeleteCluster(ctx, in.Cluster, in.options())
			}),
	}
}

func manifestChangeRoutes(s api.Service) []route {
	type putInput struct {
		OnManifest
		Changing
		Overwrite bool `query:"overwrite" doc:"Makes the manifest win over fields that commands changed."`
		Body      api.Manifest
	}
	type deleteInput struct {
		OnManifest
		Deletion
	}
	return []route{
		changeRoute(s, change("put-manifest", http.MethodPut, "/manifests/{manifest}", "Applies a manifest"),
			func(ctx context.Context, r api.Resources, in *putInput) (api.Receipt, error) {
				if err := sameName(&in.Body.Name, in.Manifest); err != nil {
					return api.Receipt{}, err
				}
				options := in.options()
				options.Overwrite = in.Overwrite
				return r.PutManifest(ctx, in.Body, options)
			}),
		changeRoute(s, change("delete-manifest", http.MethodDelete, "/manifests/{manifest}", "Destroys all of a manifest's clusters with their data"),
			func(ctx context.Context, r api.Resources, in *deleteInput) (api.Receipt, error) {
				return r.DeleteManifest(ctx, in.Manifest, in.options())
			}),
	}
}
