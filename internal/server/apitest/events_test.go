package apitest

import (
	"bufio"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func (r *rig) events(query api.EventQuery) []api.Event {
	r.t.Helper()
	events, err := r.Events(r.ctx, query)
	must(r.t, err)
	return events
}

// streamed returns the first messages of a stream.
func (r *rig) streamed(messages int, path string, headers ...string) string {
	r.t.Helper()
	response := r.open("GET", "/events/stream"+path, "", headers...)
	defer response.Body.Close()
	equal(r.t, "type", response.Header.Get("Content-Type"), "text/event-stream")
	var all string
	for lines := bufio.NewReader(response.Body); strings.Count(all, "\n\n") < messages; {
		line, err := lines.ReadString('\n')
		must(r.t, err)
		all += line
	}
	return all
}

func TestTheStreamResumesAndKeepsAlive(t *testing.T) {
	t.Parallel()
	r := start(t)
	done := r.done(r.CreateCluster(r.ctx, cluster("one", 1), plainly()))
	events := r.events(api.EventQuery{Operations: []string{done.ID}})
	before, last := events[len(events)-2].ID, events[len(events)-1].ID
	stream := r.streamed(3, "?after=1&operation="+done.ID, "Last-Event-ID", fmt.Sprint(before))
	contains(t, stream, fmt.Sprintf("id: %d\n\nid: %d\ndata: {\"id\":%[2]d,", before, last), "\n\n: keep-alive\n")
	r.call(404, "GET", "/events/stream?cluster=none", "")
}

func TestWatchMissesNothingAcrossARestart(t *testing.T) {
	r := start(t)
	r.done(r.CreateCluster(r.ctx, cluster("one", 3), plainly()))
	next, stop := iter.Pull2(r.WithRetries(api.Retries{For: time.Minute}).Watch(r.ctx, api.EventQuery{Cluster: "one"}))
	defer stop()
	first, err, _ := next()
	must(t, err)
	r.restart(func() {})
	r.done(r.DeleteCluster(r.ctx, "one", plainly()))
	for i, want := range r.events(api.EventQuery{Cluster: "one"}) {
		got := first
		if i > 0 {
			got, err, _ = next()
			must(t, err)
		}
		equal(t, "event", got.ID, want.ID)
	}
}

func TestTheStreamSaysWhenEventsAreGone(t *testing.T) {
	r := start(t)
	r.done(r.CreateCluster(r.ctx, cluster("one", 3), plainly()))
	_, err := r.daemon.Engine.Store().DB().ExecContext(r.ctx, `DELETE FROM event WHERE id <= 5`)
	must(t, err)
	contains(t, r.streamed(3, "", "Last-Event-ID", "2"), "event: pruned\nid: 5\n", `"code":"pruned"`, "id: 6\ndata:")
	contains(t, r.streamed(2, "", "Last-Event-ID", "5"), "id: 5\n\nid: 6\ndata:")
	contains(t, r.streamed(2, "", "Last-Event-ID", "99999"), "event: pruned\n")

	next, stop := iter.Pull2(r.Watch(r.ctx, api.EventQuery{After: 2}))
	defer stop()
	_, err, _ = next()
	equal(t, "the client tells of the gap", api.HasCode(err, api.CodePruned), true)
	event, err, _ := next()
	must(t, err)
	equal(t, "the first event after it", event.ID, 6)
}
