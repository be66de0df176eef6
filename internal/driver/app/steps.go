package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Do runs the hook of a step. A step whose hook the package lacks succeeds.
func (s *session) Do(ctx context.Context, view *model.View, step model.Step) error {
	c, err := s.driver.cluster(view)
	if err != nil {
		return err
	}
	if step.Action == model.EnsureResource {
		return s.ensure(ctx, c, step.Resource)
	}
	m := c.byID[step.Member]
	if m == nil {
		return api.Errorf(api.CodeInternal, "the step %q names no member of the package", step.Action)
	}
	// Steps that come round again are told apart by the revision, and by the run of the member.
	o := occasion{reason: c.whyStopped(m), subject: m, instance: fmt.Sprint(c.Target.Revision, c.Facts.Members[m.id].Process.PID)}
	switch step.Action {
	case model.Promote:
		return s.runOn(ctx, c, m.roleName, m, occasion{hook: pack.Join, reason: reasonAdd, subject: m})
	case model.Leave:
		return s.runOn(ctx, c, m.roleName, nil, occasion{hook: pack.Leave, reason: reasonRemove, subject: m})
	case model.MoveLeader:
		o.hook, o.subject = pack.HandOver, c.byID[step.To]
	case model.Drain:
		if err := s.handOverForGood(ctx, c, m, o); err != nil {
			return err
		}
		o.hook = pack.Drain
	case model.Resume:
		o.hook = pack.Resume
	case model.Reload:
		o.hook, o.reason, o.instance = pack.Reload, reasonSettings, o.instance+c.Facts.Members[m.id].Process.Staged
		return s.reload(ctx, c, m, o)
	default:
		return api.Errorf(api.CodeInternal, "a package has no step %q", step.Action)
	}
	return s.runOn(ctx, c, m.roleName, m, o)
}

func (c *cluster) whyStopped(m *member) reason {
	from := c.State.Marks[versionMark]
	switch {
	case m.leaving:
		return reasonRemove
	case slices.Contains(c.Target.Out, m.node.Name):
		return reasonOut
	case from != "" && from != c.Target.Spec.Version || m.marks.Version != c.Target.Spec.Version:
		return reasonUpgrade
	}
	return reasonRestart
}

// reload blames a change only for a member that serves. One that does not run reads its files when it starts.
func (s *session) reload(ctx context.Context, c *cluster, m *member, o occasion) error {
	if !c.running(m) {
		return nil
	}
	err := s.runOn(ctx, c, m.roleName, m, o)
	switch {
	case err == nil || c.healthy(m) && !m.leaving || ctx.Err() != nil:
		return err
	case m.leaving:
		return nil
	case api.HasCode(err, api.CodeFailed):
		return model.NotYetf("%s is not ready, and %s", m.node.Name, api.AsError(err).Message)
	}
	return err
}

// handOverForGood passes on the lead of a member that is removed, once no other leaver could take it.
func (s *session) handOverForGood(ctx context.Context, c *cluster, m *member, o occasion) error {
	if !m.leaving || m.role.Hooks[pack.HandOver] == nil || m.role.Guard == pack.Quorum || c.leader(m.roleName) != m || c.wanted(m.roleName) == 0 {
		return nil
	}
	for _, other := range c.members[m.roleName] {
		// One that has yet to drain may be waiting for this one's turn to end.
		if other != m && other.leaving && c.Facts.Members[other.id].Empty && (c.running(other) || m.role.Hooks[pack.Leave] != nil && other.peer.Joined) {
			return model.NotYetf("%s keeps the lead until %s has gone", m.node.Name, other.node.Name)
		}
	}
	heirs := c.staying(m.roleName)
	at := slices.IndexFunc(heirs, c.healthy)
	if at < 0 {
		return model.NotYetf("no member that stays is ready to take the lead from %s", m.node.Name)
	}
	o.hook, o.subject = pack.HandOver, heirs[at]
	return s.runOn(ctx, c, m.roleName, m, o)
}

func (s *session) ensure(ctx context.Context, c *cluster, resource model.Resource) error {
	hook, of, _ := strings.Cut(resource.ID, "/")
	switch m := c.byID[model.MemberID(of)]; pack.HookName(hook) {
	case pack.Init:
		return s.runOn(ctx, c, of, nil, occasion{hook: pack.Init, reason: reasonCreate})
	case pack.Upgrade:
		return s.runOn(ctx, c, of, nil, occasion{hook: pack.Upgrade, reason: reasonUpgrade, instance: resource.Digest})
	case pack.Join:
		return s.runOn(ctx, c, m.roleName, m, occasion{hook: pack.Join, reason: reasonAdd, subject: m})
	default:
		return api.Errorf(api.CodeInternal, "a package has no resource %q", resource.ID)
	}
}
