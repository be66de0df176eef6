package app

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// A reason tells a hook why it runs.
type reason string

const (
	reasonCreate   reason = "create"
	reasonAdd      reason = "add"
	reasonRemove   reason = "remove"
	reasonRestart  reason = "restart"
	reasonUpgrade  reason = "upgrade"
	reasonOut      reason = "out"
	reasonSettings reason = "settings"
	reasonBackup   reason = "backup"
	reasonRestore  reason = "restore"
	reasonAction   reason = "action"
)

// An occasion is one piece of work for a hook.
type occasion struct {
	hook   pack.HookName
	reason reason
	// subject is the member that it is about, if any.
	subject *member
	// instance tells it from other work of the same hook on the same member.
	instance string
	env      map[string]string
}

func (o occasion) title() string {
	if o.reason == reasonAction {
		return "the action " + string(o.hook)
	}
	return "the " + string(o.hook) + " hook"
}

// hook returns a run on one member. Its environment holds marks in place of secrets.
func (c *cluster) hook(on *member, hook *pack.Hook, o occasion) model.Hook {
	env := c.variables(on)
	maps.Copy(env, o.env)
	about := on
	if o.subject != nil {
		about = o.subject
		env["DROVER_SUBJECT"], env["DROVER_SUBJECT_ADDRESS"], env["DROVER_SUBJECT_ID"] = about.node.Name, about.peer.Address, strconv.Itoa(about.peer.ID)
	}
	// Whichever member runs it and whoever the heir is, the work is the same.
	work := string(about.id)
	switch o.hook {
	case pack.HandOver:
		work = string(on.id)
	case pack.Init, pack.Upgrade:
		work = on.roleName
	default:
	}
	env["DROVER_HOOK"], env["DROVER_REASON"] = string(o.hook), string(o.reason)
	env["DROVER_KEY"] = model.Digest([]string{c.ID, strconv.Itoa(c.State.Life), strconv.Itoa(c.State.Generation), string(o.hook), work, o.instance})
	if from := c.State.Marks[versionMark]; from != "" && from != c.Target.Spec.Version {
		env["DROVER_FROM_VERSION"], env["DROVER_TO_VERSION"] = from, c.Target.Spec.Version
	}
	return model.Hook{Name: o.title(), Script: hook.Run, Env: env, Limit: hook.Limit(), Changes: o.reason != reasonBackup && o.reason != reasonAction}
}

// variables returns what scripts are told of the cluster as it should be.
func (c *cluster) variables(on *member) map[string]string {
	env := map[string]string{}
	values := c.settings(on)
	// A setting that is not declared must not pass for one that is.
	for _, name := range slices.Concat(sortedKeys(values), sortedKeys(c.pkg.Settings.Properties)) {
		env["DROVER_SETTING_"+pack.Variable(name)] = values[name]
	}
	for _, role := range c.pkg.Roles.Names {
		env["DROVER_PEERS_"+pack.Variable(role)] = c.addresses(role)
	}
	env["DROVER_PEERS"] = c.addresses(on.roleName)
	if leader := c.leader(on.roleName); leader != nil {
		env["DROVER_LEADER"] = leader.peer.Address
	}
	for name, link := range c.links {
		prefix := "DROVER_LINK_" + pack.Variable(name)
		env[prefix+"_FOLDER"] = link.Folder
		for purpose, addresses := range link.Endpoints {
			env[prefix+"_ENDPOINTS_"+pack.Variable(purpose)] = strings.Join(addresses, " ")
		}
	}
	return env
}

func (c *cluster) addresses(role string) string {
	var addresses []string
	for _, m := range c.staying(role) {
		addresses = append(addresses, m.peer.Address)
	}
	return strings.Join(addresses, " ")
}

// choose returns the members of a role that a hook runs on, other than one that it is about.
func (c *cluster) choose(role string, place pack.Place, except *member) ([]*member, error) {
	others := slices.DeleteFunc(slices.Clone(c.members[role]), func(m *member) bool { return m == except || !m.peer.Joined })
	staying := slices.DeleteFunc(slices.Clone(others), func(m *member) bool { return m.leaving })
	switch leader := c.leader(role); {
	case place == pack.OnAll:
		return c.all(staying, except)
	case place == pack.OnLeader && leader == nil:
		return nil, model.NotYetf("the role %s has no leader", role)
	case place == pack.OnLeader && (leader != except || len(others) == 0):
		return []*member{leader}, nil
	}
	for _, fit := range []func(*member) bool{c.healthy, c.running} {
		for _, candidates := range [][]*member{staying, others} {
			if at := slices.IndexFunc(candidates, fit); at >= 0 {
				return candidates[at : at+1], nil
			}
		}
	}
	if except != nil && len(staying) == 0 {
		return nil, nil // It is the first or the last of its role, so there is nobody to tell.
	}
	return nil, model.NotYetf("no member of the role %s runs", role)
}

// all waits for every member, unless the work is a removal: a second dead member must not hold that up.
func (c *cluster) all(members []*member, subject *member) ([]*member, error) {
	removal := subject != nil && subject.leaving
	running := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !c.running(m) })
	for _, m := range members {
		if !c.running(m) && (!removal || len(running) == 0) {
			return nil, model.NotYetf("%s is not running, and the hook is for all members", m.node.Name)
		}
	}
	return running, nil
}

// run runs a hook on one member, and returns what it printed.
func (s *session) run(ctx context.Context, c *cluster, on *member, hook *pack.Hook, o occasion, stdout io.Writer) (string, error) {
	filled := c.hook(on, hook, o)
	outcome, err := s.script(ctx, c, on, filled, stdout)
	switch {
	case err != nil || outcome.Failure == "":
		return outcome.Output, err
	case outcome.Status == model.NotYetStatus:
		return "", model.NotYetf("%s on %s says: %s", filled.Name, on.node.Name, lastLine(outcome.Output, "not yet"))
	}
	failure := api.Errorf(api.CodeFailed, "%s on %s %s", filled.Name, on.node.Name, outcome.Failure)
	failure.Log = lastLines(outcome.Output)
	return "", failure
}

// runOn runs a role's hook, if it has one, on the members that it asks for, or else on fallback.
func (s *session) runOn(ctx context.Context, c *cluster, role string, fallback *member, o occasion) (err error) {
	hook, members := c.pkg.Roles.ByName[role].Hooks[o.hook], []*member{fallback}
	if hook == nil {
		return nil
	}
	if hook.On != "" || fallback == nil {
		if members, err = c.choose(role, hook.On, o.subject); err != nil {
			return err
		}
	}
	for _, m := range members {
		if !c.running(m) {
			return model.NotYetf("%s is not running, so %s cannot run there", m.node.Name, o.title())
		}
		if _, err := s.run(ctx, c, m, hook, o, nil); err != nil {
			return err
		}
	}
	return nil
}

// lastLines cuts only between lines, since half a secret would not be hidden.
func lastLines(output string) string {
	const shownLines, shownBytes = 20, 4 << 10
	lines := strings.Split(strings.TrimSpace(output), "\n")
	lines = lines[max(0, len(lines)-shownLines):]
	for i, line := range lines {
		if len(line) > shownBytes {
			lines[i] = fmt.Sprintf("(a line of %d bytes or more)", len(line))
		}
	}
	return strings.Join(lines, "\n")
}

func lastLine(output, fallback string) string {
	text := lastLines(output)
	if text == "" {
		return fallback
	}
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
