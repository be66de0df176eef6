package plan

import (
	"fmt"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// forConsent begins the purpose of a wait for consent.
const forConsent = "for consent to "

// A permit is a grant made quick to ask. Its zero value allows everything.
type permit struct {
	view                       *model.View
	grant                      *model.Grant
	destroy, resources, waived map[string]bool
}

func newPermit(view *model.View, grant *model.Grant) permit {
	if grant == nil {
		return permit{}
	}
	return permit{view, grant, setOf(grant.Destroy), setOf(grant.Resources), setOf(grant.Waived)}
}

// refuses returns the wait for consent that takes the place of a step beyond the grant.
func (p permit) refuses(step model.Step) *Wait {
	if p.grant == nil {
		return nil
	}
	for _, guard := range step.Waives {
		if !p.waived[guard] {
			return p.consent(step, api.RiskOutage, guard+" cannot hold without it")
		}
	}
	switch {
	case step.Risk != "" && !p.resources[resourceKey(step)]:
		return p.consent(step, step.Risk, "that was not in the approved plan")
	case step.Final && !p.destroy[step.Node]:
		return p.consent(step, api.RiskDataLoss, "its removal was not in the approved plan")
	case step.Action == model.SetAside && p.grant.Restore != p.view.Target.Restore.Generation:
		return p.consent(step, api.RiskDataLoss, "the restore was not in the approved plan")
	}
	return nil
}

func (p permit) consent(step model.Step, risk api.Risk, reason string) *Wait {
	return &Wait{Wait: api.Wait{
		Node: step.Node, For: forConsent + Title(step), Reason: reason,
		Remedy: fmt.Sprintf("Review the plan and approve it: drover apply -f FILE --allow %s:%s", risk, p.view.Name),
	}}
}

// resourceKey names a risky step in a grant. Consent to ensure a resource is none to delete it.
func resourceKey(step model.Step) string {
	if step.Final {
		return "give up the data of " + step.Node
	}
	return string(step.Action) + " " + step.Resource.ID
}

// Title names a step for people, as in "restart main-2".
func Title(step model.Step) string {
	switch {
	case step.Shares:
		return string(step.Action) + " " + string(step.Member)
	case step.Node != "":
		return string(step.Action) + " " + step.Node
	case step.Resource.ID != "":
		return resourceKey(step)
	case step.Stranger != "":
		return "remove member " + step.Stranger
	}
	return string(step.Action)
}
