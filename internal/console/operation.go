package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

// mostTimelineEvents are the newest that an operation's page is drawn from.
const mostTimelineEvents = 1000

func (v *visit) operations() (page, error) {
	query := api.OperationQuery{Cluster: v.field("cluster"), Page: api.Page{After: v.field("after"), Limit: rowsPerPage}}
	list, err := v.client.OperationPage(v.ctx, query)
	return page{view: "operations", Title: "Operations", Section: "operations", Live: true, Data: struct {
		api.OperationList
		api.OperationQuery
	}{list, query}}, err
}

type operationView struct {
	api.Operation
	Lanes []lane
	// Notes are the events that belong to no step, newest first.
	Notes []api.Event
	// Length is the time that the timeline covers. Cut is set if it lacks the first steps.
	Length time.Duration
	Cut    bool
	// Consents are those that a retry has asked for, with its Refusal.
	Consents []consent
	Refusal  *api.Error
}

// A lane holds the steps of one node, or with no name those of the cluster.
type lane struct {
	Node  string
	Steps []*timedStep
}

type timedStep struct {
	api.Progress
	// State is running, done, failed, or stopped if the operation ended first.
	State, Problem string
	Ended          time.Time
	Bar            stretch
}

// Retryable reports whether there is anything to take up.
func (o operationView) Retryable() bool {
	return o.Interrupted || o.State == api.OperationPaused || o.State == api.OperationFailed || o.State == api.OperationCanceled
}

func (v *visit) readOperation() (view operationView, err error) {
	if view.Operation, err = v.client.Operation(v.ctx, v.r.PathValue("id")); err != nil {
		return view, err
	}
	events, err := v.client.Events(v.ctx, api.EventQuery{Operations: []string{view.ID}, Latest: true, Limit: mostTimelineEvents})
	view.Cut = len(events) == mostTimelineEvents
	view.draw(events, time.Now())
	return view, err
}

func (o operationView) page() page {
	return page{
		view: "operation", Title: capital(o.Cause) + " · " + o.Cluster, Section: "operations", Data: o,
		Live: o.Refusal == nil, follows: api.EventQuery{Operations: []string{o.ID}},
	}
}

func (v *visit) operation() (page, error) {
	view, err := v.readOperation()
	return view.page(), err
}

func (o *operationView) draw(events []api.Event, now time.Time) {
	open, end := "running", cmp.Or(o.Finished, now)
	if (o.State.Ended() || o.State == api.OperationPaused || o.Interrupted) && len(events) > 0 {
		open, end = "stopped", events[len(events)-1].Time
	}
	var steps []*timedStep
	byNumber := map[int]*timedStep{}
	for _, event := range events {
		if event.Step == nil {
			o.Notes = append(o.Notes, event)
			continue
		}
		step := byNumber[event.Step.Number]
		if step == nil {
			step = &timedStep{Progress: *event.Step, State: open, Ended: end}
			byNumber[step.Number], steps = step, append(steps, step)
		}
		switch event.Type {
		case api.EventStepDone:
			step.State, step.Ended = "done", event.Time
		case api.EventStepFailed:
			step.State, step.Ended, step.Problem = "failed", event.Time, event.Message
		default:
		}
	}
	slices.Reverse(o.Notes)
	o.arrange(steps)
}

// arrange puts steps into lanes, in the order in which their nodes were first touched.
func (o *operationView) arrange(steps []*timedStep) {
	if len(steps) == 0 {
		return
	}
	// A long wait after the last step would squeeze them all into a corner.
	start, end := steps[0].Started, slices.MaxFunc(steps, func(a, b *timedStep) int { return a.Ended.Compare(b.Ended) }).Ended
	o.Length = max(end.Sub(start), time.Millisecond)
	whole := o.Length.Seconds()
	for _, step := range steps {
		width := min(max(step.Ended.Sub(step.Started).Seconds(), whole/100), whole)
		step.Bar = stretch{toneOf(step.State), percent(max(min(step.Started.Sub(start).Seconds(), whole-width), 0), whole), percent(width, whole)}
		at := slices.IndexFunc(o.Lanes, func(l lane) bool { return l.Node == step.Node })
		if at < 0 {
			at, o.Lanes = len(o.Lanes), append(o.Lanes, lane{Node: step.Node})
		}
		o.Lanes[at].Steps = append(o.Lanes[at].Steps, step)
	}
}

func (v *visit) cancelOperation() (page, error) {
	operation, err := v.client.Cancel(v.ctx, v.r.PathValue("id"))
	return page{redirect: v.path("operations", operation.ID)}, err
}

func (v *visit) retryOperation() (page, error) {
	operation, err := v.client.Retry(v.ctx, v.r.PathValue("id"), v.r.PostForm["allow"])
	if !api.HasCode(err, api.CodeConsent) {
		return page{redirect: v.path("operations", operation.ID)}, err
	}
	refusal := api.AsError(err)
	// A retry has no plan to ask for. Its refusal ends with what it lacks.
	_, lacking, _ := strings.Cut(refusal.Remedy, "--allow ")
	view, err := v.readOperation()
	for _, entry := range slices.Concat(v.r.PostForm["allow"], strings.Split(lacking, ",")) {
		if risk, cluster, whole := strings.Cut(entry, ":"); whole {
			view.Consents, refusal.Remedy = append(view.Consents, consent{Risk: api.Risk(risk), Cluster: cluster}), ""
		}
	}
	view.Refusal = refusal
	return view.page(), err
}
