package app

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// A cluster is a view with its package, and with what all members' templates share.
type cluster struct {
	*model.View
	pkg *pack.Package
	// members are by role, oldest first, and include those that have no machine yet.
	members map[string][]*member
	byID    map[model.MemberID]*member
	peers   map[string][]pack.Node
	// elders holds each role's oldest peer.
	elders map[string]pack.Node
	links  map[string]pack.Link
	blanks []model.Blank
	// secrets holds the marks of the secret settings, by name.
	secrets map[string]string
}

// A member is one role on one node.
type member struct {
	id       model.MemberID
	roleName string
	role     *pack.Role
	node     model.Node
	// peer is what templates see of it.
	peer             pack.Node
	marks            model.MemberMarks
	founder, leaving bool
}

func (d *Driver) cluster(view *model.View) (*cluster, error) {
	pkg, err := d.packageOf(view.Target.Spec)
	if err != nil {
		return nil, err
	}
	c := &cluster{
		View: view, pkg: pkg, members: map[string][]*member{}, byID: map[model.MemberID]*member{},
		peers: map[string][]pack.Node{}, elders: map[string]pack.Node{}, secrets: map[string]string{},
	}
	for _, name := range secretNames(pkg) {
		blank := secretBlank(view.Target.Spec, name)
		c.blanks, c.secrets[name] = append(c.blanks, blank), blank.Mark
	}
	c.readLinks()
	c.readMembers()
	return c, nil
}

func secretNames(pkg *pack.Package) []string {
	return slices.DeleteFunc(sortedKeys(pkg.Settings.Properties), func(name string) bool { return !pkg.Settings.Properties[name].Secret })
}

func secretBlank(spec api.Spec, name string) model.Blank {
	if secret := spec.SecretConfig[name]; secret != nil {
		return newBlank(secret.Ref, "")
	}
	return newBlank("", name)
}

func newBlank(ref, name string) model.Blank {
	stamp := model.Digest([]string{ref, name})
	return model.Blank{Mark: pack.SecretMark(stamp), Quoted: pack.QuotedMark(stamp), Ref: ref, Name: name}
}

func (c *cluster) readLinks() {
	c.links = map[string]pack.Link{}
	for _, name := range sortedKeys(c.Target.Spec.Links) {
		link := c.Target.Links[name]
		if link.Pending() {
			c.links[name] = c.pkg.StandInLink(name)
			continue
		}
		env := maps.Collect(maps.All(link.Env))
		for _, variable := range sortedKeys(link.SecretEnv) {
			blank := newBlank(link.SecretEnv[variable], "")
			c.blanks, env[variable] = append(c.blanks, blank), blank.Mark
		}
		c.links[name] = pack.Link{Cluster: link.Cluster, Kind: link.Kind, Endpoints: link.Endpoints, Env: env, Folder: model.LinkFolder(name)}
	}
}

func (c *cluster) readMembers() {
	nodes, wanted, founders := slices.Clone(c.Target.Nodes), map[string]bool{}, map[model.MemberID]bool{}
	for _, node := range nodes {
		wanted[node.Name] = true
	}
	for name, machine := range c.State.Machines {
		if !wanted[name] {
			nodes = append(nodes, machine.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b model.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	for _, id := range c.State.Founders {
		founders[id] = true
	}
	founding := len(founders) == 0 || c.restoring()
	for _, node := range nodes {
		for _, name := range node.Roles {
			id := model.NewMemberID(node.Name, name)
			m := &member{id: id, roleName: name, role: c.pkg.Roles.ByName[name], node: node, marks: c.State.Members[id], leaving: !wanted[node.Name]}
			if m.founder = founders[id]; founding {
				m.founder, m.marks.Joined = !m.leaving, false
			}
			c.add(m)
		}
	}
}

func (c *cluster) add(m *member) {
	machine := c.State.Machines[m.node.Name]
	m.peer = pack.Node{
		Name: m.node.Name, Pool: m.node.Pool, Zone: m.node.Zone, Address: machine.Location.Address, ID: m.node.Ordinal,
		Joined: (m.founder || m.marks.Joined) && !m.marks.Left,
	}
	c.members[m.roleName], c.byID[m.id] = append(c.members[m.roleName], m), m
	if m.peer.Address == "" || m.leaving && (machine.Leaving || !m.peer.Joined) {
		return
	}
	if c.peers[m.roleName] = append(c.peers[m.roleName], m.peer); len(c.peers[m.roleName]) == 1 {
		c.elders[m.roleName] = m.peer
	}
}

// restoring reports whether the members' data is about to be set aside for a backup.
func (c *cluster) restoring() bool { return c.Target.Restore.Generation != c.State.Generation }

func (c *cluster) startsFromBackup(m *member) bool {
	return c.Target.Restore.Generation > 0 && m.role.Hooks[pack.Restore] != nil && m.founder && (c.restoring() || !m.marks.HadData)
}

// settings returns a member's, with marks for the secret ones.
func (c *cluster) settings(m *member) map[string]string {
	pool := c.Target.Pool(m.node.Pool)
	return c.pkg.Settings.Resolve(c.Target.Spec.Config, pool.Config, pool.Nodes[m.node.Name].Config, c.secrets)
}

// scope returns what a member's templates see, with the oldest members standing for the leaders.
func (c *cluster) scope(m *member) (scope *pack.Scope, err error) {
	scope = &pack.Scope{
		Cluster: c.Name, Version: c.Target.Spec.Version, Node: m.peer, Links: c.links,
		Peers: c.peers[m.roleName], Roles: c.peers, Leader: c.elders[m.roleName], Leaders: c.elders,
	}
	if len(scope.Peers) == 0 {
		scope.Peers, scope.Leader = []pack.Node{m.peer}, m.peer
	}
	scope.Settings, scope.Extra = c.pkg.Settings.Typed(c.settings(m))
	scope.Ports, err = portsOf(m.role, c.Target.Spec, scope)
	return scope, err
}

// ports returns those that a member was started with, or else those that it will be.
func (c *cluster) ports(m *member) (ports map[string]int) {
	if json.Unmarshal([]byte(c.Facts.Members[m.id].Process.Note), &ports) == nil {
		return ports
	}
	scope, _ := c.scope(m) // Goal refuses ports that do not render.
	return scope.Ports
}

func (c *cluster) running(m *member) bool {
	return c.Facts.Members[m.id].Process.State == model.ProcessRunning
}

func (c *cluster) healthy(m *member) bool {
	return c.running(m) && c.Facts.Members[m.id].Health == model.Healthy
}

// leader returns nil if none of the role was seen to lead.
func (c *cluster) leader(role string) *member { return c.byID[c.Facts.Groups[role].Leader] }

// staying returns the members of a role that have joined and are wanted.
func (c *cluster) staying(role string) []*member {
	return slices.DeleteFunc(slices.Clone(c.members[role]), func(m *member) bool { return m.leaving || !m.peer.Joined || m.peer.Address == "" })
}

func (c *cluster) wanted(role string) (count int) {
	for _, m := range c.members[role] {
		if !m.leaving {
			count++
		}
	}
	return count
}
