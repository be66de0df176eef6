package node

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/drain"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const parallelLooks = 64

// A look is one running member, and what it says.
type look struct {
	machine
	id    model.MemberID
	facts model.MemberFacts
	// clock is the time on its machine, if it said.
	clock time.Time
	// warning is what a healthy member says is wrong with its host.
	warning string
}

// Observe adds what workers and their Nodes say to the view's facts. The client is nil if no API
// server answers.
func Observe(ctx context.Context, in Input, network driver.Network, client *kube.Client) {
	facts := &in.View.Facts
	var looks []*look
	for _, node := range in.Nodes {
		for _, name := range Names() {
			if id := model.NewMemberID(node.Name, name); facts.Members[id].Process.State == model.ProcessRunning {
				looks = append(looks, &look{machine: in.machine(node), id: id, facts: facts.Members[id]})
			}
		}
	}
	var (
		asks    together.ErrGroup
		book    *register
		missing bool
	)
	asks.SetLimit(parallelLooks)
	if client != nil && slices.ContainsFunc(in.Nodes, IsWorker) {
		asks.Go(func() error { book = readRegister(ctx, client); return nil })
		asks.Go(func() error { missing = in.objectsMissing(ctx, client); return nil })
	}
	for _, l := range looks {
		asks.Go(func() error { l.ask(ctx, network); return nil })
	}
	_ = asks.Wait() // None of them fails.
	for _, l := range looks {
		if l.id.Name() == Kubelet && l.facts.Health == model.Healthy {
			book.judge(l)
		}
		facts.Members[l.id] = l.facts
		if l.warning != "" {
			facts.Warnings = append(facts.Warnings, "on "+l.node.Name+" "+l.warning)
		}
	}
	if missing {
		facts.Resources[ObjectsResource] = drifted
	}
	if book == nil {
		client = nil
	} else {
		in.observeNodes(book)
	}
	in.observeDrains(ctx, client)
}

func (in Input) observeNodes(book *register) {
	facts := &in.View.Facts
	group := model.Group{Seats: map[model.MemberID]model.Seat{}}
	for _, node := range in.workers() {
		registered, seated := book.nodes[node.Name]
		if !seated {
			continue
		}
		group.Seats[model.NewMemberID(node.Name, Kubelet)] = model.Seated
		wish := in.wish(node)
		facts.Resources[nodeResource(node.Name)] = model.Digest(wish)
		if wish.patch(registered.Node) != nil {
			facts.Resources[nodeResource(node.Name)] = drifted
		}
	}
	facts.Groups[Kubelet] = group
}

func (in Input) observeDrains(ctx context.Context, client *kube.Client) {
	var kubelets []model.MemberID
	for _, node := range in.workers() {
		if in.View.State.Machines[node.Name].Created {
			kubelets = append(kubelets, model.NewMemberID(node.Name, Kubelet))
		}
	}
	if err := (drain.Drainer{Client: client, Now: time.Now}).Observe(ctx, in.View, kubelets); err != nil {
		// A node that is cordoned would count as serving, so no guard may be judged on these facts.
		delete(in.View.Facts.Groups, Kubelet)
		in.View.Facts.Warnings = append(in.View.Facts.Warnings, "the workers' pods cannot be listed: "+err.Error())
		for _, id := range kubelets {
			if facts := in.View.Facts.Members[id]; facts.Health == model.Healthy {
				facts.Health, facts.Detail = model.HealthUnknown, "its pods cannot be listed"
				in.View.Facts.Members[id] = facts
			}
		}
	}
}
