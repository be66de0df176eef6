package monitor

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
)

const renewal = "maintenance: renew-certificates"

func withCertificates(spec api.Spec) api.Spec {
	spec.Config = map[string]string{farm.TLS: "on"}
	return spec
}

// withWindow opens a daily window of an hour, so long from now.
func (r *rig) withWindow(spec api.Spec, in time.Duration) api.Spec {
	spec.Maintenance = &api.Maintenance{Windows: []api.Window{{Start: r.clock.Now().UTC().Add(in).Format("15:04"), Duration: "1h"}}}
	return spec
}

func (r *rig) upkeepIs(state api.UpkeepState, reason string) {
	r.Helper()
	upkeep := api.Upkeep{State: api.UpkeepNone}
	if shown := r.status("c").Maintenance; shown != nil {
		upkeep = *shown
	}
	if upkeep.State != state || !strings.Contains(upkeep.Reason, reason) {
		r.Fatalf("maintenance is %+v, want %s and %q\n%s", upkeep, state, reason, r.story("c"))
	}
}

func (r *rig) setUpkeep(request api.UpkeepRequest) {
	r.Helper()
	_, err := r.engine.SetUpkeep(r.ctx, "c", request)
	r.must(err)
}

func (r *rig) renewed(cluster string) bool {
	return r.status(cluster).CertificatesExpire.After(r.clock.Now().Add(certificateLifetime - day))
}

func TestCertificatesAreRenewedInTheWindow(t *testing.T) {
	r := newRig(t, Options{})
	r.create(r.withWindow(withCertificates(farm.Spec(3)), 5*time.Hour), "c")
	equal(r, "the stored expiry", r.stored("c").Expire.Equal(r.status("c").CertificatesExpire), true)
	r.pass(59 * day)
	r.upkeepIs(api.UpkeepNone, "")
	r.pass(day + time.Hour)
	r.upkeepIs(api.UpkeepPending, "they expire at")
	r.pass(3 * time.Hour)
	equal(r, "operations before the window", len(r.operations("c")), 1)
	r.pass(time.Hour)
	equal(r, "it is upkeep", r.did("c", renewal).Upkeep, true)
	r.told("c", "planned maintenance (renew-certificates) is under way", 1)
	r.pass(time.Minute)
	r.upkeepIs(api.UpkeepNone, "")
	equal(r, "renewed", r.renewed("c"), true)
	equal(r, "the stored expiry", r.stored("c").Expire.Equal(r.status("c").CertificatesExpire), true)
	equal(r, "operations", len(r.operations("c")), 2)
}

func TestCertificatesNearTheirEndWaitForNoWindowOrHold(t *testing.T) {
	r := newRig(t, Options{})
	r.create(r.withWindow(withCertificates(farm.Spec(3)), 5*time.Hour), "c")
	_, err := r.engine.Hold(r.ctx, "c", api.HoldRequest{})
	r.must(err)
	r.pass(61*day + 5*time.Hour)
	r.upkeepIs(api.UpkeepPending, "")
	r.pass(15*day + 5*time.Hour)
	r.did("c", renewal)
	r.told("c", "unplanned maintenance (renew-certificates) is under way", 1)
}

func TestCertificatesAreRenewedWhileAnOperationWaits(t *testing.T) {
	r := newRig(t, Options{})
	r.create(withCertificates(repairing(3, modeOff, "")), "c")
	r.farm.Cut("c", "main-3", true)
	r.command(api.Command{Verb: api.VerbRestart, Cluster: "c"})
	waiting := r.awaitWaitFor("main-3")
	r.pass(61 * day)
	r.eventually("they are renewed", func() bool { return r.renewed("c") })
	r.pass(time.Minute)
	r.upkeepIs(api.UpkeepNone, "")
	still := r.awaitWaitFor("main-3")
	equal(r, "the operation", fmt.Sprint(still.ID, still.Cause, still.Upkeep), fmt.Sprint(waiting.ID, "restart", false))
	equal(r, "starts", r.farm.Counts().Starts, 3)
}

func TestCertificatesNeedTheUserAfterAChangeWasLeftPaused(t *testing.T) {
	r := newRig(t, Options{})
	spec := withCertificates(farm.Spec(3))
	spec.Update.OnFailure = api.OnFailurePause
	r.create(spec, "c")
	spec.Config[farm.Broken] = "yes"
	r.submit("c", spec)
	r.await("c", api.OperationPaused)
	r.pass(80 * day)
	r.upkeepIs(api.UpkeepActionNeeded, "is paused")
	equal(r, "the operation", r.operations("c")[0].State, api.OperationPaused)
}

func TestCertificatesCannotOutlastTheirCA(t *testing.T) {
	r := newRig(t, Options{})
	r.create(withCertificates(farm.Spec(3)), "c")
	for r.stored("c").Upkeep.State != api.UpkeepActionNeeded && len(r.operations("c")) < 3 {
		r.pass(max(3640*day-r.clock.Ahead(), 8*day))
		r.succeeds("c")
	}
	r.upkeepIs(api.UpkeepActionNeeded, "with their CA")
}

func TestAnAdminAnnouncesAsksAndStarts(t *testing.T) {
	r := newRig(t, Options{})
	r.create(r.withWindow(farm.Spec(3), 5*time.Hour), "c")
	r.setUpkeep(api.UpkeepRequest{State: api.UpkeepPending, Task: api.UpkeepDefragment, Reason: "yearly", NotBefore: r.clock.Now().Add(day)})
	r.pass(5 * time.Hour)
	r.upkeepIs(api.UpkeepPending, "yearly")
	r.pass(day)
	r.did("c", "maintenance: defragment")
	r.told("c", " planned maintenance (defragment) is under way: yearly", 1)
	r.upkeepIs(api.UpkeepNone, "")

	r.setUpkeep(api.UpkeepRequest{State: api.UpkeepActionNeeded, Reason: "open port 22"})
	r.pass(day)
	r.upkeepIs(api.UpkeepActionNeeded, "open port 22")
	r.setUpkeep(api.UpkeepRequest{State: api.UpkeepNone})
	r.setUpkeep(api.UpkeepRequest{State: api.UpkeepUnplanned, Task: api.UpkeepAgent})
	r.did("c", "maintenance: upgrade-agent")
	r.told("c", "unplanned maintenance (upgrade-agent) is under way", 1)
	equal(r, "starts", r.farm.Counts().Starts, 3)

	for _, bad := range []api.UpkeepRequest{{}, {State: api.UpkeepPlanned, Task: api.UpkeepAgent}, {State: api.UpkeepPending}, {State: api.UpkeepActionNeeded}} {
		_, err := r.engine.SetUpkeep(r.ctx, "c", bad)
		equal(r, fmt.Sprintf("%+v is invalid", bad), api.HasCode(err, api.CodeInvalid), true)
	}
}

// A fragile driver fails every chore while it is set to.
type fragile struct {
	driver.Driver
	fails *atomic.Bool
}

type fragileSession struct {
	driver.Session
	fails *atomic.Bool
}

func (f fragile) Open(network driver.Network) driver.Session {
	return fragileSession{f.Driver.Open(network), f.fails}
}

func (s fragileSession) Do(ctx context.Context, view *model.View, step model.Step) error {
	if step.Action == model.Maintain && s.fails.Load() {
		return api.Errorf(api.CodeFailed, "no room to defragment")
	}
	return s.Session.Do(ctx, view, step)
}

func TestFailedUpkeepLeavesTheClustersStateAlone(t *testing.T) {
	r, fails := newRig(t, Options{}), new(atomic.Bool)
	r.options.Drivers[farm.Kind] = fragile{r.options.Drivers[farm.Kind], fails}
	r.create(farm.Spec(3), "c")
	fails.Store(true)
	defragment := api.UpkeepRequest{State: api.UpkeepUnplanned, Task: api.UpkeepDefragment}
	r.setUpkeep(defragment)
	failed := r.await("c", api.OperationFailed)
	status := r.status("c")
	equal(r, "the state", status.State, api.Ready)
	equal(r, "the failure", status.Maintenance.LastFailure.Operation, failed.ID)
	equal(r, "its cause", strings.Contains(status.Maintenance.LastFailure.Error.Message, "no room"), true)

	// The user's next change does not inherit it, and the user's own attempt does fail the cluster.
	r.command(api.Command{Verb: api.VerbRestart, Cluster: "c"})
	r.succeeds("c")
	r.command(api.Command{Verb: api.VerbDefragment, Cluster: "c"})
	r.await("c", api.OperationFailed)
	equal(r, "the state after the user's own", r.status("c").State, api.Failed)
	r.setUpkeep(defragment)
	r.await("c", api.OperationFailed)
	equal(r, "the state that it had", r.status("c").State, api.Failed)

	fails.Store(false)
	r.setUpkeep(defragment)
	r.succeeds("c")
	equal(r, "maintenance after a success", r.status("c").Maintenance, nil)
}

func TestUpkeepThatWaitsForABrokenNodeNeedsTheUser(t *testing.T) {
	r := newRig(t, Options{})
	r.create(farm.Spec(3), "c")
	r.farm.Destroy("c", "main-2")
	r.setUpkeep(api.UpkeepRequest{State: api.UpkeepUnplanned, Task: api.UpkeepDefragment})
	r.awaitWaitFor("main-2")
	r.upkeepIs(api.UpkeepUnplanned, "")
	r.pass(time.Minute)
	r.upkeepIs(api.UpkeepActionNeeded, "drover replace c main-2")
	r.command(api.Command{Verb: api.VerbReplace, Cluster: "c", Node: "main-2"})
	r.succeeds("c")
	r.upkeepIs(api.UpkeepNone, "")
}

// oldAgents are outdated until an operation reaches them.
type oldAgents struct {
	*farm.Farm
	old *atomic.Bool
}

type oldAgent struct{ host.Host }

func (oldAgent) OutdatedAgent() {}

func (o oldAgents) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	agent, err := o.Farm.Connect(ctx, machine, claim)
	if claim.Epoch != 0 {
		o.old.Store(false)
	}
	if err == nil && o.old.Load() {
		return oldAgent{agent}, nil
	}
	return agent, err
}

func TestOutdatedAgentsAreUpgradedOnceADayAtMost(t *testing.T) {
	r, old := newRig(t, Options{}), new(atomic.Bool)
	r.options.Providers[api.LocalProvider] = oldAgents{r.farm, old}
	r.create(farm.Spec(3), "c")
	old.Store(true)
	r.pass(time.Hour)
	r.did("c", "maintenance: upgrade-agent")
	equal(r, "outdated", old.Load(), false)
	old.Store(true)
	r.pass(time.Hour)
	r.upkeepIs(api.UpkeepPending, "another build")
	r.pass(day)
	r.succeeds("c")
	equal(r, "operations", len(r.operations("c")), 3)
	equal(r, "starts", r.farm.Counts().Starts, 3)
}
