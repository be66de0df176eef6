package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// DefaultProject is the first project.
const DefaultProject = "default"

// A Client calls the HTTP API. Its errors are *Error, except that a call whose context has ended
// returns the context's.
type Client struct {
	base string
	http *http.Client
}

var _ Service = (*Client)(nil)

// NewClient returns a client of the server at baseURL. A nil httpClient means http.DefaultClient.
func NewClient(baseURL string, httpClient *http.Client) *Client {
	if httpClient == nil {
		httpClient = http.DefaultClient
	}
	return &Client{base: strings.TrimSuffix(baseURL, "/") + "/v1/projects/" + DefaultProject, http: httpClient}
}

// A call is one request.
type call struct {
	method string
	// path holds the unescaped segments below the project.
	path        []string
	query       url.Values
	body        io.Reader
	contentType string
	err         error
	// wide is set if path is below /v1 itself.
	wide bool
}

func wideCall(method string, path ...string) call {
	return call{method: method, path: path, wide: true}
}

func newCall(method string, path ...string) call { return call{method: method, path: path} }

func (c call) withQuery(query url.Values) call {
	c.query = query
	return c
}

func withJSON[T any](c call, body T) call {
	data, err := json.Marshal(body)
	c.body, c.contentType, c.err = bytes.NewReader(data), "application/json", err
	return c
}

func (c *Client) request(ctx context.Context, call call) (*http.Request, error) {
	if call.err != nil {
		return nil, Errorf(CodeInvalid, "the request cannot be written as JSON: %v", call.err)
	}
	address := c.base
	if call.wide {
		address = address[:strings.LastIndex(address, "/projects/")]
	}
	for i, segment := range call.path {
		if segment == "" {
			return nil, Errorf(CodeInvalid, "the name of one of the %s is needed, and none was given", call.path[i-1])
		}
		// A bare dot would be read as a step in the path.
		address += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	if query := call.query.Encode(); query != "" {
		address += "?" + query
	}
	request, err := http.NewRequestWithContext(ctx, call.method, address, call.body)
	if err != nil {
		return nil, Errorf(CodeInvalid, "the server's address is not a URL: %v", withoutURL(err))
	}
	if call.contentType != "" {
		request.Header.Set("Content-Type", call.contentType)
	}
	return request, nil
}

// send returns a successful response, whose body the caller closes.
func (c *Client) send(ctx context.Context, call call) (*http.Response, error) {
	request, err := c.request(ctx, call)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, broken(ctx, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readProblem(response)
	}
	return response, nil
}

func receive[T any](ctx context.Context, c *Client, call call) (T, error) {
	var answer T
	response, err := c.send(ctx, call)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, broken(ctx, err)
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, Errorf(CodeFailed, "the server's answer is not Drover's: %v", err).
			WithRemedy("Check the server's address.")
	}
	return answer, nil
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
