package kube

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
)

// An Object is any API object, or part of one, as JSON would decode it.
type Object = map[string]any

// A Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefOf returns what an object says of itself.
func RefOf(object Object) Ref {
	text := func(of Object, key string) string {
		value, _ := of[key].(string)
		return value
	}
	meta, _ := object["metadata"].(Object)
	return Ref{text(object, "apiVersion"), text(object, "kind"), text(meta, "namespace"), text(meta, "name")}
}

// Group is empty for the core kinds.
func (r Ref) Group() string {
	if group, _, found := strings.Cut(r.APIVersion, "/"); found {
		return group
	}
	return ""
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

type resource struct {
	Name, Kind string
	Namespaced bool
}

// UnknownKind is the Reason of the not-found error for a kind that the servers do not serve.
const UnknownKind = "UnknownKind"

// Locate returns the path of an object. One of a namespaced kind that names no namespace is in default.
func (c *Client) Locate(ctx context.Context, ref Ref) (string, error) {
	base := "/api/" + url.PathEscape(ref.APIVersion)
	if group, version, found := strings.Cut(ref.APIVersion, "/"); found {
		base = "/apis/" + url.PathEscape(group) + "/" + url.PathEscape(version)
	}
	c.mu.Lock()
	found, known := find(c.discovered[ref.APIVersion], ref.Kind)
	c.mu.Unlock()
	if !known {
		resources, err := c.discover(ctx, base, ref.APIVersion)
		if err != nil && !IsNotFound(err) {
			return "", err
		}
		if found, known = find(resources, ref.Kind); !known {
			return "", &StatusError{Code: http.StatusNotFound, Reason: UnknownKind, Message: "the cluster has no kind " + ref.Kind + " in " + ref.APIVersion}
		}
	}
	if found.Namespaced {
		base += "/namespaces/" + url.PathEscape(cmp.Or(ref.Namespace, "default"))
	}
	return base + "/" + found.Name + "/" + url.PathEscape(ref.Name), nil
}

func (c *Client) discover(ctx context.Context, base, apiVersion string) ([]resource, error) {
	var list struct{ Resources []resource }
	if err := c.Get(ctx, base, &list); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.discovered == nil {
		c.discovered = map[string][]resource{}
	}
	c.discovered[apiVersion] = list.Resources
	return list.Resources, nil
}

func find(resources []resource, kind string) (resource, bool) {
	for _, r := range resources {
		if r.Kind == kind && !strings.Contains(r.Name, "/") {
			return r, true
		}
	}
	return resource{}, false
}

// Apply makes the object's fields the manager's, by server-side apply, taking them from anyone
// else. Fields that the manager set before and now leaves out are removed.
func (c *Client) Apply(ctx context.Context, manager string, object Object) (Meta, error) {
	path, err := c.Locate(ctx, RefOf(object))
	if err != nil {
		return Meta{}, err
	}
	query := url.Values{"fieldManager": {manager}, "force": {"true"}, "fieldValidation": {"Strict"}}
	var applied header
	err = c.call(ctx, request{
		method: http.MethodPatch, path: path + "?" + query.Encode(), contentType: "application/apply-patch+yaml",
	}, object, &applied)
	return applied.Meta, err
}
