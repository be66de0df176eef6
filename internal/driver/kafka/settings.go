package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
)

// The principals that need no grants.
const (
	adminName  = "root"
	clientName = "drover-client"
	anonymous  = "ANONYMOUS"
)

const scramMechanism = "SCRAM-SHA-512"

// properties are the settings of a Java program.
type properties map[string]string

// String writes them so that Java reads back each value as it is, whatever it holds.
func (p properties) String() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(p)) {
		text.WriteString(key + "=")
		for i, unit := range utf16.Encode([]rune(p[key])) {
			switch {
			case unit == '\\' || unit == ' ' && i == 0:
				text.WriteString(`\` + string(rune(unit)))
			case unit < ' ' || unit > '~':
				fmt.Fprintf(&text, `\u%04x`, unit)
			default:
				text.WriteByte(byte(unit))
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func (r *review) checkSettings(path string, settings map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") != "" {
			r.Refuse(path+"."+key, "%q is not the name of a setting; write it as Kafka does, such as log.retention.hours", key)
		} else if advice := owned(key); advice != "" {
			r.Refuse(path+"."+key, "Drover sets this itself; %s", advice)
		}
	}
}

// owned says what to do in place of a setting that is Drover's. It is empty for any other.
func owned(key string) string {
	if rest, ok := strings.CutPrefix(key, "listener.name."); ok {
		_, key, _ = strings.Cut(rest, ".")
	}
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	switch key {
	case "node.id", "broker.id", "process.roles", "controller.quorum.voters", bootstrapServers, "controller.quorum.auto.join.enable":
		return "use the pools' count and roles"
	case "listeners", "advertised.listeners", "listener.security.protocol.map", "inter.broker.listener.name", "controller.listener.names",
		"security.inter.broker.protocol", "early.start.listeners", "ssl.client.auth", "sasl.enabled.mechanisms":
		return "use kafka.listeners"
	case "log.dir", "log.dirs", "metadata.log.dir", "cordoned.log.dirs":
		return "use the pool's volumes"
	case "broker.rack":
		return "use the pool's zones"
	case "authorizer.class.name", "super.users", "ssl.principal.mapping.rules", "principal.builder.class":
		return "use kafka.users"
	}
	switch {
	case starts("ssl.keystore.", "ssl.truststore.", "ssl.key.password"):
		return "use tls"
	case starts("config.providers"):
		return "values reach Kafka as typed"
	case starts("unstable."):
		return "features that are not released would leave no way to upgrade"
	case move.Sets(key):
		return "use --throttle"
	}
	return ""
}

// anonymousIsSuper reports whether the clients of plaintext and tls listeners may do anything.
// They may, as in a Kafka without an authorizer, unless a user is declared to hold their grants.
func anonymousIsSuper(spec api.Spec) bool {
	if !slices.ContainsFunc(listenersOf(spec), listener.anonymous) {
		return false
	}
	for _, user := range spec.Kafka.Users {
		if strings.TrimPrefix(user.Principal, "User:") == anonymous {
			return false
		}
	}
	return true
}

// nodeName is the common name of every node's certificate. No user can have it, and it sets the
// nodes apart from those of other clusters that share the CA.
func nodeName(view *model.View) string { return "drover node " + model.Digest(view.Name) }

// serverSettings returns what a node's file holds. It names no other node.
func serverSettings(view *model.View, node model.Node, addresses driver.Addresses, volumes map[string]api.Volume) properties {
	spec := view.Target.Spec
	settings := replicationDefaults(view, node)
	maps.Copy(settings, catalog.FileSettings(spec, view.Target.Pool(node.Pool), node.Name))
	maps.Copy(settings, nodeSettings(node, addresses, listenersOf(spec), dataVolumes(volumes)))

	supers := "User:" + nodeName(view) + ";User:" + adminName + ";User:" + clientName
	if anonymousIsSuper(spec) {
		supers += ";User:" + anonymous
	}
	maps.Copy(settings, properties{
		"authorizer.class.name":       "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                 supers,
		"ssl.principal.mapping.rules": catalog.PrincipalRules,
		"ssl.keystore.type":           "PEM",
		"ssl.keystore.location":       configPath(nodeKeyStore),
		"ssl.truststore.type":         "PEM",
		"ssl.truststore.location":     configPath(peerCAs),

		"listener.name.controller.ssl.client.auth":  "required",
		"listener.name.replication.ssl.client.auth": "required",
	})
	if !isBroker(node) {
		return settings
	}
	if node.Zone != "" {
		settings["broker.rack"] = node.Zone
	}
	for _, l := range listenersOf(spec) {
		prefix := "listener.name." + l.name + "."
		switch l.Security {
		case api.SecurityMTLS:
			settings[prefix+"ssl.truststore.location"] = configPath(clientCAs)
			settings[prefix+"ssl.client.auth"] = "required"
		case api.SecuritySCRAM:
			settings[prefix+"sasl.enabled.mechanisms"] = scramMechanism
			settings[prefix+strings.ToLower(scramMechanism)+".sasl.jaas.config"] = scramModule + " required;"
		case api.SecurityPlaintext, api.SecurityTLS:
		}
	}
	return settings
}

// nodeSettings say who a node is, where it listens and where it keeps its data. They are all
// that formatting needs.
func nodeSettings(node model.Node, addresses driver.Addresses, clients []listener, volumes []string) properties {
	protocols := []string{"CONTROLLER:SSL", "REPLICATION:SSL"}
	var bound, advertised, folders []string
	listen := func(l listener) {
		name := strings.ToUpper(l.name)
		bound = append(bound, name+"://"+l.boundAt(addresses))
		advertised = append(advertised, name+"://"+driver.HostPort(l.at(node, addresses)))
	}
	settings := properties{
		"node.id":                   strconv.Itoa(node.Ordinal),
		"process.roles":             strings.Join(node.Roles, ","),
		"controller.listener.names": "CONTROLLER",
		"metadata.log.dir":          volumePath(metadataVolume),
	}
	if isController(node) {
		listen(listener{controllerListener, api.Listener{Port: controllerPort}})
	}
	if isBroker(node) {
		settings["inter.broker.listener.name"] = "REPLICATION"
		listen(listener{replicationListener, api.Listener{Port: replicationPort}})
		for _, l := range clients {
			listen(l)
			protocols = append(protocols, strings.ToUpper(l.name)+":"+l.protocol())
		}
	}
	for _, name := range volumes {
		folders = append(folders, volumePath(name))
	}
	if len(folders) == 0 {
		folders = []string{volumePath(metadataVolume)}
	}
	settings["log.dirs"] = strings.Join(folders, ",")
	settings["listeners"], settings["advertised.listeners"] = strings.Join(bound, ","), strings.Join(advertised, ",")
	settings["listener.security.protocol.map"] = strings.Join(protocols, ",")
	return settings
}

// Settings returns each node's file, followed by the settings that it is given live.
func (*Driver) Settings(view *model.View) map[string]string {
	spec, rendered := view.Target.Spec, map[string]string{}
	for _, node := range view.Target.Nodes {
		addresses := cmp.Or(driver.AddressesOf(view, node.Name), driver.OneAddress("{address}"))
		pool := spec.Pools[node.Pool]
		file, live := serverSettings(view, node, addresses, pool.Volumes), properties{}
		declared := catalog.FileSettings(spec, pool, node.Name)
		for _, layer := range []map[string]string{spec.Config, pool.Config, pool.Nodes[node.Name].Config} {
			for key, value := range layer {
				if strings.Contains(key, "password") || strings.Contains(key, "secret") || strings.HasSuffix(key, "jaas.config") {
					value = "(hidden)"
				}
				if _, inFile := declared[key]; inFile {
					file[key] = value
				} else if isBroker(node) {
					live[key] = value
				}
			}
		}
		rendered[node.Name] = file.String()
		if len(live) > 0 {
			rendered[node.Name] += "# Set live\n" + live.String()
		}
	}
	return rendered
}
