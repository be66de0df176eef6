package hetzner

import (
	"cmp"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// fits reports whether a server can change its type in place, which takes the same architecture
// and a boot disk that is no smaller. Planning does no I/O, so this goes by the types that Check
// has read. One that is not among them is tried, and Reshape looks before it powers anything off.
func (c *Cloud) fits(endpoint, from, to string) bool {
	old, next := c.knownType(endpoint, cmp.Or(from, defaultType)), c.knownType(endpoint, cmp.Or(to, defaultType))
	if old == nil || next == nil {
		return true
	}
	return architecture(old.Architecture) == architecture(next.Architecture) && (next.Disk == 0 || next.Disk >= old.Disk)
}

// knownType returns nil if no project has seen the type. A plan has no token, and needs none: a type is the same in all.
func (c *Cloud) knownType(endpoint, name string) *hcloud.ServerType {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, p := range c.projects {
		if types := p.types.Load(); types != nil && p.endpoint == endpoint {
			if named := where(*types, func(kind *hcloud.ServerType) bool { return kind.Name == name }); len(named) > 0 {
				return named[0]
			}
		}
	}
	return nil
}
