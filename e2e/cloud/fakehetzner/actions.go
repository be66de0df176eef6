package fakehetzner

import (
	"net/http"
	"strconv"
	"time"
)

// A step is the work of one action.
type step struct {
	command string
	// takes is in addition to Settings.Action.
	takes time.Duration
	// work runs without the mutex, since a backing can be slow. before, then and failed run with it.
	work                 func() error
	before, then, failed func()
}

type action struct {
	id                int64
	command           string
	on                object
	started, finished time.Time
	// fault is the error, if it has failed.
	fault object
}

func (a *action) json() object {
	it := object{
		"id": a.id, "command": a.command, "status": "running", "progress": 0, "started": stamp(a.started),
		"finished": nil, "error": nil, "resources": []object{a.on},
	}
	if !a.finished.IsZero() {
		it["status"], it["progress"], it["finished"] = "success", 100, stamp(a.finished)
	}
	if a.fault != nil {
		it["status"], it["error"] = "error", a.fault
	}
	return it
}

// begin starts a chain of actions, which locks the records until it ends. Once one fails, so do the rest.
func (f *Fake) begin(kind string, locks []*record, steps ...step) (shown []object) {
	actions := make([]*action, len(steps))
	for i, each := range steps {
		f.lastID++
		actions[i] = &action{id: f.lastID, command: each.command, on: object{"id": locks[0].id, "type": kind}, started: time.Now()}
		f.actions[f.lastID], shown = actions[i], append(shown, actions[i].json())
	}
	for _, each := range locks {
		each.busy++
	}
	settings := f.settings
	f.running.Go(func() {
		var fault object
		for i, each := range steps {
			if fault == nil {
				fault = f.perform(each, settings)
			}
			f.mutex.Lock()
			actions[i].finished, actions[i].fault = time.Now(), fault
			if fault == nil {
				call(each.then)
			} else {
				call(each.failed)
			}
			if i < len(steps)-1 {
				f.mutex.Unlock()
			}
		}
		// The locks go at the same instant as the last action ends.
		defer f.mutex.Unlock()
		for _, each := range locks {
			each.busy--
		}
	})
	return shown
}

func call(optional func()) {
	if optional != nil {
		optional()
	}
}

func (f *Fake) perform(it step, settings Settings) (fault object) {
	f.mutex.Lock()
	call(it.before)
	f.mutex.Unlock()
	select {
	case <-f.closed:
		return object{"code": "action_failed", "message": "the emulator was closed"}
	case <-time.After(settings.Action + it.takes):
	}
	if code := settings.Failing[it.command]; code != "" {
		return object{"code": code, "message": it.command + " failed"}
	}
	if it.work != nil {
		if err := it.work(); err != nil {
			return object{"code": "action_failed", "message": err.Error()}
		}
	}
	return nil
}

// listActions needs IDs, as Hetzner's has since 2025, and ignores those past the 25th.
func (f *Fake) listActions(request *http.Request) reply {
	const most = 25
	ids := request.URL.Query()["id"]
	if len(ids) == 0 {
		return refuse(http.StatusGone, "deprecated_api_endpoint", "listing all actions was removed")
	}
	shown := []object{}
	for _, text := range ids[:min(len(ids), most)] {
		if id, _ := strconv.ParseInt(text, 10, 64); f.actions[id] != nil {
			shown = append(shown, f.actions[id].json())
		}
	}
	return found(object{"actions": shown})
}

func (f *Fake) getAction(request *http.Request) reply {
	if it := f.actions[pathID(request)]; it != nil {
		return found(object{"action": it.json()})
	}
	return notFound()
}
