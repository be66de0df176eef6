package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"syscall"
	"time"
)

// web makes HTTP requests that survive passing faults and give up on stalls.
type web struct {
	client         *http.Client
	stall, backoff time.Duration
}

func newWeb(options Options) *web {
	// Short, so that a computer without internet soon tries the next source.
	const connectTimeout = 5 * time.Second
	transport := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		DialContext:       (&net.Dialer{Timeout: connectTimeout}).DialContext,
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   10 * time.Second,
		// A checksum covers the bytes as they are stored, even if the server labels them as encoded.
		DisableCompression: true,
	}
	return &web{client: &http.Client{Transport: transport, CheckRedirect: checkRedirect}, stall: options.Stall, backoff: options.Backoff}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	// The referrer would carry the query, which may hold a token, to the next host.
	next.Header.Del("Referer")
	switch {
	case len(via) > maxRedirects:
		return errors.New("too many redirects")
	case via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("refusing a redirect from https to http")
	}
	return nil
}

var errStalled = errors.New("stalled")

// get hands the body to read, which starts afresh on each attempt. The server's failures come
// back as a *miss, and read's own errors as they are.
func (w *web) get(ctx context.Context, address string, read func(body io.Reader, size int64) error) error {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		again, err := w.getOnce(ctx, address, read)
		if !again || attempt == attempts {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(w.backoff << (attempt - 1)):
		}
	}
}

// exists leaves the body unread. HEAD would not do: a signed URL is signed for one method.
func (w *web) exists(ctx context.Context, address string) error {
	return w.get(ctx, address, func(io.Reader, int64) error { return nil })
}

func (w *web) getOnce(ctx context.Context, address string, read func(io.Reader, int64) error) (again bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(w.stall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, w.failure(ctx, address, err)
	}
	request.Header.Set("User-Agent", "drover")
	response, err := w.client.Do(request)
	if err != nil {
		// A server that hung up is there. One that was never reached is not waited for.
		return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET), w.failure(ctx, address, err)
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		again = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		return again, &miss{
			reason: fmt.Sprintf("%s answered %d %s", redactURL(address), status, http.StatusText(status)),
			absent: status == http.StatusNotFound || status == http.StatusGone,
		}
	}
	body := &watchedBody{body: response.Body, alive: func() { watchdog.Reset(w.stall) }}
	if err = read(body, response.ContentLength); body.err != nil {
		return true, w.failure(ctx, address, body.err)
	}
	return false, err
}

func (w *web) failure(ctx context.Context, address string, err error) *miss {
	if errors.Is(context.Cause(ctx), errStalled) {
		return &miss{reason: fmt.Sprintf("%s sent nothing for %s", redactURL(address), w.stall)}
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The wrapper repeats the URL with its query.
	}
	return &miss{reason: fmt.Sprintf("cannot read %s: %s", redactURL(address), redactText(err.Error()))}
}

// A watchedBody reports signs of life, and remembers a failure as the server's.
type watchedBody struct {
	body  io.Reader
	alive func()
	err   error
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	n, err := b.body.Read(buffer)
	if n > 0 {
		b.alive()
	}
	if err != nil && err != io.EOF {
		b.err = err
	}
	return n, err
}

func isWebAddress(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// redactURL drops the parts of a URL that can hold credentials.
func redactURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "a malformed URL"
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

// redactText drops credentials from the URLs in another program's words.
func redactText(text string) string {
	return regexp.MustCompile(`(://)(?:[^/\s]*@)?([^\s?"]*)(?:\?[^\s"]*)?`).ReplaceAllString(text, "$1$2")
}
