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
	r.rounds(crash, func(spoil spoiler) {
		r.nextCluster()
		round(spoil)
		r.wantNothing()
	})
}

// atEachRequestFor crashes a call about a machine that is whole. The rounds share their grounds, which are slow to make.
func (r *trial) atEachRequestFor(round func(order cloud.Order, spoil spoiler)) {
	r.do(r.ensureGrounds)
	grounds, number := r.census(), 0
	r.rounds(true, func(spoil spoiler) {
		var made cloud.Instance
		number++
		order := r.order(number)
		r.do(r.ensure(order, &made))
		order.CloudID = made.ID
		round(order, spoil)
		r.wantMachines(0)
		r.wantCensus(grounds)
	})
	r.do(r.deleteGrounds)
	r.wantNothing()
}

func (r *trial) rounds(crash bool, round func(spoil spoiler)) {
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
			fault = Fault{Call: number, After: after}
			round(func(do call) { sprung = r.under(fault, crash, do) })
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
	r.atEachRequestFor(func(order cloud.Order, spoil spoiler) {
		var now cloud.Instance
		order = r.larger(order)
		spoil(r.reshape(order, &now))
		r.do(r.reshape(order, &now))
		r.wantMachines(1)
		r.wantShape(order, now)
		r.do(r.delete(order))
	})
}

func crashInDelete(r *trial) {
	r.atEachRequestFor(func(order cloud.Order, spoil spoiler) {
		spoil(r.delete(order))
		r.do(r.delete(order))
	})
}
