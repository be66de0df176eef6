package cloudtest

import (
	"context"

	"github.com/drover/drover/internal/provider/cloud"
)

// mostCalls ends the search for a call's last request, where it polls without end.
const mostCalls = 60

// A spoiler runs a call under a fault, and leaves the cloud as a new process has it.
type spoiler func(call)

// atEachRequest runs a round for a fault before and after each request of the call that it spoils.
// Each round has a cluster of its own, and must leave nothing.
func (r *trial) atEachRequest(crash bool, round func(spoil spoiler)) {
	var fault Fault
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the fault was at request %d; it took effect: %t", fault.Call, fault.After)
		}
	}()
	for number, sprung := 1, true; sprung && number <= mostCalls; number++ {
		for _, after := range []bool{true, false} {
			if !after && (!crash || !sprung) {
				continue
			}
			r.nextCluster()
			fault = Fault{Call: number, After: after}
			round(func(do call) { sprung = r.under(fault, crash, do) })
			r.wantNothing()
			if number == 1 && !sprung {
				r.t.Fatal("no request passed the trap")
			}
		}
	}
}

func (r *trial) under(fault Fault, crash bool, do call) (sprung bool) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	if crash {
		fault.Crash = cancel
	}
	r.trap.Set(fault)
	_ = do(ctx) // What counts is what it leaves.
	r.cloud = r.New()
	return r.trap.Clear()
}

func crashInGrounds(r *trial) {
	r.do(r.ensureGrounds)
	whole := r.census()
	r.do(r.deleteGrounds)
	if len(whole) == 0 {
		r.t.Skip("this cloud makes no grounds")
	}
	r.atEachRequest(true, func(spoil spoiler) {
		spoil(r.ensureGrounds)
		r.do(r.ensureGrounds)
		r.wantCensus(whole)
		r.do(r.deleteGrounds)
	})
	r.atEachRequest(true, func(spoil spoiler) {
		spoil(r.ensureGrounds)
		r.do(r.deleteGrounds)
	})
	r.atEachRequest(true, func(spoil spoiler) {
		r.do(r.ensureGrounds)
		spoil(r.deleteGrounds)
		r.do(r.deleteGrounds)
	})
}

func (r *trial) ensureTwice(spoil spoiler) {
	var made cloud.Instance
	order := r.order(1)
	r.do(r.ensureGrounds)
	spoil(r.ensure(order, &made))
	r.do(r.ensure(order, &made))
	r.wantMachines(1)
	r.wantShape(order, made)
	r.do(r.delete(order), r.deleteGrounds)
}

func crashInEnsure(r *trial) { r.atEachRequest(true, r.ensureTwice) }

// lostReplies leaves the caller alive, so that its own retries are what might make a second machine.
func lostReplies(r *trial) { r.atEachRequest(false, r.ensureTwice) }

func crashThenDestroy(r *trial) {
	r.atEachRequest(true, func(spoil spoiler) {
		r.do(r.ensureGrounds)
		spoil(r.ensure(r.order(1), new(cloud.Instance)))
		r.do(r.delete(r.order(1)), r.deleteGrounds)
	})
}

func crashInReshape(r *trial) {
	r.atEachRequest(true, func(spoil spoiler) {
		var now cloud.Instance
		order := r.larger(r.order(1))
		r.do(r.ensureGrounds, r.ensure(r.order(1), &now))
		spoil(r.reshape(order, &now))
		r.do(r.reshape(order, &now))
		r.wantMachines(1)
		r.wantShape(order, now)
		r.do(r.delete(order), r.deleteGrounds)
	})
}

func crashInDelete(r *trial) {
	r.atEachRequest(true, func(spoil spoiler) {
		order := r.order(1)
		r.do(r.ensureGrounds, r.ensure(order, new(cloud.Instance)))
		spoil(r.delete(order))
		r.do(r.delete(order))
		r.wantMachines(0)
		r.do(r.deleteGrounds)
	})
}
