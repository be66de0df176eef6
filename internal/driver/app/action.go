package app

import (
	"context"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Actions implements driver.Packaged.
func (d *Driver) Actions(spec api.Spec) ([]api.Action, error) {
	pkg, err := d.packageOf(spec)
	if err != nil {
		return nil, err
	}
	actions := []api.Action{}
	for _, name := range sortedKeys(pkg.Actions) {
		actions = append(actions, api.Action{Name: name, Description: pkg.Actions[name].Description, Params: pkg.Actions[name].Params})
	}
	return actions, nil
}

// Act implements driver.Packaged. It stops at the first member on which the action fails.
func (d *Driver) Act(ctx context.Context, from driver.Session, view *model.View, call api.ActionCall) (api.ActionResult, error) {
	result := api.ActionResult{Runs: []api.ActionRun{}}
	s, err := sessionOf(from)
	if err != nil {
		return result, err
	}
	c, err := d.cluster(view)
	if err != nil {
		return result, err
	}
	action, known := c.pkg.Actions[call.Action]
	if !known {
		return result, api.Errorf(api.CodeNotFound, "%s has no action %q; %s", view.Name, call.Action, model.Suggest(call.Action, sortedKeys(c.pkg.Actions)))
	}
	o := occasion{hook: pack.HookName(call.Action), reason: reasonAction, instance: strconv.FormatInt(time.Now().UnixNano(), 10)}
	if o.env, err = params(action, call.Params); err != nil {
		return result, err
	}
	members, err := c.actors(action, call.Node)
	if err != nil {
		return result, err
	}
	for _, m := range members {
		run := api.ActionRun{Node: m.node.Name}
		err := patiently(ctx, action.Limit(), func() (repeatable bool, err error) {
			run.Output, err = s.run(ctx, c, m, &action.Hook, o, nil)
			return true, err
		})
		if err != nil {
			return result, err
		}
		result.Runs = append(result.Runs, run)
	}
	return result, nil
}

func params(action pack.Action, given map[string]string) (map[string]string, error) {
	env := map[string]string{}
	for _, values := range []map[string]string{action.Params, given} {
		for _, name := range sortedKeys(values) {
			if _, known := action.Params[name]; !known {
				return nil, api.Errorf(api.CodeInvalid, "the action has no parameter %q; %s", name, model.Suggest(name, sortedKeys(action.Params)))
			}
			if err := (&pack.Setting{Multiline: true}).Check(values[name]); err != nil {
				return nil, api.Errorf(api.CodeInvalid, "the parameter %s: %v", name, err)
			}
			env["DROVER_PARAM_"+pack.Variable(name)] = values[name]
		}
	}
	return env, nil
}

func (c *cluster) actors(action pack.Action, node string) ([]*member, error) {
	if node == "" {
		members, err := c.choose(action.Role, action.On, nil)
		if err != nil {
			return nil, api.Errorf(api.CodeUnavailable, "%v", err).WithRemedy("See drover status %s.", c.Name)
		}
		return members, nil
	}
	var nodes []string
	for _, m := range c.members[action.Role] {
		if nodes = append(nodes, m.node.Name); m.node.Name == node {
			return []*member{m}, nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "no node %q has the role %s; %s", node, action.Role, model.Suggest(node, nodes))
}
