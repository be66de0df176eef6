package manifest

import (
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// providerFields names the fields of a kind of provider, besides kind.
func providerFields(kind string) []string {
	switch kind {
	case api.SSHProvider:
		return []string{"user", "key", "passphrase", "knownHosts", "bastion", "folder", "hosts"}
	case api.SandboxProvider:
		return []string{"systemd", "subnet"}
	case api.HetznerProvider:
		return []string{"token", "endpoint", "subnet", "network", "user", "bastion"}
	case api.EC2Provider:
		return []string{"region", "profile", "accessKey", "secretKey", "sessionToken", "endpoint", "subnet", "network", "user", "bastion"}
	case api.ExecProvider:
		return []string{"command", "args", "can", "settings", "secrets", "endpoint", "subnet", "network", "user", "bastion"}
	default:
		return nil
	}
}

func (c *checker) provider(path, name string, provider api.Provider) {
	c.label(path, name, maxLabel)
	switch {
	case c.options.lacksProviderKind(provider.Kind):
		c.lacking(path+".kind", "provider kind", provider.Kind, c.options.ProviderKinds)
		return
	case builtInProvider(name) && provider.Kind != name:
		c.failf(path+".kind", "the provider %s is built in, with the kind %s; give this one another name", name, name)
	case slices.Contains(c.options.ProviderKinds, provider.Kind):
		c.foreignFields(path, provider)
	default:
		c.oneOf(path+".kind", "provider kind", provider.Kind, c.options.ProviderKinds)
	}
	c.values(path, reflect.ValueOf(&provider))
	if provider.Kind == api.SSHProvider {
		c.sshProvider(path, provider)
	}
	if provider.Kind == api.SandboxProvider {
		c.optional(path+".subnet", provider.Subnet, subnetProblem)
	}
	if provider.OnDemand() {
		c.cloudProvider(path, provider)
	}
}

func (c *checker) foreignFields(path string, provider api.Provider) {
	value := reflect.ValueOf(provider)
	for _, f := range c.catalog.fields(value.Type()) {
		if value.FieldByIndex(f.index).IsZero() || slices.Contains(providerFields(provider.Kind), f.name) {
			continue
		}
		for _, kind := range []string{api.SSHProvider, api.SandboxProvider, api.HetznerProvider, api.EC2Provider, api.ExecProvider} {
			if slices.Contains(providerFields(kind), f.name) {
				c.failf(join(path, f.name), "is for providers of the kind %s, and this one is %s; remove it", kind, provider.Kind)
			}
		}
	}
}

func (c *checker) sshProvider(path string, provider api.Provider) {
	c.optional(path+".user", provider.User, userProblem)
	c.optional(path+".bastion", provider.Bastion, bastionProblem)
	c.optional(path+".folder", provider.Folder, folderProblem)
	if provider.Passphrase != nil && provider.Key == nil && !c.faulted.touches(path+".key") {
		c.failf(path+".passphrase", "goes with key; name the key that it unlocks, or remove it")
	}
	if len(provider.AllHosts()) == 0 {
		c.failf(path+".hosts", "is required; list your hosts, as in [{address: 192.0.2.11}]")
	}
	ids, addresses := map[string]bool{}, map[netip.Addr]string{}
	for i, host := range provider.AllHosts() {
		path := path + ".hosts." + strconv.Itoa(i)
		c.host(path, host)
		if ids[host.ID()] {
			c.failf(path+".address", "the host %s is listed twice; remove one, or if they differ give each an alias in your SSH settings", clip(host.ID()))
		}
		ids[host.ID()] = true
		if address, err := netip.ParseAddr(host.ClusterAddress); err == nil {
			if other, taken := addresses[address.Unmap()]; taken {
				c.failf(path+".clusterAddress", "%s is also the cluster address of %s; give each host its own", address, clip(other))
			}
			addresses[address.Unmap()] = host.ID()
		}
	}
}

func (c *checker) host(path string, host api.Host) {
	if problem := addressProblem(host.Address); problem != "" {
		c.failf(path+".address", "%s", problem)
	}
	c.optional(path+".clusterAddress", host.ClusterAddress, clusterAddressProblem)
	c.optional(path+".zone", host.Zone, zoneProblem)
	c.optional(path+".user", host.User, userProblem)
	c.optional(path+".bastion", host.Bastion, bastionProblem)
	c.optional(path+".hostKey", host.HostKey, publicKeyProblem)
	c.named(path+".labels", host.Labels)
}

// optional reports what problem finds in a value, unless that was left out.
func (c *checker) optional(path, value string, problem func(string) string) {
	if value == "" {
		return
	}
	if found := problem(value); found != "" {
		c.failf(path, "%s", found)
	}
}

func folderProblem(folder string) string {
	switch {
	case !strings.HasPrefix(folder, "/"):
		return strconv.Quote(clip(folder)) + " is on each host, so it must be absolute; start it with /"
	case !folderForm.MatchString(folder) || slices.Contains(strings.Split(folder, "/"), ".."):
		return strconv.Quote(clip(folder)) + " is not a plain path; use letters, digits, dashes, single dots and underscores between the slashes"
	case path.Clean(folder) == "/":
		return "is the whole host; name a folder for Drover alone, such as /var/lib/drover"
	default:
		return ""
	}
}
