package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

const (
	// eventPage is how many events are asked for at once.
	eventPage = 500
	// mostNamed is how many operations fit in a query's URL. The events of more are picked out here.
	mostNamed = 100
	// heartbeat is how often operations are read when no event says that they have changed.
	heartbeat = time.Second
	// watcherBeats is how many heartbeats another process gets to take up an interrupted operation.
	watcherBeats = 3
	// adopterBeats is the same for a command that takes it up itself, which on PostgreSQL must
	// first outwait the lease of the one that died.
	adopterBeats = 30
)

// over reports whether an operation has come to rest.
func over(operation api.Operation) bool {
	return operation.State.Ended() || operation.State == api.OperationPaused
}

// lastEvent returns the ID that the events of whatever is begun next will come after.
func lastEvent(ctx context.Context, service api.Service) (int64, error) {
	events, err := service.Events(ctx, api.EventQuery{Latest: true, Limit: 1})
	if err != nil || len(events) == 0 {
		return 0, err
	}
	return events[0].ID, nil
}

// A follower keeps operations up to date, and shows their progress.
type follower struct {
	service    api.Service
	progress   *progress
	operations []api.Operation
	places     map[string]int
	after      int64
	// orphaned counts the heartbeats in a row at which no process was running each operation.
	orphaned []int
	beats    int
	// remote is set if a server runs them, and so takes up any that is interrupted.
	remote bool
	outage outage
}

// follow shows the events after the given one, and updates operations until none is being run.
// Its error is context.DeadlineExceeded if the timeout, unless zero, runs out first.
func (a *app) follow(ctx context.Context, service api.Service, operations []api.Operation, after int64, timeout time.Duration, beats int) error {
	f := &follower{
		service: service, progress: a.newProgress(len(operations) > 1), operations: operations, after: after,
		places: map[string]int{}, orphaned: make([]int, len(operations)), remote: a.remote(), beats: beats,
	}
	defer f.progress.live.Close()
	for i, operation := range operations {
		f.places[operation.ID] = i
	}
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := f.run(limited)
	for f.remote && f.outage.outlast(limited, err) {
		err = f.run(limited)
	}
	if err == nil || limited.Err() == nil {
		return err
	}
	// Say where things stand now, not where they were last seen.
	closing, cancel := parting(ctx)
	defer cancel()
	if f.readAll(closing) == nil && !f.unfinished() {
		return nil
	}
	return limited.Err()
}

// parting gives a command that must stop a moment for its last words.
func parting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}

func (f *follower) run(ctx context.Context) error {
	beat := time.Now()
	for f.unfinished() {
		f.progress.state(f.operations)
		changed, err := f.listen(ctx, heartbeat)
		if err == nil && len(changed) == 0 && len(f.operations) > mostNamed && !f.remote {
			err = f.askForTrouble(ctx)
		}
		if err != nil {
			return err
		}
		if f.outage = (outage{}); len(changed) == 0 && !f.crowded() || time.Since(beat) >= f.interval() {
			beat, err = time.Now(), f.readAll(ctx)
		} else if !f.crowded() {
			err = f.read(ctx, changed)
		}
		if err != nil {
			return err
		}
	}
	_, err := f.listen(ctx, 0) // An operation can be seen to end before its last events are.
	return err
}

// crowded reports whether there are too many operations to ask a server about each as it moves.
func (f *follower) crowded() bool { return f.remote && len(f.operations) > mostNamed }

func (f *follower) interval() time.Duration {
	if f.crowded() {
		return heartbeat * time.Duration(1+len(f.operations)/api.MaxPageSize)
	}
	return heartbeat
}

func (f *follower) unfinished() bool {
	for i, operation := range f.operations {
		if !over(operation) && (f.remote || f.orphaned[i] < f.beats) {
			return true
		}
	}
	return false
}

// listen shows new events, and returns the places of the operations that they are about.
func (f *follower) listen(ctx context.Context, wait time.Duration) ([]int, error) {
	query := api.EventQuery{Limit: eventPage, Wait: wait}
	if len(f.places) <= mostNamed {
		query.Operations = sortedKeys(f.places)
	}
	var changed []int
	for {
		query.After = f.after
		events, err := f.service.Events(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			f.after = event.ID
			if place, ok := f.places[event.Operation]; ok {
				f.progress.event(event)
				changed = append(changed, place)
			}
		}
		if len(events) < eventPage {
			slices.Sort(changed)
			return slices.Compact(changed), nil
		}
		query.Wait = 0
	}
}

// askForTrouble waits for some operations by name, since only then does the service say that it
// cannot record their events, as on a full disk.
func (f *follower) askForTrouble(ctx context.Context) error {
	ids := operationIDs(slices.DeleteFunc(slices.Clone(f.operations), over))
	_, err := f.service.Events(ctx, api.EventQuery{Operations: ids[:min(len(ids), mostNamed)], After: f.after, Limit: 1, Wait: time.Millisecond})
	return err
}

func (f *follower) read(ctx context.Context, places []int) error {
	for _, place := range places {
		operation, err := f.service.Operation(ctx, f.operations[place].ID)
		if err != nil {
			return err
		}
		f.operations[place] = operation
	}
	return nil
}

// readPages reads from the newest operation back to the oldest that was unfinished.
func (f *follower) readPages(ctx context.Context, resources api.Resources, left int) error {
	for query := (api.OperationQuery{Page: api.Page{Limit: api.MaxPageSize}}); ; {
		page, err := resources.OperationPage(ctx, query)
		for _, operation := range page.Operations {
			if place, ok := f.places[operation.ID]; ok && !over(f.operations[place]) {
				f.operations[place], left = operation, left-1
			}
		}
		if query.After = page.Next; err != nil || left == 0 || page.Next == "" {
			return err
		}
	}
}

func (f *follower) readAll(ctx context.Context) error {
	var places []int
	for i, operation := range f.operations {
		if !over(operation) {
			places = append(places, i)
		}
	}
	if resources, ok := f.service.(api.Resources); ok && f.remote && len(places) > mostNamed {
		return f.readPages(ctx, resources, len(places))
	}
	err := f.read(ctx, places)
	for _, place := range places {
		if f.orphaned[place]++; !f.operations[place].Interrupted {
			f.orphaned[place] = 0
		}
	}
	return err
}

func timedOut(err error) bool { return errors.Is(err, context.DeadlineExceeded) }
