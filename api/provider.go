package api

import (
	"net"
	"strings"
)

// The kinds of provider. Local and sandbox are also the names of providers that always exist,
// and a pool that names none gets local.
const (
	LocalProvider   = "local"
	SandboxProvider = "sandbox"
	SSHProvider     = "ssh"
	HetznerProvider = "hetzner"
	EC2Provider     = "ec2"
	ExecProvider    = "exec"
)

// A Provider is a source of machines.
type Provider struct {
	Kind string `json:"kind" doc:"Where the machines come from."`

	User       string  `json:"user,omitempty" doc:"Who to log in as. For the kind ssh your SSH settings say by default, or else it is your own name. In a cloud Drover makes the user, by default drover."`
	Key        *Secret `json:"key,omitempty" doc:"A private key to log in with. It is tried before those of your ssh-agent and SSH settings."`
	Passphrase *Secret `json:"passphrase,omitempty" doc:"The key's passphrase, if it has one."`
	KnownHosts string  `json:"knownHosts,omitempty" manifest:"path" doc:"A file of host keys to trust. By default your SSH settings say, or else it is ~/.ssh/known_hosts."`
	Bastion    string  `json:"bastion,omitempty" doc:"A host to reach the others through, as [USER@]ADDRESS[:PORT] or an alias. Several are separated by commas."`
	Folder     string  `json:"folder,omitempty" doc:"Where Drover keeps its files on each host. Default /var/lib/drover."`
	KnownKeys  string  `json:"knownKeys,omitempty" manifest:"-" doc:"The lines of knownHosts that concern these hosts, as a server's client read them."`
	Isolated   bool    `json:"isolated,omitempty" manifest:"-" doc:"Uses nothing of the server's ssh-agent and SSH settings. The server sets it for those who may not use them."`
	// Hosts is a pointer so that providers can be compared with ==. AllHosts and WithHosts hide that.
	Hosts *[]Host `json:"hosts,omitempty" doc:"Your hosts, from which pools choose. Each holds one node."`

	Systemd bool   `json:"systemd,omitempty" doc:"Boots each machine with systemd, for the kind sandbox."`
	Subnet  string `json:"subnet,omitempty" doc:"The range of the private network that Drover makes, as in 10.42.0.0/16. By default it picks one."`

	Endpoint     string  `json:"endpoint,omitempty" doc:"The URL of the cloud's API, in place of the usual one."`
	Token        *Secret `json:"token,omitempty" doc:"An API token that may read and write, for the kind hetzner."`
	Region       string  `json:"region,omitempty" doc:"The region, for the kind ec2. By default your AWS settings say."`
	Profile      string  `json:"profile,omitempty" doc:"A profile in your AWS settings, for the kind ec2."`
	AccessKey    *Secret `json:"accessKey,omitempty" doc:"An access key's ID, for the kind ec2. Without it the usual AWS credential chain is used."`
	SecretKey    *Secret `json:"secretKey,omitempty" doc:"The secret of accessKey."`
	SessionToken *Secret `json:"sessionToken,omitempty" doc:"The token that goes with a temporary accessKey."`
	Network      string  `json:"network,omitempty" doc:"The ID of a private network or VPC of your own to put machines in. By default each cluster gets one."`

	// These are pointers so that providers can be compared with ==.
	Command     string              `json:"command,omitempty" manifest:"path" doc:"The program that makes machines, for the kind exec, relative to the manifest."`
	Args        *[]string           `json:"args,omitempty" doc:"The program's arguments."`
	Can         *[]string           `json:"can,omitempty" doc:"What the program does besides ensure, list and delete: check, grounds, resize, grow and power."`
	Settings    *map[string]string  `json:"settings,omitempty" doc:"Values that the program gets with each request."`
	Credentials *map[string]*Secret `json:"secrets,omitempty" doc:"Secret values that the program gets with each request."`
}

// What the program of an exec provider may say that it can do.
const (
	CanCheck   = "check"
	CanGrounds = "grounds"
	CanResize  = "resize"
	CanGrow    = "grow"
	CanPower   = "power"
)

// ExecAbilities lists the values of Provider.Can.
func ExecAbilities() []string { return []string{CanCheck, CanGrounds, CanResize, CanGrow, CanPower} }

// OnDemand reports whether the provider makes machines in a cloud.
func (p Provider) OnDemand() bool {
	return p.Kind == HetznerProvider || p.Kind == EC2Provider || p.Kind == ExecProvider
}

// A Host is one of the user's own machines.
type Host struct {
	Address        string            `json:"address" doc:"Where its sshd listens, as ADDRESS[:PORT] or an alias in your SSH settings. It names the host."`
	ClusterAddress string            `json:"clusterAddress,omitempty" doc:"The IP address that carries the cluster's traffic. By default it is the one at which the host takes SSH."`
	Zone           string            `json:"zone,omitempty" doc:"Its failure zone."`
	Labels         map[string]string `json:"labels,omitempty" doc:"Free labels, by which pools choose."`
	User           string            `json:"user,omitempty" doc:"Overrides the provider's user."`
	Bastion        string            `json:"bastion,omitempty" doc:"Overrides the provider's bastion."`
	HostKey        string            `json:"hostKey,omitempty" doc:"Its public key, as in known_hosts. No other is then trusted."`
}

// ID is the host's address in one spelling, so that two entries for one host are seen as such.
func (h Host) ID() string { return HostID(h.Address) }

// HostID returns an address in lower case and without the default port.
func HostID(address string) string {
	address = strings.ToLower(address)
	if name, port, err := net.SplitHostPort(address); err == nil && port == "22" {
		return name
	}
	if strings.HasSuffix(address, "]") {
		return strings.Trim(address, "[]")
	}
	return address
}

// AllHosts returns the provider's hosts.
func (p Provider) AllHosts() []Host {
	if p.Hosts == nil {
		return nil
	}
	return *p.Hosts
}

// WithHosts returns the provider with these hosts in place of its own.
func (p Provider) WithHosts(hosts ...Host) Provider {
	if p.Hosts = &hosts; len(hosts) == 0 {
		p.Hosts = nil
	}
	return p
}

// Host finds one by its ID.
func (p Provider) Host(id string) (Host, bool) {
	for _, host := range p.AllHosts() {
		if host.ID() == id {
			return host, true
		}
	}
	return Host{}, false
}

// Secrets returns the provider's secrets by field path. Changing one changes the provider.
func (p Provider) Secrets() map[string]*Secret {
	found := map[string]*Secret{}
	for path, secret := range map[string]*Secret{
		"key": p.Key, "passphrase": p.Passphrase, "token": p.Token,
		"accessKey": p.AccessKey, "secretKey": p.SecretKey, "sessionToken": p.SessionToken,
	} {
		if secret != nil {
			found[path] = secret
		}
	}
	if p.Credentials != nil {
		for name, secret := range *p.Credentials {
			if secret != nil {
				found["secrets."+name] = secret
			}
		}
	}
	return found
}

// A HostKey is the public key that a host or a bastion showed.
type HostKey struct {
	// Host is its name and port as known_hosts writes them.
	Host string `json:"host"`
	// Key is as in authorized_keys.
	Key         string `json:"key"`
	Fingerprint string `json:"fingerprint,omitempty"`
}
