package hetzner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
)

// These tests run on a simulated clock, over a transport that opens no connection.
type transport func(*http.Request) any

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := json.Marshal(f(request))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func simulated(answer transport) *project {
	limited := newBudget()
	limited.next = answer
	client := hcloud.NewClient(hcloud.WithEndpoint("http://127.0.0.1:1/v1"), hcloud.WithHTTPClient(&http.Client{Transport: limited}))
	return &project{client: client, tick: time.Second}
}

// awaitAll waits for three actions for each machine, and returns the time and the requests that took.
func awaitAll(t *testing.T, machines int, takes time.Duration) (took time.Duration, requests int64, err error) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var count atomic.Int64
		p := simulated(func(request *http.Request) any {
			count.Add(1)
			var actions []map[string]any
			ids := request.URL.Query()["id"]
			for _, text := range ids[:min(len(ids), 25)] { // As Hetzner does.
				id, _ := strconv.Atoi(text)
				actions = append(actions, map[string]any{"id": id, "status": "running"})
				if time.Since(began) >= takes {
					actions[len(actions)-1]["status"] = "success"
				}
			}
			return map[string]any{"actions": actions}
		})
		errs := make([]error, machines)
		var all sync.WaitGroup
		for i := range machines {
			all.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				running := func(id int) *hcloud.Action {
					return &hcloud.Action{ID: int64(3*i + id), Status: hcloud.ActionStatusRunning}
				}
				errs[i] = p.await(t.Context(), "make a server", running(1), running(2), running(3))
			})
		}
		all.Wait()
		took, requests, err = time.Since(began), count.Load(), cmp.Or(errs...)
	})
	return took, requests, err
}

func TestThirtyMachinesAreWatchedTogether(t *testing.T) {
	for machines, most := range map[int]int64{1: 16, 30: 32} {
		took, requests, err := awaitAll(t, machines, 10*time.Second)
		if err != nil || took > 12*time.Second || requests > most {
			t.Errorf("%d machines of 10 s took %s and %d requests (%v)", machines, took, requests, err)
		}
	}
}

func TestAnActionThatNeverEndsCostsLittleAndIsNamed(t *testing.T) {
	took, requests, err := awaitAll(t, 1, 24*time.Hour)
	if !api.HasCode(err, api.CodeUnavailable) || took > actionLimit+time.Minute || float64(requests) > took.Seconds()/3 {
		t.Errorf("after %s and %d requests: %v", took, requests, err)
	}
}

func TestTheBudgetIsABurstAndThenOneASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var count atomic.Int64
		p := simulated(func(*http.Request) any {
			if sent, allowed := count.Add(1), hourlyRequests+time.Since(began).Seconds(); float64(sent) > allowed {
				t.Errorf("request %d left after %s", sent, time.Since(began))
			}
			return struct{}{}
		})
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() {
				for range (hourlyRequests + 100) / 10 {
					if _, err := p.client.Location.All(t.Context()); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		if took := time.Since(began); took > 101*time.Second {
			t.Errorf("100 requests past the burst took %s", took)
		}
	})
}
