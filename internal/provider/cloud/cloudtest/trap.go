package cloudtest

import (
	"net/http"
	"net/http/httptest"
	"sync"
)

// A Trap counts an emulator's requests and spoils one. Its zero value lets all pass.
type Trap struct {
	mutex sync.Mutex
	fault Fault
	left  int
	// sprung is set from the fault until Clear.
	sprung  bool
	serving sync.WaitGroup
}

// A Fault is what happens to one request: its connection closes with no reply.
type Fault struct {
	// Call counts from 1, from when the fault is set.
	Call int
	// After lets the request take effect first.
	After bool
	// Crash, if set, ends the caller. No request then takes effect until Clear.
	Crash func()
}

// Set replaces the fault.
func (t *Trap) Set(fault Fault) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.fault, t.left, t.sprung = fault, fault.Call, false
}

// Clear removes the fault once its request is over, and reports whether it happened.
func (t *Trap) Clear() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.serving.Wait()
	sprung := t.sprung
	t.fault, t.left, t.sprung = Fault{}, 0, false
	return sprung
}

// admit returns the request's fault, if it has one, and must then be followed by serving.Done.
func (t *Trap) admit() (fault Fault, spoiled bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.left--
	switch {
	case t.sprung && t.fault.Crash != nil:
	case t.left == 0:
		t.sprung, fault = true, t.fault
	default:
		return fault, false
	}
	t.serving.Add(1)
	return fault, true
}

// Wrap puts the trap before an emulator.
func (t *Trap) Wrap(emulator http.Handler) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		fault, spoiled := t.admit()
		if !spoiled {
			emulator.ServeHTTP(reply, request)
			return
		}
		defer t.serving.Done()
		if fault.After {
			emulator.ServeHTTP(httptest.NewRecorder(), request)
		}
		if fault.Crash != nil {
			fault.Crash()
		}
		panic(http.ErrAbortHandler)
	})
}
