package app

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Goal returns the next resting state: a member for each role of each node, and the hooks that are due.
func (d *Driver) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	c, err := d.cluster(view)
	if err != nil {
		return model.Goal{}, err
	}
	if err := c.admit(); err != nil {
		return model.Goal{}, err
	}
	if err := d.admitRestore(c); err != nil {
		return model.Goal{}, err
	}
	goal := model.Goal{Marks: c.marks(), Floor: c.floor(), Resources: c.tasks(), NoBackups: c.pkg.RoleWith(pack.Restore) == ""}
	for name, role := range c.pkg.Roles.All {
		goal.Roles = append(goal.Roles, c.role(name, role))
	}
	software := c.newShelf()
	for _, node := range pass.Nodes {
		for _, name := range c.pkg.Roles.Names {
			m := c.byID[model.NewMemberID(node.Name, name)]
			if m == nil {
				continue
			}
			bundle, err := c.bundle(m, software, pass.Trust)
			if err != nil {
				return model.Goal{}, c.cannotRender(m, err)
			}
			goal.Members = append(goal.Members, model.Member{ID: m.id, Roles: []string{name}, Bundle: bundle, Scripted: true, Reloads: m.role.Reloads()})
		}
	}
	return goal, nil
}

func (c *cluster) cannotRender(m *member, err error) error {
	if _, faulty := errors.AsType[pack.Problems](err); faulty {
		return driver.Invalid(api.Problem{Path: "package", Message: fmt.Sprintf("%s cannot be rendered for %s: %v", c.pkg.Name, m.node.Name, err)})
	}
	return err
}

func (c *cluster) role(name string, role *pack.Role) model.Role {
	has := func(hook pack.HookName) bool { return role.Hooks[hook] != nil }
	quorum := role.Guard == pack.Quorum
	result := model.Role{
		Name: name, Quorum: quorum, HandOver: has(pack.HandOver), Registers: !quorum && has(pack.Leave),
		// Outside a quorum, a leader that is removed hands over as it drains.
		DrainToRestart: has(pack.Drain), DrainToRemove: has(pack.Drain) || !quorum && has(pack.HandOver),
		Needs: &model.Needs{Roles: c.pkg.Roles.Names[:slices.Index(c.pkg.Roles.Names, name)]},
	}
	switch wanted := c.wanted(name); {
	case quorum:
		result.Drains = 1
	case role.Guard == pack.AllButOne:
		result.Keep, result.Serial, result.Drains = max(wanted-1, min(wanted, 1)), true, 1
	case wanted > 0:
		result.Keep, _ = strconv.Atoi(string(role.Guard))
	}
	return result
}

// taskID names the resource that a hook ensures, for a role or for one member.
func taskID(hook pack.HookName, of string) string { return string(hook) + "/" + of }

func task(hook pack.HookName, of string, phase model.Phase, digest, reason string) model.Resource {
	return model.Resource{ID: taskID(hook, of), Kind: model.HookResource, Digest: digest, Phase: phase, Reason: reason, Task: true}
}

// tasks returns the hooks that belong to no step of a member. Each waits for the one before it.
func (c *cluster) tasks() []model.Resource {
	tasks := c.backupTask()
	from, to := c.State.Marks[versionMark], c.Target.Spec.Version
	for name, role := range c.pkg.Roles.All {
		switch {
		case c.wanted(name) == 0 || c.restoring():
		case role.Hooks[pack.Init] != nil && from == "" && c.Target.Restore.Generation == 0:
			tasks = append(tasks, task(pack.Init, name, model.After, "once", "the package's init hook"))
		case role.Hooks[pack.Upgrade] != nil && from != "" && from != to:
			tasks = append(tasks, task(pack.Upgrade, name, model.After, from+" to "+to, "the package's upgrade hook"))
		}
		for _, m := range c.members[name] {
			// A task for a member that has yet to start would keep it from starting.
			if role.Hooks[pack.Join] != nil && role.Guard != pack.Quorum && !m.founder && !m.leaving && (c.healthy(m) || c.ranJoin(m)) {
				tasks = append(tasks, task(pack.Join, string(m.id), model.Before, "once", "the package's join hook"))
			}
		}
	}
	last := map[model.Phase][]string{}
	for i, next := range tasks {
		tasks[i].DependsOn, last[next.Phase] = last[next.Phase], []string{next.ID}
	}
	return tasks
}

// backupTask precedes a change of series. Once that has begun, only one that is done stays in the
// goal, so that no backup stands between a cluster and its cure.
func (c *cluster) backupTask() []model.Resource {
	from, to, known := c.versions()
	role := c.pkg.RoleWith(pack.Backup)
	if !known || from.Series() == to.Series() || role == "" || c.restoring() {
		return nil
	}
	due := slices.ContainsFunc(c.members[role], c.healthy)
	for _, m := range c.byID {
		due = due && m.marks.Version != c.Target.Spec.Version
	}
	if done := c.State.Resources[model.BackupResource]; !due && done.Digest != "" {
		return []model.Resource{done}
	} else if !due {
		return nil
	}
	return []model.Resource{{
		ID: model.BackupResource, Kind: model.BackupResource, Phase: model.Before, Task: true,
		Digest: fmt.Sprintf("%s to %s in revision %d", from, to, c.Target.Revision),
		Reason: fmt.Sprintf("before %s %s becomes %s", c.pkg.Name, from.Series(), to.Series()),
	}}
}

func (c *cluster) ranJoin(m *member) bool {
	return c.State.Resources[taskID(pack.Join, string(m.id))].Digest != ""
}
