package fleet

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/store"
)

func (r *rig) listen(handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	r.Cleanup(server.Close)
	return server.URL
}

func TestNotificationsAreSignedOrderedAndRetriedUnderOneID(t *testing.T) {
	r := newRig(t, 3, func(i int, spec *api.Spec) {
		if i == 1 {
			single(spec)
		}
	})
	var mu sync.Mutex
	var ids, heard []string
	address := r.listen(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(request.Body)
		r.expect(request.URL.Path == "/token-in-path", "posted to %s", request.URL)
		var notice api.Notification
		mac := hmac.New(sha256.New, []byte(marker))
		mac.Write(body)
		r.expect(json.Unmarshal(body, &notice) == nil && request.Header.Get(outbox.HeaderID) == notice.ID &&
			request.Header.Get(outbox.HeaderSignature) == "sha256="+hex.EncodeToString(mac.Sum(nil)), "%s came with %v", body, request.Header)
		if ids = append(ids, notice.ID); len(ids) <= 2 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		heard = append(heard, strings.TrimSpace(string(notice.Type)+" "+strings.TrimPrefix(notice.Cluster, "c-0000")))
	})
	r.serve()
	r.start("up", good+"notify: [{webhook: '"+address+"/token-in-path', secret: {env: KEY}}]")
	r.await("up", api.RolloutPaused, api.ObstacleBudget, "succeeded failed pending")
	r.steer("up", api.RolloutCancel, api.Steering{})
	r.until("all are delivered", func() bool { return r.show("up").Receivers[0].Pending == 0 })

	want := []string{"scheduled", "scheduled 0", "scheduled 1", "scheduled 2", "started", "started 0", "finished 0", "failed 1", "paused", "canceled 2", "canceled"}
	r.expect(slices.Equal(heard, want) && ids[0] == ids[2] && len(slices.Compact(ids)) == len(want), "heard %q under %q", heard, ids)
	deliveries, err := r.Deliveries(r.ctx, "up", 0, 0)
	r.expect(err == nil && deliveries[0].Attempts == 3 && deliveries[0].State == api.DeliveryDone, "%+v %v", deliveries, err)
	r.expect(!strings.Contains(fmt.Sprint(deliveries, r.show("up")), "token-in-path"), "a webhook's path is shown")

	stored, err := r.store.RolloutOrder(r.ctx, r.show("up").ID)
	r.expect(err == nil && stored.Spec.Notify[0].Secret.Value == nil, "the secret's value is in the order")
	files, _ := filepath.Glob(filepath.Join(r.options.Home, "*"))
	for _, path := range files {
		data, _ := os.ReadFile(path)
		r.expect(!bytes.Contains(data, []byte(marker)), "%s holds the secret", path)
		r.expect(!bytes.Contains(data, []byte("token-in-path")), "%s holds the webhook's path", path)
	}
}

func TestADeadReceiverDelaysNothingAndNoRedirectIsFollowed(t *testing.T) {
	r := newRig(t, 2)
	var strayed atomic.Bool
	elsewhere := r.listen(func(http.ResponseWriter, *http.Request) { strayed.Store(true) })
	silent := r.listen(func(http.ResponseWriter, *http.Request) { <-r.ctx.Done() })
	moved := r.listen(func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, elsewhere, http.StatusTemporaryRedirect)
	})
	live := r.listen(func(http.ResponseWriter, *http.Request) {})
	r.serve()
	r.start("up", good+fmt.Sprintf("notify: [{webhook: '%s'}, {webhook: '%s'}, {webhook: '%s'}]", silent, moved, live))
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded")
	r.until("the live receiver has all", func() bool {
		receivers := r.show("up").Receivers
		return receivers[2].Pending == 0 && strings.Contains(receivers[1].Error, "307")
	})
	r.expect(r.show("up").Receivers[0].Delivered == 0 && !strayed.Load(), "%+v", r.show("up").Receivers)
	r.clock.Skip(25 * time.Hour)
	r.until("old notifications are given up", func() bool { return r.show("up").Receivers[1].Failed == 9 })
}

func TestAGateHoldsItsWaveUntilItPasses(t *testing.T) {
	r := newRig(t, 2)
	var open atomic.Bool
	var sample atomic.Value
	sample.Store("0")
	plain := r.listen(func(w http.ResponseWriter, _ *http.Request) {
		if !open.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	prometheus := r.listen(func(w http.ResponseWriter, request *http.Request) {
		r.expect(request.URL.Path == "/p/api/v1/query" && request.FormValue("query") == "a + b < bool 1" &&
			request.Header.Get("Authorization") == "Bearer "+marker, "asked for %s", request.URL)
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1.5,"%s"]}]}}`, sample.Load())
	})
	r.serve()
	r.start("up", good+fmt.Sprintf("waves: [{size: 1, gate: {url: '%s'}}, {size: 1, gate: {prometheus: '%s/p', query: 'a + b < bool 1', token: {env: T}}}]", plain, prometheus))
	r.until("the gate refuses", func() bool { return strings.Contains(r.show("up").Reason, "answered 503") })
	r.await("up", api.RolloutWaiting, api.ObstacleGate, "pending pending")
	open.Store(true)
	r.clock.Skip(gateEvery)
	r.until("the query refuses", func() bool { return strings.Contains(r.show("up").Reason, "the query gave 0") })
	r.await("up", api.RolloutWaiting, api.ObstacleGate, "succeeded pending")
	sample.Store("1")
	r.clock.Skip(gateEvery)
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded")
}

func TestARolloutStoredWithWholeAddressesGoesOn(t *testing.T) {
	r := newRig(t, 1)
	var asked sync.Map
	address := r.listen(func(_ http.ResponseWriter, request *http.Request) { asked.Store(request.URL.Path, true) })
	text := good + fmt.Sprintf("waves: [{size: 1, gate: {url: '%[1]s/gate'}}]\nnotify: [{webhook: '%[1]s/hook'}]", address)
	id := r.start("up", text).ID
	order, err := r.store.RolloutOrder(r.ctx, id)
	r.must(err)
	order.Spec.Waves[0].Gate.URL, order.Spec.Notify[0].URL, order.Addresses = address+"/gate", address+"/hook", nil
	data, err := json.Marshal(order)
	r.must(err)
	_, err = r.store.DB().Exec(`UPDATE rollout_order SET data = $1`, string(data))
	r.must(err)
	receivers, err := r.store.Receivers(r.ctx, id)
	r.must(err)
	receivers[0].URL, receivers[0].Address = address+"/hook", ""
	r.must(r.store.Update(r.ctx, func(tx *store.Tx) error { return tx.PutReceiver(r.ctx, receivers[0]) }))

	r.expect(r.start("up", text).ID == id, "the same file did not rejoin it")
	_, err = r.StartRollout(r.ctx, r.load("up", strings.Replace(text, "/hook", "/other", 1)))
	r.refused(err, api.CodeInvalid, "a different file")
	r.serve()
	for _, rollout := range []string{"up", "up-rollback"} {
		r.await(rollout, api.RolloutSucceeded, "", "succeeded")
		r.until("all are delivered", func() bool { return r.show(rollout).Receivers[0].Pending == 0 })
		_, gated := asked.LoadAndDelete("/gate")
		_, told := asked.LoadAndDelete("/hook")
		r.expect(told && gated == (rollout == "up"), "%s: told %t, gated %t", rollout, told, gated)
		if rollout == "up" {
			r.steer("up", api.RolloutRollback, api.Steering{})
		}
	}
}

func TestOnlySamplesThatAreAllTruePassAGate(t *testing.T) {
	for data, passes := range map[string]bool{
		`"scalar","result":[1,"2"]`:                               true,
		`"vector","result":[]`:                                    false,
		`"vector","result":[{"value":[1,"1"]},{"value":[1,"0"]}]`: false,
		`"vector","result":[{"value":[1,"NaN"]}]`:                 false,
		`"vector","result":[{}]`:                                  false,
		`"matrix","result":[]`:                                    false,
		`<html>`:                                                  false,
	} {
		if err := judgeSamples(strings.NewReader(`{"data":{"resultType":` + data + `}}`)); (err == nil) != passes {
			t.Errorf("%s: %v", data, err)
		}
	}
}
