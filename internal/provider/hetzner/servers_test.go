package hetzner_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

func TestAServerWithOurNameAndNotOurLabelsIsLeftAlone(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.order(1)
	r.strangersServer(order.ID)
	must(t, r.ensureGrounds())
	wantError(t, r.ensure(order), api.CodeFailed, order.ID, "lacks this installation's labels")
	if _, err := r.Find(r.ctx, r.account, order.Ref); !errors.Is(err, cloud.ErrAbsent) {
		t.Errorf("Find: %v", err)
	}
	must(t, r.Delete(r.ctx, r.account, order.Ref))
	must(t, r.Sweep(r.ctx, r.account, api.CloudItem{Kind: api.ItemMachine, ID: fmt.Sprint(r.server(order.ID).ID)}))
	r.wantMachines(1, 0)
}

func TestALostReplyForTheLastServerOfAQuota(t *testing.T) {
	var lost atomic.Bool
	r := rigBehind(t, fakehetzner.Settings{MostServers: 1}, func(fake http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodPost && request.URL.Path == "/v1/servers" && !lost.Swap(true) {
				fake.ServeHTTP(httptest.NewRecorder(), request)
				out.WriteHeader(http.StatusGatewayTimeout)
				return
			}
			fake.ServeHTTP(out, request)
		})
	})
	r.raise(r.order(1))
	wantError(t, r.ensure(r.order(2)), api.CodeQuota, "server limit reached", "have the limit raised")
	r.wantMachines(1, 0)
}

func TestListsThatLagMakeNoSecondMachine(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	must(t, r.ensureGrounds())
	order := r.withDisk()
	must(t, r.ensure(order))
	r.fake.Change(func(settings *fakehetzner.Settings) { settings.Lag = time.Hour })
	wantError(t, r.ensure(order), api.CodeUnavailable, "not listed yet")
	r.fake.Change(func(settings *fakehetzner.Settings) { settings.Lag = 0 })
	must(t, r.ensure(order))
	r.wantMachines(1, 1)
}

func TestDeleteLooksAgainForWhatIsNotListedYet(t *testing.T) {
	var hidden [2]atomic.Bool
	r := rigBehind(t, fakehetzner.Settings{}, func(fake http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			if at := slices.Index([]string{"/v1/servers", "/v1/volumes"}, request.URL.Path); at >= 0 && hidden[at].Swap(false) {
				request.URL.RawQuery = "name=none"
			}
			fake.ServeHTTP(out, request)
		})
	})
	for at := range hidden {
		r.raise(r.withDisk())
		hidden[at].Store(true)
		must(t, r.Delete(r.ctx, r.account, r.withDisk().Ref))
		r.wantMachines(0, 0)
	}
}

func TestLackOfCapacity(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{SoldOut: []string{"cx23@fsn1", "volume@hel1"}})
	if made := r.raise(r.withDisk()); made.Zone != "nbg1" {
		t.Errorf("a machine with no zone went to %s, want the next location", made.Zone)
	}
	order := r.order(2)
	order.Zone, order.Shape.Disks = "fsn1", r.withDisk().Shape.Disks
	wantError(t, r.ensure(order), api.CodeUnavailable, "cx23 in fsn1", "another zone")
	r.wantMachines(1, 1)

	order.Zone = "hel1"
	wantError(t, r.ensure(order), api.CodeUnavailable, "no volume space left")
	r.fake.Change(func(settings *fakehetzner.Settings) { settings.SoldOut = nil })
	must(t, r.ensure(order))
	r.wantMachines(2, 2)
}

func TestAFailedActionIsMadeGoodByTheNextTry(t *testing.T) {
	for _, command := range []string{"create_server", "attach_to_network", "start_server", "create_volume", "attach_volume"} {
		t.Run(command, func(t *testing.T) {
			r := newRig(t, fakehetzner.Settings{Failing: map[string]string{command: "action_failed"}})
			must(t, r.ensureGrounds())
			wantError(t, r.ensure(r.withDisk()), api.CodeUnavailable, command+" failed")
			r.fake.Change(func(settings *fakehetzner.Settings) { settings.Failing = nil })
			if made := r.raise(r.withDisk()); !made.Running || made.Private == "" || len(made.Disks) != 1 {
				t.Errorf("got %+v", made)
			}
			r.wantMachines(1, 1)
		})
	}
}

func TestALockedServerIsWaitedFor(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.order(1)
	r.raise(order)
	// The action is made longer until the deletion has met it.
	for span := 20 * time.Millisecond; r.fake.Refusals("locked") == 0; span *= 2 {
		must(t, r.ensure(order))
		r.fake.Change(func(settings *fakehetzner.Settings) { settings.Action = span })
		_, _, err := r.console.Server.Poweron(r.ctx, r.server(order.ID))
		must(t, err)
		r.fake.Change(func(settings *fakehetzner.Settings) { settings.Action = 0 })
		must(t, r.Delete(r.ctx, r.account, order.Ref))
	}
	r.wantMachines(0, 0)
}

func TestLongNamesSurviveInLabels(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	r.grounds.Cluster, r.grounds.Name = strings.Repeat("c", 60)+"-cc", strings.Repeat("g", 63)
	volume := strings.Repeat("v", 63)
	var want []string
	for number := 1; number <= 2; number++ {
		order := r.order(number)
		order.Shape.Disks = map[string]model.Disk{volume: {GiB: 1}, "b": {GiB: 12}}
		r.raise(order)
		found, err := r.Find(r.ctx, r.account, order.Ref)
		if err != nil || found.Disks[volume].GiB != 10 || found.Disks["b"].GiB != 12 {
			t.Fatalf("got %+v and %v", found, err)
		}
		want = append(want, order.ID)
	}
	items, err := r.Inventory(r.ctx, r.account)
	must(t, err)
	for _, item := range items {
		if !slices.Contains(want, item.MachineID) && item.Grounds != r.grounds.Name {
			t.Errorf("%+v has lost its names", item)
		}
		must(t, r.Sweep(r.ctx, r.account, item))
	}
	r.wantCount(nil)
}

func TestManyMachinesShareReadsAndFillPages(t *testing.T) {
	const count = 60
	r := newRig(t, fakehetzner.Settings{Create: 100 * time.Millisecond})
	must(t, r.ensureGrounds())
	r.Cloud = r.restart()
	before := r.fake.Requests("") - r.fake.Requests("GET /v1/actions")
	errs := make([]error, count)
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { errs[i] = r.ensure(r.order(i + 1)) })
	}
	all.Wait()
	must(t, errors.Join(errs...))
	// Each is looked for, created and read. The catalogue takes four requests, and the grounds three.
	if got := r.fake.Requests("") - r.fake.Requests("GET /v1/actions") - before; got != 3*count+7 {
		t.Errorf("%d requests besides those for actions, want %d", got, 3*count+7)
	}
	items, err := r.Inventory(r.ctx, r.account)
	if err != nil || len(items) != count+3 {
		t.Errorf("the inventory has %d items (%v), want %d", len(items), err, count+3)
	}
}

func TestResize(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.order(1)
	first := r.raise(order)
	for _, kind := range []string{"cx43", ""} {
		order.Shape.Type = kind
		now, err := r.Reshape(r.ctx, r.account, order.Ref, order.Shape)
		if err != nil || now.Type != cmp.Or(kind, "cx23") || !now.Running || now.Public != first.Public {
			t.Fatalf("got %+v and %v, want a running %s", now, err, kind)
		}
	}
	if r.fake.Requests("/poweroff") > 0 {
		t.Error("the power was cut, though the system shut down")
	}

	r.fake.Change(func(settings *fakehetzner.Settings) { settings.Deaf = true })
	order.Shape.Type, order.Shape.Off = "cx33", true
	must(t, r.reshape(order))
	if r.only().On {
		t.Error("a system that ignores the request to shut down is still on")
	}
}

func TestATypeThatStandsInForTheDefaultStays(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	r.grounds.Zones = []string{"ash"}
	order := r.order(1)
	made := r.raise(order)
	if now, err := r.Reshape(r.ctx, r.account, order.Ref, order.Shape); err != nil || now.Type != made.Type || r.fake.Requests("/shutdown") > 0 {
		t.Errorf("got %+v and %v, want it untouched", now, err)
	}
}

func TestAResizeThatFailsLeavesTheServerRunning(t *testing.T) {
	for _, settings := range []fakehetzner.Settings{{SoldOut: []string{"cx33@fsn1"}}, {Failing: map[string]string{"change_server_type": "action_failed"}}} {
		r := newRig(t, settings)
		order := r.order(1)
		r.raise(order)
		order.Shape.Type = "cx33"
		wantError(t, r.reshape(order), api.CodeFailed, "cx33", "It keeps its type")
		if !r.only().On {
			t.Errorf("%+v: the server is off", settings)
		}
	}
}

func TestDeleteNamesWhatStopsIt(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.withDisk()
	r.raise(order)
	server := r.server(order.ID)
	protect := func(on bool) {
		r.byHand(r.console.Server.ChangeProtection(r.ctx, server, hcloud.ServerChangeProtectionOpts{Delete: &on, Rebuild: &on}))
	}
	protect(true)
	wantError(t, r.Delete(r.ctx, r.account, order.Ref), api.CodeFailed, order.ID, "protection")
	protect(false)

	volume := server.Volumes[0]
	r.byHand(r.console.Volume.Detach(r.ctx, volume))
	r.byHand(r.console.Volume.Attach(r.ctx, volume, r.strangersServer("rescue")))
	wantError(t, r.Delete(r.ctx, r.account, order.Ref), api.CodeUnavailable, "still used by the server rescue")
	r.byHand(r.console.Volume.Detach(r.ctx, volume))
	must(t, r.Delete(r.ctx, r.account, order.Ref))
	r.wantMachines(1, 0)
}
