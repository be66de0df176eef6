package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/api"
)

const (
	jsonType = "application/json"
	// metaType asks for an object without its content.
	metaType = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	pageSize = "500"
	// answerLimit is far above a page of the largest objects that are listed.
	answerLimit = 256 << 20
)

// A Client makes requests that are safe to repeat, since one that a server does not answer goes
// to the next. A refusal is a *StatusError, and no answer at all is api.CodeUnavailable.
type Client struct {
	pool     *Pool
	config   *tls.Config
	identity string
	servers  []Server

	mu sync.Mutex
	// discovered holds the resources by apiVersion.
	discovered map[string][]resource
}

type request struct {
	method, path        string
	accept, contentType string
	body                []byte
}

// Text returns the answer at a path such as /readyz.
func (c *Client) Text(ctx context.Context, path string) (string, error) {
	answer, err := c.send(ctx, request{method: http.MethodGet, path: path, accept: "*/*"})
	return string(answer), err
}

// Get decodes the object at a path.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.call(ctx, request{method: http.MethodGet, path: path}, nil, out)
}

// Meta returns the metadata of the object at a path, without fetching the rest.
func (c *Client) Meta(ctx context.Context, path string) (Meta, error) {
	var object header
	err := c.call(ctx, request{method: http.MethodGet, path: path, accept: metaType}, nil, &object)
	return object.Meta, err
}

// Create posts an object to a collection. Out may be nil. It can be a conflict with itself if the
// first server to be asked made the object and did not answer.
func (c *Client) Create(ctx context.Context, path string, in, out any) error {
	return c.call(ctx, request{method: http.MethodPost, path: path, contentType: jsonType}, in, out)
}

// Merge sends a JSON merge patch. One that sets metadata.resourceVersion is a conflict if the
// object has changed since.
func (c *Client) Merge(ctx context.Context, path string, patch any) error {
	return c.call(ctx, request{method: http.MethodPatch, path: path, contentType: "application/merge-patch+json"}, patch, nil)
}

// Delete deletes an object, and what it owns after it. With a uid, another object of the same
// name is a conflict. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, path, uid string) error {
	return c.delete(ctx, path, deleteOptions(uid))
}

// DeleteNow is Delete without the time that a pod gets to end.
func (c *Client) DeleteNow(ctx context.Context, path, uid string) error {
	options := deleteOptions(uid)
	options["gracePeriodSeconds"] = 0
	return c.delete(ctx, path, options)
}

func (c *Client) delete(ctx context.Context, path string, options Object) error {
	err := c.call(ctx, request{method: http.MethodDelete, path: path, contentType: jsonType}, options, nil)
	if IsNotFound(err) {
		return nil
	}
	return err
}

func deleteOptions(uid string) Object {
	options := Object{"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
	if uid != "" {
		options["preconditions"] = Object{"uid": uid}
	}
	return options
}

// Evict asks a pod to leave if its disruption budget allows. A pod that is gone is not found, and
// a later pod of the same name is a conflict.
func (c *Client) Evict(ctx context.Context, pod Pod) error {
	return c.Create(ctx, pod.Path()+"/eviction", Object{
		"apiVersion": "policy/v1", "kind": "Eviction",
		"metadata":      Object{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": Object{"preconditions": Object{"uid": pod.UID}},
	}, nil)
}

// List returns all of a collection, page by page. The path may have a query.
func List[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var all []T
	for next := ""; ; {
		items, token, err := Page[T](ctx, c, path, next)
		if err != nil {
			return nil, err
		}
		if all, next = append(all, items...), token; next == "" {
			return all, nil
		}
	}
}

// Page returns the page of a collection at a token, or the first, and the token of the next if any.
func Page[T any](ctx context.Context, c *Client, path, token string) (items []T, next string, err error) {
	query := url.Values{"limit": {pageSize}}
	if token != "" {
		query.Set("continue", token)
	}
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	var page struct {
		Metadata struct{ Continue string }
		Items    []T
	}
	err = c.Get(ctx, path+separator+query.Encode(), &page)
	return page.Items, page.Metadata.Continue, err
}

func (c *Client) call(ctx context.Context, r request, in, out any) (err error) {
	if r.accept == "" {
		r.accept = jsonType
	}
	if in != nil {
		if r.body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	answer, err := c.send(ctx, r)
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return api.Errorf(api.CodeFailed, "the API server's answer for %s cannot be read: %v", r.path, err)
	}
	return nil
}

// send returns the first verdict of any server.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	servers := c.servers
	if last := c.pool.answered.Load(); last != nil {
		if at := slices.Index(servers, *last); at > 0 {
			servers = slices.Concat(servers[at:], servers[:at])
		}
	}
	failure := error(api.Errorf(api.CodeUnavailable, "there is no API server to ask"))
	for _, server := range servers {
		answer, err := c.ask(ctx, server, r)
		status, refused := errors.AsType[*StatusError](err)
		switch {
		case err == nil || refused && !status.passing():
			if len(servers) > 1 {
				c.pool.answered.Store(&server)
			}
			return answer, err
		case refused:
			failure = err
		default:
			failure = api.Errorf(api.CodeUnavailable, "the API server at %s does not answer: %v", server.Address, err)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, failure
}

func (c *Client) ask(ctx context.Context, server Server, r request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, "https://"+server.Address+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	out.Header.Set("Accept", r.accept)
	out.Header.Set("User-Agent", "drover")
	// The key sends nothing. It lets the transport repeat a request on a connection that had gone stale.
	out.Header["Idempotency-Key"] = nil
	if r.contentType != "" {
		out.Header.Set("Content-Type", r.contentType)
	}
	transport := c.pool.transport(linkKey{server, c.identity}, c.config)
	response, err := transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, answerLimit))
	response.Body.Close()
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading its answer: %w", err)
	case response.StatusCode == http.StatusUnauthorized:
		transport.CloseIdleConnections() // Their certificate may have expired.
	case response.StatusCode/100 == 2:
		return answer, nil
	}
	return nil, statusOf(response.StatusCode, answer)
}
