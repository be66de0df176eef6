package world

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
)

// Logs streams a member's log without secrets. The query's node may also be NODE/MEMBER.
func (w *World) Logs(ctx context.Context, view *model.View, query api.LogQuery) (io.ReadCloser, error) {
	node, member, _ := strings.Cut(query.Node, "/")
	machine, err := MachineOf(view, node)
	if err != nil {
		return nil, err
	}
	node = machine.Node.Name
	redactor, err := w.ring.Redactor(ctx, view)
	if err != nil {
		return nil, err
	}
	state, err := w.links.state(ctx, machine)
	if err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "%s cannot be reached: %s", node, redactor.Text(err.Error()))
	}
	if member, err = chooseMember(node, cmp.Or(query.Member, member), slices.Sorted(maps.Keys(state.Members))); err != nil {
		return nil, err
	}
	agent, err := w.links.get(ctx, machine)
	if err != nil {
		return nil, err
	}
	log, err := agent.Logs(ctx, member, query.Lines, query.Follow)
	if err != nil {
		return nil, redactor.Error(err)
	}
	return struct {
		io.Reader
		io.Closer
	}{redactor.Reader(log), log}, nil
}

func chooseMember(node, member string, members []string) (string, error) {
	switch {
	case slices.Contains(members, member):
		return member, nil
	case len(members) == 0:
		return "", api.Errorf(api.CodeNotFound, "nothing has run on %s yet, so it has no log", node)
	case member != "":
		return "", api.Errorf(api.CodeNotFound, "%s has no member %q; %s", node, member, model.Suggest(member, members))
	case len(members) > 1:
		return "", api.Errorf(api.CodeInvalid, "%s has several members: %s", node, strings.Join(members, ", ")).
			WithRemedy("Name one, as in %s/%s.", node, members[0])
	}
	return members[0], nil
}

// MachineOf finds the machine of a node that a person named, or gave its host's address for.
func MachineOf(view *model.View, node string) (model.Machine, error) {
	names := Nodes(view.Target, view.State)
	at := slices.Index(names, node)
	if at < 0 && node != "" {
		at = slices.IndexFunc(names, func(name string) bool { return view.State.Machines[name].Node.Host == api.HostID(node) })
	}
	if at < 0 {
		return model.Machine{}, api.Errorf(api.CodeNotFound, "%s has no node %q; %s", view.Name, node, model.Suggest(node, names))
	}
	machine := view.State.Machines[names[at]]
	if !machine.Created {
		return machine, api.Errorf(api.CodeNotFound, "%s has no machine yet", names[at]).WithRemedy("To see why: drover why %s", view.Name)
	}
	return machine, nil
}

// Nodes names a cluster's nodes: the target's, then those on their way out.
func Nodes(target model.Target, state model.State) []string {
	names := make([]string, 0, len(target.Nodes))
	leaving := maps.Clone(state.Machines)
	for _, node := range target.Nodes {
		names = append(names, node.Name)
		delete(leaving, node.Name)
	}
	return append(names, slices.Sorted(maps.Keys(leaving))...)
}

// redactorFor falls back on hiding private keys alone when the secrets cannot be read, and then
// reports false.
func (w *World) redactorFor(ctx context.Context, view *model.View) (*keys.Redactor, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.redactor == nil || w.redacted != view.Target.Serial {
		redactor, err := w.ring.Redactor(ctx, view)
		if err != nil {
			return keys.NewRedactor(nil), false
		}
		w.redactor, w.redacted = redactor, view.Target.Serial
	}
	return w.redactor, true
}

func (w *World) redactError(ctx context.Context, view *model.View, err error) error {
	if errors.Is(err, model.ErrFenced) {
		return err
	}
	redactor, _ := w.redactorFor(ctx, view)
	return redactor.Error(err)
}

// redactFacts reads the secrets only if there is text, which a healthy cluster has none of.
func (w *World) redactFacts(ctx context.Context, view *model.View, facts *model.Facts) {
	var redactor *keys.Redactor
	var complete bool
	clean := func(text string) string {
		if text == "" {
			return ""
		}
		if redactor == nil {
			redactor, complete = w.redactorFor(ctx, view)
		}
		return redactor.Text(text)
	}
	for node, machine := range facts.Machines {
		machine.Problem = clean(machine.Problem)
		facts.Machines[node] = machine
	}
	for id, member := range facts.Members {
		member.Detail, member.Process.Exit, member.Process.Log = clean(member.Detail), clean(member.Process.Exit), clean(member.Process.Log)
		if member.Process.Log != "" && !complete {
			member.Process.Log = "(withheld, since the secrets to hide in it cannot be read)"
		}
		facts.Members[id] = member
	}
	for i, warning := range facts.Warnings {
		facts.Warnings[i] = clean(warning)
	}
}
