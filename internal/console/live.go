package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/drover/drover/api"
)

const (
	eventStream = "text/event-stream"
	// A live page is rendered again after an event, but no sooner than quickest, and no later than slowest.
	quickest = 400 * time.Millisecond
	slowest  = 2 * time.Second
)

// stream sends a page's content whenever it has changed. Each message is the whole of it, so a
// browser that reconnects, to any replica, has missed nothing.
func (v *visit) stream(show handler) {
	// A visitor who is not known gets one message at most.
	err := v.identify()
	if err == nil {
		done, err := v.Gate.OpenStream(v.identity)
		if err != nil {
			v.answer(page{}, err)
			return
		}
		defer done()
	}
	v.streaming = true
	v.w.Header().Set("Content-Type", eventStream)
	v.w.Header().Set("X-Accel-Buffering", "no")
	var shown []byte
	for after := int64(0); ; err = v.identify() {
		began := time.Now()
		var p page
		if err == nil {
			after = v.lastEvent(after)
			p, err = show(v)
		}
		content, ok := v.liveContent(p, err)
		if !ok {
			return
		}
		message := "event: same\ndata:\n\n"
		if !bytes.Equal(content, shown) {
			text, _ := json.Marshal(string(content)) // Any string can be written.
			message, shown = "data: "+string(text)+"\n\n", content
		}
		// A page that is slow to render takes a third of the time at most.
		if !v.push(message) || !v.pause(max(quickest, 2*time.Since(began))) {
			return
		}
		p.follows.After, p.follows.Limit, p.follows.Wait = after, 1, slowest-quickest
		if _, err := v.client.Events(v.ctx, p.follows); err != nil && !v.pause(slowest) {
			return
		}
	}
}

// liveContent reports false if the stream must end. The browser then keeps what it shows, and tries again.
func (v *visit) liveContent(p page, err error) ([]byte, bool) {
	switch {
	case api.HasCode(err, api.CodeUnauthenticated) || err == nil && !p.Live:
		v.push("event: reload\ndata:\n\n")
		return nil, false
	case api.HasCode(err, api.CodeNotFound) || api.HasCode(err, api.CodeForbidden):
		p = v.failurePage(err)
	case err != nil:
		return nil, false
	}
	content, err := v.render(p, "content")
	return content, err == nil
}

func (v *visit) lastEvent(known int64) int64 {
	if events, _ := v.client.Events(v.ctx, api.EventQuery{Latest: true, Limit: 1}); len(events) > 0 {
		return events[0].ID
	}
	return known
}

func (v *visit) push(message string) bool {
	const patience = 30 * time.Second
	control := http.NewResponseController(v.w)
	_ = control.SetWriteDeadline(time.Now().Add(patience)) // Without one, the connection's end still stops it.
	_, err := fmt.Fprint(v.w, message)
	return err == nil && control.Flush() == nil
}

func (v *visit) pause(span time.Duration) bool {
	select {
	case <-time.After(span):
		return true
	case <-v.ctx.Done():
	case <-v.Closing:
	}
	return false
}
