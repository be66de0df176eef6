package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

func daily(zone, start string) *api.Maintenance {
	return &api.Maintenance{Zone: zone, Windows: []api.Window{{Start: start, Duration: "1h"}}}
}

func TestAWaveHoldsEachClusterUntilItsOwnWindow(t *testing.T) {
	r := newRig(t, 3, func(i int, spec *api.Spec) {
		spec.Maintenance = []*api.Maintenance{daily("Europe/Berlin", "02:30"), daily("America/New_York", "23:30"), nil}[i]
	})
	r.clock.Set("2027-03-27T12:00:00Z")
	stop := r.serve()
	r.start("up", "change: {task: restart}\nwaves: [{size: rest}]")
	r.await("up", api.RolloutWaiting, api.ObstacleTargets, "waiting waiting succeeded")
	berlin := r.target("up", 0)
	r.expect(strings.Contains(berlin.Reason, "2027-03-28T03:30:00+02:00 in Europe/Berlin (2027-03-28T01:30:00Z)"), "%s", berlin.Reason)

	// Waiting locks nothing.
	r.do(0, api.VerbEdit, `{"config": {"mine": 1}}`)
	r.clock.Set("2027-03-28T01:30:00Z")
	r.await("up", api.RolloutWaiting, api.ObstacleTargets, "succeeded waiting succeeded")

	// A restart inside one window repeats nothing, and an outage over another is reported.
	stop()
	r.clock.Set("2027-03-29T00:45:00Z")
	r.serve()
	r.until("the missed window is reported", func() bool { return r.target("up", 1).MissedWindows == 1 })
	r.expect(r.target("up", 1).Window.Local == "2027-03-28T23:30:00-04:00", "%+v", r.target("up", 1).Window)
	r.clock.Set("2027-03-29T04:15:00Z")
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded succeeded")
	r.expect(len(r.runs("up", 0)) == 1 && len(r.runs("up", 1)) == 1, "a cluster was restarted twice")
}

func TestDefaultWindowsAndBlackouts(t *testing.T) {
	r := newRig(t, 2, func(i int, spec *api.Spec) { spec.Labels = map[string]string{"env": []string{"prod", "test"}[i]} })
	set := func(everyProject bool, calendar api.Calendar) {
		calendar.APIVersion = api.Version
		_, err := r.SetCalendar(r.ctx, everyProject, calendar)
		r.must(err)
	}
	set(false, api.Calendar{Defaults: []api.DefaultWindows{{Labels: map[string]string{"env": "prod"}, Windows: daily("", "02:00").Windows}}})
	set(true, api.Calendar{Blackouts: []api.Blackout{{From: "2027-12-24", To: "2027-12-26", Reason: "holidays"}}})
	r.clock.Set("2027-12-24T02:10:00Z")
	r.serve()
	r.start("up", good+"waves: [{size: rest}]")
	r.await("up", api.RolloutWaiting, api.ObstacleTargets, "waiting waiting")
	prod, test := r.target("up", 0).Window, r.target("up", 1).Window
	r.expect(prod.Local == "2027-12-27T02:00:00Z" && test.Local == "2027-12-27T00:00:00Z" && strings.Contains(test.Blackout, "holidays"), "%+v %+v", prod, test)

	r.start("urgent", "change: {task: restart}\nwindows: ignore")
	r.await("urgent", api.RolloutSucceeded, "", "succeeded succeeded")
	set(true, api.Calendar{})
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded")
	_, err := r.SetCalendar(r.ctx, false, api.Calendar{APIVersion: api.Version, Blackouts: []api.Blackout{{From: "2027-02-30", Zone: "Mars/Base"}}})
	r.refused(err, api.CodeInvalid, "blackouts.0.from")
	r.refused(err, api.CodeInvalid, "blackouts.0.zone")
}

func TestARetryWaitsForTheNextWindowUnlessItIsWantedNow(t *testing.T) {
	r := newRig(t, 2, func(_ int, spec *api.Spec) { spec.Maintenance = daily("", "02:00") })
	r.clock.Set("2027-01-04T02:00:00Z")
	r.serve()
	r.start("bad", bad+"failureBudget: 2")
	r.await("bad", api.RolloutFailed, "", "failed failed")
	r.clock.Skip(2 * time.Hour)
	r.steer("bad", api.RolloutRetry, api.Steering{Clusters: []string{name(0)}, Now: true})
	r.steer("bad", api.RolloutRetry, api.Steering{Clusters: []string{name(1)}})
	r.await("bad", api.RolloutWaiting, api.ObstacleTargets, "failed waiting")
	r.expect(len(r.runs("bad", 0)) == 2 && len(r.runs("bad", 1)) == 1, "%+v", r.list("bad"))
}

func TestAScheduledRolloutSelectsAgainWhenItBegins(t *testing.T) {
	r := newRig(t, 3)
	r.clock.Set("2027-01-08T00:00:00Z")
	r.serve()
	r.start("up", good+"start: 2027-01-09T03:00:00+01:00")
	r.steer("up", api.RolloutCancel, api.Steering{Clusters: []string{name(1)}})
	r.apply(r.ctx, farm.Manifest("d", 1))
	r.do(0, api.VerbDestroy, "")
	shown := r.await("up", api.RolloutPending, api.ObstacleStart, "pending canceled pending")
	r.expect(shown.Until.Format(time.RFC3339) == "2027-01-09T02:00:00Z", "%v", shown.Until)
	r.clock.Set("2027-01-09T02:00:00Z")
	r.await("up", api.RolloutSucceeded, "", "skipped canceled succeeded succeeded")
}
