package api

import (
	"context"
	"net/http"
)

// An Actor runs the custom actions of clusters' packages. Its errors are *Error.
type Actor interface {
	// Actions lists a cluster's, by name.
	Actions(ctx context.Context, cluster string) (ActionList, error)
	// RunAction runs one, once, and returns when it has ended. It is no operation: nothing resumes it.
	RunAction(ctx context.Context, cluster string, call ActionCall) (ActionResult, error)
}

// An Action is a script that a package offers.
type Action struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Params gives the default of each value that it can be given.
	Params map[string]string `json:"params,omitempty"`
}

// An ActionList is the answer to Actor.Actions.
type ActionList struct {
	Actions []Action `json:"actions"`
}

// An ActionCall asks for an action to be run.
type ActionCall struct {
	Action string `json:"action"`
	// Node, if set, takes the place of the members that the package would choose.
	Node   string            `json:"node,omitempty"`
	Params map[string]string `json:"params,omitempty"`
}

// An ActionResult holds what an action printed on each node, in the order in which it ran.
type ActionResult struct {
	Runs []ActionRun `json:"runs"`
}

// An ActionRun is the end of what an action printed on one node, without secrets.
type ActionRun struct {
	Node   string `json:"node"`
	Output string `json:"output"`
}

var _ Actor = (*Client)(nil)

// Actions lists a cluster's custom actions.
func (c *Client) Actions(ctx context.Context, cluster string) (ActionList, error) {
	return receive[ActionList](ctx, c, newCall(http.MethodGet, "clusters", cluster, "actions"))
}

// RunAction runs one of a cluster's custom actions.
func (c *Client) RunAction(ctx context.Context, cluster string, action ActionCall) (ActionResult, error) {
	return receive[ActionResult](ctx, c, withJSON(newCall(http.MethodPost, "clusters", cluster, "actions"), action))
}
