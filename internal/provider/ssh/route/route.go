// Package route works out how to reach a host, from the manifest and the user's SSH settings.
package route

import (
	"cmp"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/api"
)

// maxBastions ends a chain of ProxyJump settings that goes round in a circle.
const maxBastions = 8

// A Hop is one SSH server, and all that is needed to log in to it.
type Hop struct {
	// Project is whose login it is. The caller fills it in.
	Project string
	// Label is its address as the user wrote it.
	Label   string
	Bastion bool
	// Address is the NAME:PORT to connect to.
	Address string
	User    string

	// KeyName is its name in known_hosts and among the pins.
	KeyName string
	// HostKey, if set, holds the only keys to trust, one to a line.
	HostKey string
	// Pinned is the key that the user accepted on first use. The caller fills it in.
	Pinned     string
	KnownHosts []string
	// KnownKeys, if set, is the content of the one file in KnownHosts, which is on another computer.
	KnownKeys string

	// Key and Passphrase are the provider's.
	Key, Passphrase []byte
	// Identities are the key files that the settings name, and Defaults those tried if they name none.
	Identities, Defaults, Certificates []string
	IdentitiesOnly                     bool
	// AgentSocket is empty if there is no ssh-agent.
	AgentSocket string
}

// String names the hop in a message.
func (h Hop) String() string {
	if h.Bastion {
		return "bastion " + h.Label
	}
	return "host " + h.Label
}

// Settings are the user's SSH settings.
type Settings struct {
	home, systemKnownHosts string
	getenv                 func(string) string
	localUser              func() string
}

// NewSettings reads from home/.ssh when it is asked for a route. Without a home it uses the user's,
// and also this computer's own list of known hosts.
func NewSettings(home string, getenv func(string) string) *Settings {
	settings := &Settings{home: home, getenv: getenv}
	if home == "" {
		settings.home, settings.systemKnownHosts = cmp.Or(getenv("HOME"), os.DevNull), "/etc/ssh/ssh_known_hosts"
	}
	settings.localUser = sync.OnceValue(func() string {
		if current, err := user.Current(); err == nil {
			return current.Username
		}
		return getenv("USER")
	})
	return settings
}

// To returns the host's bastions, nearest first, and then the host.
func (s *Settings) To(provider api.Provider, host api.Host) ([]Hop, error) {
	target, err := parseAddress(host.Address)
	if err != nil {
		return nil, err
	}
	target.user = cmp.Or(target.user, host.User, provider.User)
	r := resolver{Settings: s, provider: provider}
	if s.home != os.DevNull && !provider.Isolated {
		if r.config, err = readConfig(filepath.Join(s.home, ".ssh", "config"), s.home, 0); err != nil {
			return nil, err
		}
	}
	hops, err := r.chain(host.Address, target, cmp.Or(host.Bastion, provider.Bastion), 0)
	if err != nil {
		return nil, err
	}
	last := &hops[len(hops)-1]
	last.Bastion, last.HostKey = false, host.HostKey
	return hops, nil
}

type resolver struct {
	*Settings
	provider api.Provider
	config   []directive
}

// chain leads to the target through these bastions, or else through those of the settings.
func (r resolver) chain(label string, target address, bastions string, depth int) ([]Hop, error) {
	if depth > maxBastions {
		return nil, api.Errorf(api.CodeInvalid, "the way to %s leads through more than %d bastions", label, maxBastions).
			WithRemedy("Look for ProxyJump settings that name one another.")
	}
	found := &lookup{alias: target.name, user: target.user, localUser: r.localUser(), values: map[string][]string{}}
	found.read(r.config)
	hop, err := r.hop(label, target, found)
	if err != nil {
		return nil, err
	}
	if command := found.first("proxycommand"); bastions == "" && command != "" && command != "none" {
		return nil, api.Errorf(api.CodeInvalid, "your SSH settings reach %s through a ProxyCommand, which Drover does not run", label).
			WithRemedy("Use ProxyJump, or give the host a bastion in the manifest (none, to connect directly).")
	}
	if bastions = cmp.Or(bastions, found.first("proxyjump"), "none"); bastions == "none" {
		return []Hop{hop}, nil
	}
	list := strings.Split(bastions, ",")
	nearest, before := strings.TrimSpace(list[len(list)-1]), strings.Join(list[:len(list)-1], ",")
	bastion, err := parseAddress(nearest)
	if err != nil {
		return nil, err
	}
	if bastion.name == target.name && bastion.port == target.port && before == "" {
		return []Hop{hop}, nil // A rule for all hosts does not put a bastion behind itself.
	}
	hops, err := r.chain(nearest, bastion, before, depth+1)
	return append(hops, hop), err
}

func (l *lookup) hostName() string {
	return strings.NewReplacer("%%", "%", "%h", l.alias).Replace(cmp.Or(l.first("hostname"), "%h"))
}

func (l *lookup) remoteUser(otherwise string) string {
	return cmp.Or(l.user, l.first("user"), otherwise)
}

func (r resolver) hop(label string, target address, found *lookup) (Hop, error) {
	name, port := strings.ToLower(found.hostName()), cmp.Or(target.port, found.first("port"), "22")
	hop := Hop{Label: label, Bastion: true, User: found.remoteUser(cmp.Or(r.provider.User, r.localUser()))}
	switch {
	case !validName(name) || !validPort(port):
		return Hop{}, api.Errorf(api.CodeInvalid, "your SSH settings give %s the name %q and the port %q", label, name, port).
			WithRemedy("Correct its HostName and Port in %s.", filepath.Join(r.home, ".ssh", "config"))
	case !validUser(hop.User):
		return Hop{}, api.Errorf(api.CodeInvalid, "%q cannot be the user to log in to %s as", hop.User, label).WithRemedy("Set the provider's user.")
	}
	number, _ := strconv.Atoi(port)
	port = strconv.Itoa(number)
	hop.Address, hop.KeyName = net.JoinHostPort(name, port), "["+name+"]:"+port
	if port == "22" {
		hop.KeyName = name
	}
	hop.KeyName = cmp.Or(strings.ToLower(found.first("hostkeyalias")), hop.KeyName)
	if r.provider.Key != nil {
		hop.Key = r.provider.Key.Value
	}
	if r.provider.Passphrase != nil {
		hop.Passphrase = r.provider.Passphrase.Value
	}
	if hop.KnownKeys = r.provider.KnownKeys; hop.KnownKeys != "" {
		hop.KnownHosts = []string{r.provider.KnownHosts}
	}
	if r.provider.Isolated {
		return hop, nil
	}
	r.addFiles(&hop, found, strings.NewReplacer("%%", "%", "%d", r.home, "%h", name, "%n", target.name, "%p", port, "%r", hop.User, "%u", r.localUser()))
	return hop, nil
}

func (r resolver) addFiles(hop *Hop, found *lookup, tokens *strings.Replacer) {
	paths := func(words []string, defaults ...string) []string {
		if len(words) == 0 {
			words = defaults
		}
		var expanded []string
		for _, word := range words {
			if word != "none" && word != "" {
				expanded = append(expanded, expandHome(tokens.Replace(os.Expand(word, r.getenv)), r.home))
			}
		}
		return expanded
	}
	hop.KnownHosts = slices.Concat(
		paths(found.values["userknownhostsfile"], "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		paths(found.values["globalknownhostsfile"], r.systemKnownHosts))
	if r.provider.KnownHosts != "" || hop.KnownKeys != "" {
		hop.KnownHosts = []string{expandHome(r.provider.KnownHosts, r.home)}
	}
	hop.Identities, hop.Certificates = paths(found.values["identityfile"]), paths(found.values["certificatefile"])
	if found.values["identityfile"] == nil {
		hop.Defaults = paths(nil, "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
	}
	hop.IdentitiesOnly = strings.EqualFold(found.first("identitiesonly"), "yes")
	hop.AgentSocket = r.getenv("SSH_AUTH_SOCK")
	if socket := found.first("identityagent"); socket != "" && socket != "SSH_AUTH_SOCK" {
		hop.AgentSocket = strings.Join(paths([]string{socket}), "")
	}
}
