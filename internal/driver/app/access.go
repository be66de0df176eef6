package app

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Endpoints lists the package's, and its metrics ports.
func (d *Driver) Endpoints(view *model.View) map[string][]string {
	c, err := d.cluster(view)
	if err != nil {
		return map[string][]string{}
	}
	endpoints, _ := c.endpoints()
	return endpoints
}

// endpoints also returns the nodes whose addresses clients are given.
func (c *cluster) endpoints() (endpoints map[string][]string, nodes []string) {
	endpoints = map[string][]string{}
	for name, endpoint := range c.pkg.Endpoints {
		addresses, through := haproxy.Through(c.View, name)
		if len(addresses) == 0 {
			addresses, through = c.listeners(endpoint)
		}
		endpoints[name], nodes = withScheme(endpoint.Scheme, addresses), append(nodes, through...)
	}
	if _, declared := c.pkg.Endpoints[pack.MetricsPort]; !declared {
		for _, role := range c.pkg.Roles.Names {
			if addresses, _ := c.listeners(pack.Endpoint{Role: role, Port: pack.MetricsPort}); len(addresses) > 0 {
				endpoints[pack.MetricsPort] = append(endpoints[pack.MetricsPort], withScheme("http", addresses)...)
			}
		}
	}
	slices.Sort(nodes)
	return endpoints, slices.Compact(nodes)
}

func withScheme(scheme string, addresses []string) []string {
	list := []string{}
	for _, address := range addresses {
		list = append(list, strings.TrimPrefix(scheme+"://"+address, "://"))
	}
	return list
}

// listeners gives all members for a leader that is not known, as in a link or during an election.
func (c *cluster) listeners(endpoint pack.Endpoint) (addresses, nodes []string) {
	members := c.serving(endpoint.Role)
	if leader := c.leader(endpoint.Role); endpoint.Leader && leader != nil {
		members = []*member{leader}
	}
	for _, m := range members {
		if port := c.ports(m)[endpoint.Port]; port != 0 {
			addresses, nodes = append(addresses, pack.HostPort(m.peer.Address, port)), append(nodes, m.node.Name)
		}
	}
	return addresses, nodes
}

// serving returns the members that stay. Those that the target has dropped stand in only until the
// first of their successors has joined.
func (c *cluster) serving(role string) []*member {
	if staying := c.staying(role); len(staying) > 0 {
		return staying
	}
	return slices.DeleteFunc(slices.Clone(c.members[role]), func(m *member) bool {
		return !m.peer.Joined || m.peer.Address == "" || c.State.Machines[m.node.Name].Leaving
	})
}

// Blanks implements driver.Packaged.
func (d *Driver) Blanks(view *model.View) []model.Blank {
	pkg, err := d.packageOf(view.Target.Spec)
	if err != nil {
		return nil
	}
	var blanks []model.Blank
	for _, name := range secretNames(pkg) {
		blanks = append(blanks, secretBlank(view.Target.Spec, name))
	}
	return blanks
}

// Access returns the package's env.
func (d *Driver) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	access := api.Access{ClusterID: view.ID, Variables: map[string]string{}, Files: map[string][]byte{}, FileVariables: map[string]string{}}
	c, err := d.cluster(view)
	if err != nil {
		return access, nil
	}
	first, nodes := c.firstServing()
	if first == nil {
		return access, nil
	}
	scope, _ := c.scope(first) // Goal refuses ports that do not render.
	scope.Settings, scope.Extra = c.pkg.Settings.Typed(c.pkg.Settings.Resolve(view.Target.Spec.Config, c.secrets))
	scope.Links = nil // Another cluster's credentials are not this one's to pass on.
	var given []string
	if scope.Endpoints, given = c.endpoints(); len(given) > 0 {
		nodes = given
	}
	files := map[string][]byte{pack.CAFile: credentials.CAs, "client.crt": credentials.Cert, "client.key": credentials.Key}
	filler := model.Filler(d.Blanks(view), credentials.Secrets)
	for name, template := range c.pkg.Env {
		// Load has rendered it, so it fails only for want of an address that is not there yet.
		value, err := template.Render(scope)
		if file, isFile := strings.CutPrefix(value, "file:"); isFile && files[file] != nil {
			access.Files[file], access.FileVariables[name] = files[file], file
		} else if err == nil {
			access.Variables[name] = filler.Replace(value)
		}
	}
	access.Example = c.pkg.Example
	return access, nodes
}

// firstServing returns the first role's oldest member that serves, and the nodes of all that do.
func (c *cluster) firstServing() (*member, []string) {
	for _, role := range c.pkg.Roles.Names {
		var nodes []string
		members := c.serving(role)
		for _, m := range members {
			nodes = append(nodes, m.node.Name)
		}
		if len(members) > 0 {
			return members[0], nodes
		}
	}
	return nil, nil
}

// Targets implements haproxy.Offer. It leaves out a leader's endpoint, since a balancer would not follow a failover.
func (d *Driver) Targets(spec api.Spec) []string {
	pkg, err := d.packageOf(spec)
	if err != nil {
		return nil
	}
	endpoints := maps.Clone(pkg.Endpoints)
	maps.DeleteFunc(endpoints, func(_ string, endpoint pack.Endpoint) bool { return endpoint.Leader })
	return sortedKeys(endpoints)
}

// Service implements haproxy.Offer.
func (d *Driver) Service(view *model.View, target string) (service haproxy.Service) {
	c, err := d.cluster(view)
	if err != nil {
		return service
	}
	endpoint := c.pkg.Endpoints[target]
	for _, m := range c.serving(endpoint.Role) {
		if port := c.ports(m)[endpoint.Port]; port != 0 {
			service.Backends = append(service.Backends, haproxy.BackendOf(view, m.node.Name, port))
		}
	}
	return service
}

// Ports implements haproxy.Offer.
func (d *Driver) Ports(spec api.Spec, pool api.Pool) map[int]string {
	pkg, err := d.packageOf(spec)
	if err != nil {
		return nil
	}
	ports, _ := poolPorts(pkg, spec, pool) // Complete says what is wrong with them.
	return ports
}
