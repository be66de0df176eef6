package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// DefaultProject is the first project.
const DefaultProject = "default"

// A Client calls the HTTP API. Its errors are *Error, except that a call whose context has ended
// returns the context's.
type Client struct {
	server, project, token string
	http                   *http.Client
	// retrier is nil if each call is sent once.
	retrier *retrier
}

var _ Service = (*Client)(nil)

// NewClient returns a client of the server at baseURL. A nil httpClient means http.DefaultClient.
func NewClient(baseURL string, httpClient *http.Client) *Client {
	if httpClient == nil {
		httpClient = http.DefaultClient
	}
	return &Client{server: strings.TrimSuffix(baseURL, "/"), project: DefaultProject, http: httpClient}
}

// WithToken returns a client that sends a bearer token. It follows no redirect, and refuses to
// call over plain HTTP except on loopback.
func (c *Client) WithToken(token string) *Client {
	with, direct := *c, *c.http
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	with.token, with.http = token, &direct
	return &with
}

// WithProject returns a client of another project. An empty name means DefaultProject.
func (c *Client) WithProject(project string) *Client {
	with := *c
	with.project = cmp.Or(project, DefaultProject)
	return &with
}

// Project returns the client's.
func (c *Client) Project() string { return c.project }

// A call is one request.
type call struct {
	method string
	// path holds the unescaped segments below the project, or below /v1 if wide is set.
	path   []string
	wide   bool
	query  url.Values
	header http.Header
	// data is a body that can be sent again, and body one that cannot.
	data        []byte
	body        io.Reader
	contentType string
	// repeatable is set if sending it twice does no more than sending it once.
	repeatable bool
	err        error
}

func newCall(method string, path ...string) call { return call{method: method, path: path} }

// wideCall is one that concerns no one project.
func wideCall(method string, path ...string) call {
	return call{method: method, path: path, wide: true}
}

func (c call) harmless() call {
	c.repeatable = true
	return c
}

func (c call) withQuery(query url.Values) call {
	c.query = query
	return c
}

// withHeader leaves out an empty value.
func (c call) withHeader(name, value string) call {
	if value != "" {
		header := http.Header{}
		maps.Copy(header, c.header)
		header.Set(name, value)
		c.header = header
	}
	return c
}

func withJSON[T any](c call, body T) call {
	c.data, c.err = json.Marshal(body)
	c.contentType = "application/json"
	return c
}

func (c *Client) address(call call) (string, error) {
	path := append([]string{"v1"}, call.path...)
	if !call.wide {
		path = slices.Insert(path, 1, "projects", c.project)
	}
	address := c.server
	for i, segment := range path {
		if segment == "" {
			return "", Errorf(CodeInvalid, "the name of one of the %s is needed, and none was given", path[i-1])
		}
		// A bare dot would be read as a step in the path.
		address += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	if query := call.query.Encode(); query != "" {
		address += "?" + query
	}
	return address, nil
}

func (c *Client) request(ctx context.Context, call call) (*http.Request, error) {
	if call.err != nil {
		return nil, Errorf(CodeInvalid, "the request cannot be written as JSON: %v", call.err)
	}
	address, err := c.address(call)
	if err != nil {
		return nil, err
	}
	body := call.body
	if call.data != nil {
		body = bytes.NewReader(call.data)
	}
	request, err := http.NewRequestWithContext(ctx, call.method, address, body)
	if err != nil {
		return nil, Errorf(CodeInvalid, "the server's address is not a URL: %v", withoutURL(err))
	}
	maps.Copy(request.Header, call.header)
	if call.contentType != "" {
		request.Header.Set("Content-Type", call.contentType)
	}
	if c.token == "" {
		return request, nil
	}
	if request.URL.Scheme != "https" && !onLoopback(request.URL.Hostname()) {
		return nil, Errorf(CodeInvalid, "the token was not sent, since anyone on the way to %s could read it", request.URL.Host).
			WithRemedy("Give the server's address with https://.")
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	return request, nil
}

func onLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// sendOnce returns a successful response, whose body the caller closes.
func (c *Client) sendOnce(ctx context.Context, call call) (*http.Response, error) {
	request, err := c.request(ctx, call)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, Errorf(CodeFailed, "the server's certificate is not trusted: %v", untrusted.Err).
			WithRemedy("Check the server's address, or trust its CA. For the command, name the CA's file in DROVER_SERVER_CA.")
	}
	if err != nil {
		return nil, lostConnection(ctx, err)
	}
	if c.retrier != nil {
		c.retrier.reached.Store(true)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response, nil
}

// send is sendOnce with the client's retries.
func (c *Client) send(ctx context.Context, call call) (response *http.Response, err error) {
	err = c.persist(ctx, call, func() (err error) {
		response, err = c.sendOnce(ctx, call) //nolint:bodyclose // The caller closes it.
		return err
	})
	return response, err
}

func receive[T any](ctx context.Context, c *Client, call call) (T, error) {
	answer, _, err := receiveTagged[T](ctx, c, call)
	return answer, err
}

// receiveTagged also returns the answer's ETag.
func receiveTagged[T any](ctx context.Context, c *Client, call call) (answer T, tag string, err error) {
	var data []byte
	err = c.persist(ctx, call, func() error {
		response, err := c.sendOnce(ctx, call)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if data, err = io.ReadAll(response.Body); err != nil {
			return lostConnection(ctx, err)
		}
		tag = response.Header.Get("ETag")
		return nil
	})
	if err != nil {
		return answer, "", err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, "", Errorf(CodeFailed, "the server's answer is not Drover's: %v", err).
			WithRemedy("Check the server's address.")
	}
	return answer, tag, nil
}

func readProblem(response *http.Response) *Error {
	const limit = 64 << 20
	var document ProblemDocument
	if json.NewDecoder(io.LimitReader(response.Body, limit)).Decode(&document) == nil && document.Code != "" {
		return document.AsError()
	}
	// Something in between has answered.
	code := CodeFailed
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		code = CodeUnavailable
	}
	return Errorf(code, "the server answered %s", response.Status)
}

func broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return Errorf(CodeUnavailable, "the connection to the server failed: %v", withoutURL(err))
}

// withoutURL drops the address from an error, as it may hold a password.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// A stream is a response's body that ends with the error in its trailer, if it has one.
type stream struct {
	ctx      context.Context
	response *http.Response
}

func (s stream) Read(p []byte) (int, error) {
	n, err := s.response.Body.Read(p)
	if err == nil {
		return n, nil
	}
	if !errors.Is(err, io.EOF) {
		return n, broken(s.ctx, err)
	}
	var failure Error
	if json.Unmarshal([]byte(s.response.Trailer.Get(ErrorTrailer)), &failure) == nil {
		return n, &failure
	}
	return n, io.EOF
}

func (s stream) Close() error { return s.response.Body.Close() }
