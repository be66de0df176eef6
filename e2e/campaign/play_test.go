//go:build e2e

package campaign_test

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

const (
	// consent lets a Kubernetes minor through, and the last address that env once gave go. The
	// witness still holds every plan to the quorum.
	consent = "--allow=outage,irreversible"
	// longestGap tells an outage from an election on a busy machine.
	longestGap = 30 * time.Second
)

// play runs a round, mends all faults, and requires that the cluster reaches its spec with nothing lost.
func (r *rig) play(next round) {
	faults, calm := next.faults, !slices.ContainsFunc(next.faults, fault.onHost)
	before := r.Spec.Pools[voters].Count
	args := r.argsOf(next.edit)
	r.witness.expect(min(before, r.Spec.Pools[voters].Count)/2 + 1)
	r.ledger.LongestGap()

	var operation string
	if first := faults[0]; first.afterSteps == 0 {
		host, mend := r.harm(first)
		r.witness.known(host)
		operation, faults = r.submit(args, calm), faults[1:]
		time.Sleep(first.lasts)
		mend()
	} else {
		operation = r.submit(args, calm)
	}
	for _, f := range faults {
		reached := func(now api.Operation) bool { return now.Step >= f.afterSteps }
		if r.await(operation, reached).State.Ended() {
			r.tally["faults after the edit had ended"]++
		}
		if f.sort == changeMind {
			r.Set(r.kind.setting, strconv.Itoa(5000+next.edit.number))
			operation = r.submit(r.Applying(), calm)
			r.tally["edits in mid-operation"]++
			continue
		}
		r.inflict(f, operation)
	}

	switch ended := r.await(operation, func(api.Operation) bool { return false }); {
	case ended.State == api.OperationSucceeded:
	case calm:
		r.T.Fatalf("with every host well, the operation ended as %s: %v", ended.State, ended.Error)
	default:
		r.tally["edits refused, undone or paused by a host's fault"]++
	}
	r.Apply(consent)
	r.requireAtRest()
	for _, broken := range r.witness.expect(0) {
		r.T.Error(broken)
	}
	if gap := r.ledger.LongestGap(); calm {
		r.tally["longest gap in writes with all hosts well, ms"] = max(r.tally["longest gap in writes with all hosts well, ms"], int(gap.Milliseconds()))
		if gap > longestGap {
			r.T.Errorf("with every host well, no write was acknowledged for %s", gap)
		}
	}
	r.ledger.Verify(next.String())
	r.tally["rounds"]++
}

// argsOf edits the spec, and returns the command that carries out the edit.
func (r *rig) argsOf(e edit) []string {
	switch e.verb {
	case restart:
		return r.Doing("restart")
	case reboot:
		node, _ := r.voter(e.number)
		return r.Doing("restart", node.Name, "--reboot")
	case renew:
		return r.Doing("rotate-certificates")
	case replace:
		node, _ := r.voter(e.number)
		return r.Doing("replace", node.Name)
	case resize:
		r.Resize(voters, e.number)
	case upgrade:
		versions := r.kind.versions
		if r.upgrades++; r.upgrades == len(versions) && versions[0] == r.Spec.Version {
			r.upgrades = 1
		}
		if r.upgrades < len(versions) {
			r.Spec.Version = versions[r.upgrades]
			break
		}
		fallthrough
	case configure:
		r.Set(r.kind.setting, strconv.Itoa(1000+e.number))
	}
	return r.Applying()
}

// submit returns the operation, or nothing if the plan was empty, or was refused because of a host's fault.
func (r *rig) submit(args []string, calm bool) string {
	result := r.Try(append(args, consent, "--detach", "-o", "json")...)
	if calm {
		result.Exits(harness.Done)
	}
	var outcome harness.Outcome
	if result.Decode(&outcome); outcome.Error != nil && outcome.Error.Code == api.CodeInternal {
		r.T.Fatal(outcome.Error)
	}
	if len(outcome.Operations) == 0 {
		return ""
	}
	return outcome.Operations[0].ID
}

// await returns once the operation meets a condition, ends or pauses.
func (r *rig) await(id string, met func(api.Operation) bool) api.Operation {
	if id == "" {
		return api.Operation{State: api.OperationCanceled}
	}
	client := r.server.Client()
	for deadline := time.Now().Add(r.Patience); ; time.Sleep(50 * time.Millisecond) {
		now, err := client.Operation(r.T.Context(), id)
		harness.Must(r.T, err)
		if now.State.Ended() || now.State == api.OperationPaused || met(now) {
			return now
		}
		if time.Now().After(deadline) {
			r.T.Fatalf("with no fault left, the operation is stuck: %+v", now)
		}
	}
}

// inflict does the harm, lets it last, and mends it.
func (r *rig) inflict(f fault, operation string) {
	switch f.sort {
	case killServer:
		r.tally[string(f.sort)]++
		r.server.Restart()
	case freezeServer:
		r.tally[string(f.sort)]++
		frozen := r.server
		frozen.Freeze()
		r.server = r.startServer()
		// It wakes with its old work in hand, once another has carried that on.
		step, limit := r.await(operation, func(api.Operation) bool { return true }).Step, time.Now().Add(time.Minute)
		r.await(operation, func(now api.Operation) bool { return now.Step > step || time.Now().After(limit) })
		frozen.Thaw()
		time.Sleep(f.lasts / 4)
		frozen.Kill()
	default:
		_, mend := r.harm(f)
		time.Sleep(f.lasts)
		mend()
	}
}

func (r *rig) harm(f fault) (host *lab.Host, mend func()) {
	node, host := r.voter(f.node)
	r.T.Logf("%s %s: %s on %s", time.Now().Format(harness.Clock), f.sort, node.Name, host.Address)
	r.tally[string(f.sort)]++
	r.witness.blame(host, f.sort == cutLink || f.sort == cutPower)
	undo := func() {}
	switch f.sort {
	case rebootHost:
		host.Reboot()
	case cutPower:
		host.PowerOff()
		undo = host.PowerOn
	case cutLink:
		r.lab.Cut(host)
		undo = r.lab.Heal
	default:
		host.AwaitSSH() // Drover may be rebooting it.
		undo = host.Fill(dataDisk)
	}
	mend = sync.OnceFunc(func() {
		undo()
		r.T.Logf("%s mended %s", time.Now().Format(harness.Clock), host.Address)
		r.witness.mended(host)
	})
	r.T.Cleanup(mend) // A round that fails must leave a cluster that can be destroyed.
	return host, mend
}
