package importer

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Claudie's boot disks. An image's own is too small for container images.
const nodeDisk, balancerDisk api.Size = "100Gi", "50Gi"

func (c *claudie) dynamicPool(definition *field, balances bool) api.Pool {
	pool := api.Pool{
		Count:   definition.get("count").number(),
		Machine: &api.Machine{Type: definition.get("serverType").required(), Image: definition.get("image").required()},
	}
	if bounds := definition.get("autoscaler"); bounds.isSet() {
		pool.Autoscale = &api.Autoscale{Min: bounds.get("min").number(), Max: bounds.get("max").number()}
		pool.Count = 0
		definition.get("count").drop("the pool starts at its autoscaler's min")
	}
	where := definition.get("providerSpec")
	account, found := resolve(where.get("name"), "provider", c.providers)
	if !found {
		return pool
	}
	name, region, zone := account.get("name").text(), where.get("region").required(), where.get("zone").text()
	var provider api.Provider
	wishes := []string{name, name + "-" + region}
	switch account.get("providerType").required() {
	case "hetzner":
		provider, zone = api.Provider{Kind: api.HetznerProvider, Token: variable(name, "TOKEN")}, region
		account.get("secretRef").note(Placeholder, "put the API token in %s", provider.Token.Env)
		where.get("zone").drop("Hetzner places machines by location, so the pool's zone is %s", region)
		// A provider has one network, and only the locations in Europe can share one.
		if !slices.Contains([]string{"fsn1", "nbg1", "hel1"}, region) {
			wishes = wishes[1:]
		}
	case "aws":
		provider = api.Provider{Kind: api.EC2Provider, Region: region}
		provider.AccessKey, provider.SecretKey = awsKeys(account)
		if pool.Machine.Disk = nodeDisk; balances {
			pool.Machine.Disk = balancerDisk
		}
	default:
		provider, zone = execProvider(account, definition)
	}
	if zone != "" {
		pool.Zones = []string{zone}
	}
	pool.Provider = c.addProvider(provider, account, wishes...)
	return pool
}

func awsKeys(account *field) (id, secret *api.Secret) {
	name := account.get("name").text()
	id, secret = variable(name, "ACCESS_KEY"), variable(name, "SECRET_KEY")
	account.get("secretRef").note(Placeholder, "put the access key in %s and %s, or remove both to use your AWS settings", id.Env, secret.Env)
	return id, secret
}

// execProvider hands the user's program, as its settings, all that only its cloud understands.
func execProvider(account, definition *field) (provider api.Provider, zone string) {
	kind, where := account.get("providerType"), definition.get("providerSpec")
	settings := valuesOf(entriesOf(definition.get("machineSpec")))
	settings["region"] = where.get("region").text()
	if network := where.get("externalNetworkName").text(); network != "" {
		settings["externalNetworkName"] = network
	}
	zone = where.get("zone").text()
	if plain, _ := regexp.MatchString(`^([A-Za-z0-9][-A-Za-z0-9_.]*)?$`, zone); !plain {
		settings["zone"], zone = zone, toLabel(zone)
		where.get("zone").change("the pool's zone is %s, and the provider's settings have it as it was", zone)
	}
	credentials := variable(account.get("name").text(), "CREDENTIALS")
	provider = api.Provider{
		Kind: api.ExecProvider, Command: "./drover-" + toLabel(kind.peek()),
		Settings: &settings, Credentials: &map[string]*api.Secret{"credentials": credentials},
	}
	kind.note(Placeholder, "Drover has no provider for %s; write the program %s, which makes its machines", kind.peek(), provider.Command)
	account.get("secretRef").note(Placeholder, "put what the program needs to log in into %s", credentials.Env)
	return provider, zone
}

// addProvider returns the name of the same one if the manifest has it. One of Claudie's becomes
// several where its pools are in several regions.
func (c *claudie) addProvider(provider api.Provider, from *field, wishes ...string) string {
	taken := map[string]bool{api.LocalProvider: true, api.SandboxProvider: true}
	for i := range wishes {
		wishes[i] = toLabel(wishes[i])
	}
	for {
		name := unique(taken, wishes...)
		if existing, defined := c.manifest.Providers[name]; !defined {
			c.manifest.Providers[name] = provider
			c.trace("providers."+name, from)
			return name
		} else if model.Digest(existing) == model.Digest(provider) {
			return name
		}
		taken[name] = true
	}
}

func (c *claudie) staticPool(definition *field) api.Pool {
	name, port, nodes := definition.get("name").text(), definition.get("sshPort").number(), definition.get("nodes").items()
	provider := api.Provider{Kind: api.SSHProvider, User: "root", Key: variable(name, "SSH_KEY")}
	var hosts []api.Host
	listed := map[string]bool{}
	for _, node := range nodes {
		endpoint, key := node.get("endpoint"), node.get("secretRef")
		host := api.Host{Address: endpoint.required(), User: node.get("username").text()}
		if _, err := netip.ParseAddr(host.Address); err != nil {
			host.Address = unique(listed, strings.ToLower(host.Address))
			endpoint.note(Placeholder, "it is not an IP address; see that the host %s in the manifest names a real one", host.Address)
		}
		listed[host.Address] = true
		if port != 0 {
			host.Address = net.JoinHostPort(host.Address, strconv.Itoa(port))
		}
		if first := nodes[0].get("secretRef", "name").peek(); key.get("name").peek() == first {
			key.note(Placeholder, "put the private key in %s", provider.Key.Env)
		} else {
			key.change("a provider has one key; add this one to your ssh-agent, or let the host take that in %s", provider.Key.Env)
		}
		node.get("privateKey").drop("a manifest holds no secret")
		hosts = append(hosts, host)
	}
	return api.Pool{Count: len(hosts), Provider: c.addProvider(provider.WithHosts(hosts...), definition, name, name+"-hosts")}
}
