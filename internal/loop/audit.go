package loop

import (
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// audit checks a batch against the grant. It shares no code with the planner, so that a fault
// there cannot destroy what nobody agreed to.
func audit(view *model.View, grant model.Grant, steps []model.Step) error {
	doomed := make(map[string]bool, len(grant.Destroy))
	for _, node := range grant.Destroy {
		doomed[node] = true
	}
	for _, node := range view.Target.Nodes {
		delete(doomed, node.Name)
	}
	machines := len(view.State.Machines)
	for _, step := range steps {
		allowed := !slices.ContainsFunc(step.Waives, func(guard string) bool { return !slices.Contains(grant.Waived, guard) })
		switch step.Action {
		case model.CreateMachine:
			if _, recorded := view.State.Machines[step.Node]; !recorded {
				machines++
			}
			allowed = allowed && !view.Target.Delete && machines <= grant.MaxMachines
		case model.DeleteMachine, model.Forsake:
			_, stray := view.State.Strays[step.Node]
			allowed = allowed && (doomed[step.Node] || step.Stray && stray)
		case model.EnsureGrounds:
			allowed = allowed && !view.Target.Delete
		case model.PowerOff:
			allowed = allowed && view.Target.Stopped
		case model.Leave:
			vote := view.Facts.Groups[step.Role].Seats[step.Member] == model.Seated
			allowed = allowed && (!vote || doomed[step.Node])
		case model.SetAside:
			allowed = allowed && grant.Restore == view.Target.Restore.Generation
		case model.EnsureResource:
			allowed = allowed && (step.Resource.EnsureRisk == "" || slices.Contains(grant.Resources, plan.Title(step)))
		case model.DeleteResource:
			allowed = allowed && (step.Resource.DeleteRisk == "" || slices.Contains(grant.Resources, plan.Title(step)))
		default:
		}
		if !allowed {
			return api.Errorf(api.CodeInternal, "the planner chose to %s, which was not approved; nothing was done", plan.Title(step)).
				WithRemedy("This is a fault in Drover. Please report it with the output of drover events %s.", view.Name)
		}
	}
	return nil
}
