package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
)

// eventBatch is how many events a stream reads at once.
const eventBatch = 500

// An eventKeeper says which events are still kept.
type eventKeeper interface {
	EventSpan(ctx context.Context) (first, last int64, err error)
}

type streamInput struct {
	InProject
	Cluster    string   `query:"cluster" doc:"Keeps only this cluster's."`
	Operations []string `query:"operation,explode" doc:"Keeps only these operations'."`
	After      int64    `query:"after" minimum:"0" doc:"Begins after this id. By default it begins with the oldest that is kept."`
	Latest     bool     `query:"latest" doc:"Begins with the next that happens."`
	LastID     int64    `header:"Last-Event-ID" minimum:"0" doc:"Resumes after this id, whatever the query says."`
}

func eventStreamRoute(s api.Service) route {
	return rawRoute(get("stream-events", "/events/stream", "Streams events as they happen, and can be resumed").streaming(), answersWith("text/event-stream", "Server-sent events"),
		func(ctx context.Context, in *streamInput) (*huma.StreamResponse, error) {
			keeper, ok := s.(eventKeeper)
			if !ok {
				return nil, api.Errorf(api.CodeNotFound, "this service streams no events")
			}
			f := &feed{service: s, keeper: keeper, query: api.EventQuery{Cluster: in.Cluster, Operations: in.Operations, After: in.After, Limit: 1}}
			// What is wrong with the query is said while there is still a status to say it with.
			_, err := s.Events(ctx, f.query)
			switch {
			case err != nil:
			case in.LastID > 0:
				f.query.After = in.LastID
			case in.Latest:
				_, f.query.After, err = keeper.EventSpan(ctx)
			}
			return &huma.StreamResponse{Body: func(hctx huma.Context) {
				_, w := humago.Unwrap(hctx)
				f.serve(ctx, w)
			}}, err
		})
}

// A feed is one client's stream of events.
type feed struct {
	service api.Service
	keeper  eventKeeper
	// query moves on with the stream.
	query api.EventQuery
}

func (f *feed) serve(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	to := flushingWriter{w}
	f.query.Limit, f.query.Wait = eventBatch, api.KeepAlive
	for text := fmt.Sprintf("retry: 1000\nid: %d\n\n", f.query.After); ; {
		_, err := io.WriteString(to, text)
		if err == nil {
			text, err = f.next(ctx)
		}
		if err != nil {
			if ctx.Err() == nil {
				_, _ = io.WriteString(to, message("event: error\n", f.query.After, shown(ctx, err)))
			}
			return
		}
	}
}

// next returns what to send next, after at most the query's wait.
func (f *feed) next(ctx context.Context) (text string, err error) {
	first, last, err := f.keeper.EventSpan(ctx)
	if err != nil {
		return "", err
	}
	// An id beyond the last is from before the database was restored.
	if after := f.query.After; after > 0 && after < first-1 || after > last {
		f.query.After = max(min(after, last), first-1)
		gap := api.Errorf(api.CodePruned, "some of the events after %d are no longer kept", after).
			WithRemedy("Read the present state again. The stream goes on with what is kept.")
		return message("event: pruned\n", f.query.After, gap), nil
	}
	events, err := f.service.Events(ctx, f.query)
	if err != nil {
		return "", err
	}
	if len(events) == 0 {
		// Moving on keeps a quiet stream from being told of a gap in which it missed nothing.
		f.query.After = last
		return fmt.Sprintf(": keep-alive\nid: %d\n\n", last), nil
	}
	for _, event := range events {
		text, f.query.After = text+message("", event.ID, event), event.ID
	}
	return text, nil
}

func message[Data any](head string, id int64, data Data) string {
	text, _ := json.Marshal(data) // It is plain data.
	return fmt.Sprintf("%sid: %d\ndata: %s\n\n", head, id, text)
}
