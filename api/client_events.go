package api

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// KeepAlive is the longest that a server leaves an event stream silent.
const KeepAlive = 15 * time.Second

// Watch yields events as they happen, after query.After, or from now on with query.Latest. It
// resumes where it was when a connection ends; with WithRetries it waits for the server to be back.
// An error is the last that it yields, except for CodePruned, which marks a gap.
func (c *Client) Watch(ctx context.Context, query EventQuery) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		w := &watcher{client: c, query: query, yield: yield}
		for !w.stopped {
			err := w.listen(ctx)
			if err == nil && !w.stopped {
				err = sleep(ctx, 100*time.Millisecond)
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
		}
	}
}

type watcher struct {
	client *Client
	// query moves on with the stream.
	query   EventQuery
	yield   func(Event, error) bool
	stopped bool
}

// listen reads one connection, whose loss is no error.
func (w *watcher) listen(ctx context.Context) error {
	response, err := w.client.send(ctx, newCall(http.MethodGet, "events", "stream").withQuery(url.Values{
		"cluster": {w.query.Cluster}, "operation": w.query.Operations,
		"after": {strconv.FormatInt(w.query.After, 10)}, "latest": {strconv.FormatBool(w.query.Latest)},
	}))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return Errorf(CodeFailed, "the server's answer is not a stream of events").WithRemedy("Check the server's address.")
	}
	// A connection can die without a word.
	silence := time.AfterFunc(3*KeepAlive, func() { _ = response.Body.Close() })
	defer silence.Stop()
	for lines := bufio.NewReader(response.Body); !w.stopped; silence.Reset(3 * KeepAlive) {
		fields, lost := readMessage(lines)
		if lost != nil {
			return ctx.Err()
		}
		if err := w.take(fields); err != nil {
			return err
		}
	}
	return nil
}

// readMessage returns the fields of the next whole server-sent message.
func readMessage(lines *bufio.Reader) (map[string]string, error) {
	fields := map[string]string{}
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return nil, errors.Join(io.ErrUnexpectedEOF, err)
		}
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			return fields, nil
		}
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimPrefix(value, " ")
	}
}

func (w *watcher) take(fields map[string]string) error {
	if id, err := strconv.ParseInt(fields["id"], 10, 64); err == nil {
		w.query.After, w.query.Latest = id, false
	}
	var event Event
	var problem Error
	data := []byte(fields["data"])
	switch kind := fields["event"]; {
	case len(data) == 0:
	case kind == "" && json.Unmarshal(data, &event) == nil:
		w.stopped = !w.yield(event, nil)
	case kind == "" || json.Unmarshal(data, &problem) != nil:
		return Errorf(CodeFailed, "the server sent an event that cannot be read")
	case problem.Code == CodePruned:
		w.stopped = !w.yield(Event{}, &problem)
	case problem.Code != CodeUnavailable:
		return &problem
	}
	return nil
}

// Wait returns an operation once it has ended or paused. Unless it has succeeded, the error says why.
func (c *Client) Wait(ctx context.Context, id string) (Operation, error) {
	query := EventQuery{Operations: []string{id}, Latest: true, Limit: 1}
	for {
		events, err := c.Events(ctx, query)
		if err != nil {
			return Operation{}, err
		}
		if len(events) > 0 {
			query.After = events[0].ID
		}
		query.Wait = KeepAlive
		operation, err := c.Operation(ctx, id)
		switch {
		case err != nil || operation.State == OperationSucceeded:
			return operation, err
		case operation.State.Ended() || operation.State == OperationPaused:
			return operation, operation.Fault()
		}
	}
}

// Fault says why an operation stopped short of success.
func (o Operation) Fault() *Error {
	switch {
	case o.State == OperationCanceled:
		return Errorf(CodeCanceled, "operation %s was canceled", o.ID)
	case o.Error != nil:
		return o.Error
	}
	return Errorf(CodeFailed, "operation %s is %s", o.ID, o.State)
}
