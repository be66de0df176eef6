package app

import (
	"maps"
	"path"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Boot gives a member its arguments, its environment, its write-once files, and the hooks that
// prepare its data. All of them see the peers and the leaders of this moment.
func (d *Driver) Boot(view *model.View, id model.MemberID) (model.Boot, error) {
	c, err := d.cluster(view)
	if err != nil {
		return model.Boot{}, err
	}
	m := c.byID[id]
	if m == nil || m.role == nil {
		return model.Boot{}, api.Errorf(api.CodeInternal, "the package has no member %s", id)
	}
	boot, err := c.boot(m)
	return boot, c.cannotRender(m, err)
}

func (c *cluster) boot(m *member) (boot model.Boot, err error) {
	scope, err := c.scope(m)
	if err != nil {
		return boot, err
	}
	if err := c.findLeaders(m, scope); err != nil {
		return boot, err
	}
	if boot.Args, boot.Env, err = launch(m.role, scope); err != nil {
		return boot, err
	}
	maps.Copy(boot.Env, c.identity(m, scope.Ports))
	for name := range c.Target.Pool(m.node.Pool).Env {
		delete(boot.Env, name) // The user's own win.
	}
	if boot.Seeds, err = seeds(m.role, scope); err != nil {
		return boot, err
	}
	occasion := occasion{reason: reasonAdd, subject: m}
	if m.founder {
		occasion.reason = reasonCreate
	}
	hooks := []pack.HookName{pack.Prepare}
	if c.startsFromBackup(m) {
		occasion.reason, hooks = reasonRestore, append(hooks, pack.Restore)
		occasion.env = map[string]string{"DROVER_BACKUP": path.Join(model.SoftwareDir, model.BackupPackage, model.BackupFile)}
	}
	for _, name := range hooks {
		if hook := m.role.Hooks[name]; hook != nil {
			occasion.hook = name
			boot.InitHooks = append(boot.InitHooks, c.hook(m, hook, occasion))
		}
	}
	return boot, nil
}

// findLeaders makes a newcomer wait for those of its own and of earlier roles: what it is told now, it keeps.
func (c *cluster) findLeaders(m *member, scope *pack.Scope) error {
	scope.Leaders = maps.Clone(scope.Leaders)
	earlier := true
	for name, role := range c.pkg.Roles.All {
		if leader := c.leader(name); leader != nil {
			scope.Leaders[name] = leader.peer
		} else if earlier && role.Probes.Leader != nil && !m.peer.Joined && !m.marks.HadData && c.anyJoined(name) {
			return model.NotYetf("%s starts once the role %s has a leader", m.node.Name, name)
		}
		earlier = earlier && name != m.roleName
	}
	if leader, known := scope.Leaders[m.roleName]; known {
		scope.Leader = leader
	}
	return nil
}

func (c *cluster) anyJoined(role string) bool {
	for _, peer := range c.peers[role] {
		if peer.Joined {
			return true
		}
	}
	return false
}

func seeds(role *pack.Role, scope *pack.Scope) (map[string][]byte, error) {
	files := map[string][]byte{}
	if len(role.Volumes) > 0 {
		files[path.Join(role.Volumes[0], dataMark)] = []byte("Without this file, Drover takes the member's data for lost.\n")
	}
	for _, name := range sortedKeys(role.Files) {
		if file := role.Files[name]; file.Change == pack.ChangeOnce {
			text, err := file.Text.Render(scope)
			if err != nil {
				return nil, err
			}
			files[name] = []byte(text)
		}
	}
	return files, nil
}

// identity returns the variables that tell a member who it is.
func (c *cluster) identity(m *member, ports map[string]int) map[string]string {
	env := map[string]string{
		"DROVER_CLUSTER": c.Name, "DROVER_NODE": m.node.Name, "DROVER_ROLE": m.roleName, "DROVER_ID": strconv.Itoa(m.peer.ID),
		"DROVER_ADDRESS": m.peer.Address, "DROVER_VERSION": c.Target.Spec.Version,
	}
	for name, port := range ports {
		env["DROVER_PORT_"+pack.Variable(name)] = strconv.Itoa(port)
	}
	return env
}
