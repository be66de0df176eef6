package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// InProcess returns a transport that calls the handler without a socket. Both bodies stream.
// The handler's context ends with the request's, or when the response's body is closed.
func InProcess(handler http.Handler) http.RoundTripper { return inProcess{handler} }

type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	w := &pipeWriter{
		header: http.Header{}, pipe: writer, begun: make(chan struct{}),
		response: &http.Response{
			Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, ContentLength: -1, Request: request,
			Trailer: http.Header{}, Body: cancelingBody{reader, cancel},
		},
	}
	inner := request.Clone(ctx)
	inner.RequestURI = request.URL.RequestURI()
	if inner.Body == nil {
		inner.Body = http.NoBody
	}
	go t.serve(w, inner)
	select {
	case <-w.begun:
		return w.response, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t inProcess) serve(w *pipeWriter, request *http.Request) {
	defer func() {
		_ = request.Body.Close()
		if cause := recover(); cause != nil {
			w.WriteHeader(http.StatusInternalServerError)
			w.pipe.CloseWithError(fmt.Errorf("the handler broke off: %v", cause))
			return
		}
		w.WriteHeader(http.StatusOK)
		for key, values := range w.header {
			if name, ok := strings.CutPrefix(key, http.TrailerPrefix); ok {
				w.response.Trailer[name] = values
			}
		}
		// A handler that returns because its context ended has not finished its answer.
		w.pipe.CloseWithError(request.Context().Err())
	}()
	t.handler.ServeHTTP(w, request)
}

// A pipeWriter hands a handler's answer to the caller as it is written.
type pipeWriter struct {
	header   http.Header
	pipe     *io.PipeWriter
	response *http.Response
	// begun is closed once the response has its status and headers.
	begun chan struct{}
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	select {
	case <-w.begun:
	default:
		w.response.StatusCode, w.response.Status = status, fmt.Sprintf("%d %s", status, http.StatusText(status))
		w.response.Header = w.header.Clone()
		close(w.begun)
	}
}

func (w *pipeWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if len(p) == 0 {
		return 0, nil
	}
	return w.pipe.Write(p)
}

func (w *pipeWriter) Flush() { w.WriteHeader(http.StatusOK) }

type cancelingBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b cancelingBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}
