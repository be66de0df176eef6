package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Fleet is what Drover does with many clusters at once. Client implements it. A rollout's name
// means the newest that has it.
type Fleet interface {
	// PlanRollout plans every target, and changes nothing.
	PlanRollout(ctx context.Context, spec RolloutSpec) (RolloutPlan, error)
	// StartRollout returns the unfinished rollout of that name, if it has the same spec.
	StartRollout(ctx context.Context, spec RolloutSpec) (Rollout, error)
	// Rollouts lists them newest first. Like Rollout, it leaves out the targets.
	Rollouts(ctx context.Context) ([]Rollout, error)
	Rollout(ctx context.Context, name string) (Rollout, error)
	RolloutTargets(ctx context.Context, name string, query TargetQuery) ([]RolloutTarget, error)
	// SteerRollout returns the rollout to follow, which after a rollback is a new one.
	SteerRollout(ctx context.Context, name string, verb RolloutVerb, options Steering) (Rollout, error)
	// Deliveries lists each webhook's notifications after so many. A limit of zero means all.
	Deliveries(ctx context.Context, name string, after, limit int) ([]Delivery, error)

	// Calendar is the project's, or with everyProject the one that binds all projects.
	Calendar(ctx context.Context, everyProject bool) (Calendar, error)
	SetCalendar(ctx context.Context, everyProject bool, calendar Calendar) (Calendar, error)
	// NextWindow returns the cluster's that is open, or else its next.
	NextWindow(ctx context.Context, cluster string) (Opening, error)
}

var _ Fleet = (*Client)(nil)

// A RolloutList is the body that lists rollouts.
type RolloutList struct {
	Rollouts []Rollout `json:"rollouts"`
}

// A TargetList is the body that lists a rollout's targets.
type TargetList struct {
	Targets []RolloutTarget `json:"targets"`
}

// A DeliveryList is the body that lists a rollout's notifications.
type DeliveryList struct {
	Notifications []Delivery `json:"notifications"`
}

// PlanRollout implements Fleet.
func (c *Client) PlanRollout(ctx context.Context, spec RolloutSpec) (RolloutPlan, error) {
	return receive[RolloutPlan](ctx, c, withJSON(newCall(http.MethodPost, "rollout-plans").harmless(), spec))
}

// StartRollout implements Fleet.
func (c *Client) StartRollout(ctx context.Context, spec RolloutSpec) (Rollout, error) {
	return receive[Rollout](ctx, c, withJSON(newCall(http.MethodPost, "rollouts"), spec))
}

// Rollouts implements Fleet.
func (c *Client) Rollouts(ctx context.Context) ([]Rollout, error) {
	list, err := receive[RolloutList](ctx, c, newCall(http.MethodGet, "rollouts"))
	return list.Rollouts, err
}

// Rollout implements Fleet.
func (c *Client) Rollout(ctx context.Context, name string) (Rollout, error) {
	return receive[Rollout](ctx, c, newCall(http.MethodGet, "rollouts", name).withQuery(url.Values{"summary": {"true"}}))
}

// RolloutTargets implements Fleet.
func (c *Client) RolloutTargets(ctx context.Context, name string, query TargetQuery) ([]RolloutTarget, error) {
	list, err := receive[TargetList](ctx, c, newCall(http.MethodGet, "rollouts", name, "targets").withQuery(url.Values{
		"state": {string(query.State)}, "cluster": {query.Cluster}, "after": {strconv.Itoa(query.After)}, "limit": {strconv.Itoa(query.Limit)},
	}))
	return list.Targets, err
}

// SteerRollout implements Fleet.
func (c *Client) SteerRollout(ctx context.Context, name string, verb RolloutVerb, options Steering) (Rollout, error) {
	return receive[Rollout](ctx, c, withJSON(newCall(http.MethodPost, "rollouts", name, string(verb)), options))
}

// Deliveries implements Fleet.
func (c *Client) Deliveries(ctx context.Context, name string, after, limit int) ([]Delivery, error) {
	list, err := receive[DeliveryList](ctx, c, newCall(http.MethodGet, "rollouts", name, "notifications").withQuery(url.Values{
		"after": {strconv.Itoa(after)}, "limit": {strconv.Itoa(limit)},
	}))
	return list.Notifications, err
}

func calendarCall(method string, everyProject bool) call {
	if everyProject {
		return wideCall(method, "calendar")
	}
	return newCall(method, "calendar")
}

// Calendar implements Fleet.
func (c *Client) Calendar(ctx context.Context, everyProject bool) (Calendar, error) {
	return receive[Calendar](ctx, c, calendarCall(http.MethodGet, everyProject))
}

// SetCalendar implements Fleet.
func (c *Client) SetCalendar(ctx context.Context, everyProject bool, calendar Calendar) (Calendar, error) {
	return receive[Calendar](ctx, c, withJSON(calendarCall(http.MethodPut, everyProject), calendar))
}

// NextWindow implements Fleet.
func (c *Client) NextWindow(ctx context.Context, cluster string) (Opening, error) {
	return receive[Opening](ctx, c, newCall(http.MethodGet, "clusters", cluster, "window"))
}
