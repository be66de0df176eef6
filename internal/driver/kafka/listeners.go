package kafka

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// The listeners on which nodes, and Drover, speak to nodes.
const (
	controllerListener, controllerPort   = "controller", 9090
	replicationListener, replicationPort = "replication", 9091
)

const (
	defaultListener, defaultPort = "clients", 9092
	highestPort                  = 65535

	// listenerMark, before a name, holds how clients were last told to reach that listener.
	listenerMark  = "listener."
	listenersTask = "listeners"
)

// A listener is one for clients.
type listener struct {
	name string
	api.Listener
}

// listenersOf returns a completed spec's, by name.
func listenersOf(spec api.Spec) []listener {
	if spec.Kafka == nil {
		return nil
	}
	var listeners []listener
	for _, name := range slices.Sorted(maps.Keys(spec.Kafka.Listeners)) {
		listeners = append(listeners, listener{name, spec.Kafka.Listeners[name]})
	}
	return listeners
}

func (l listener) protocol() string {
	switch l.Security {
	case api.SecurityPlaintext:
		return "PLAINTEXT"
	case api.SecuritySCRAM:
		return "SASL_SSL"
	default:
		return "SSL"
	}
}

// anonymous reports whether its clients say nothing of who they are.
func (l listener) anonymous() bool {
	return l.Security == api.SecurityPlaintext || l.Security == api.SecurityTLS
}

// outward reports whether it is served at a machine's public address, which takes clients that log in.
func (l listener) outward() bool {
	return !l.anonymous() && l.name != controllerListener && l.name != replicationListener
}

// boundAt returns where a broker listens.
func (l listener) boundAt(addresses driver.Addresses) string {
	if l.outward() {
		return driver.HostPort(addresses.Bound, l.Port)
	}
	return driver.HostPort(addresses.Own, l.Port)
}

// at returns where clients reach the listener on a broker.
func (l listener) at(node model.Node, addresses driver.Addresses) (host string, port int) {
	switch {
	case l.Advertise == "" && l.outward():
		return addresses.Given, l.Port
	case l.Advertise == "":
		return addresses.Own, l.Port
	}
	template, _ := parseAdvertise(l.Advertise) // Complete has checked it.
	host, port = template.fill(node, addresses.Own)
	if port == 0 {
		port = l.Port
	}
	return host, port
}

func (l listener) addressAt(view *model.View, node model.Node) string {
	return driver.HostPort(l.at(node, driver.AddressesOf(view, node.Name)))
}

// An advertisement is a listener's advertised address, with places for each broker's own parts.
type advertisement struct {
	host string
	// port is zero for the listener's own. With byID, the broker's id is added to it.
	port int
	byID bool
}

func parseAdvertise(text string) (advertisement, error) {
	a := advertisement{host: text}
	if host, port, err := net.SplitHostPort(text); err == nil {
		a.host = host
		if base, ok := strings.CutSuffix(port, "+id}"); ok && strings.HasPrefix(base, "{") {
			port, a.byID = base[1:], true
		}
		if a.port, err = strconv.Atoi(port); err != nil || a.port < 1 || a.port > highestPort {
			return a, fmt.Errorf("%q is not a port; write a number up to %d, or {N+id} such as {19000+id}", port, highestPort)
		}
	}
	host, _ := a.fill(model.Node{Name: "main-1", Ordinal: 1}, "192.0.2.1")
	ip, err := netip.ParseAddr(host)
	switch {
	case err == nil && (ip.IsUnspecified() || ip.Zone() != ""):
		return a, errors.New("clients cannot connect to " + host + "; give the name or address at which they reach each broker")
	case err != nil && !isHostName(host):
		return a, fmt.Errorf("%q is not a host; write HOST or HOST:PORT, in which {node}, {id} and {address} stand for the broker's", a.host)
	}
	return a, nil
}

func isHostName(text string) bool {
	matches, _ := regexp.MatchString(`^([a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)(\.[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)*$`, text)
	return matches
}

func (a advertisement) fill(node model.Node, address string) (host string, port int) {
	host = strings.NewReplacer("{node}", node.Name, "{id}", strconv.Itoa(node.Ordinal), "{address}", address).Replace(a.host)
	if a.byID {
		return host, a.port + node.Ordinal
	}
	return host, a.port
}

// shared reports whether every broker would have the same address.
func (a advertisement) shared() bool { return !a.byID && !strings.Contains(a.host, "{") }

func (l listener) mark() string { return fmt.Sprint(l.Port, " ", l.Security, " ", l.Advertise) }

// addListeners asks for consent before a listener that clients may be using changes or goes.
func (g *goal) addListeners() error {
	for _, l := range listenersOf(g.view.Target.Spec) {
		g.Marks[listenerMark+l.name] = l.mark()
		for _, node := range only(g.view.Target.Nodes, isBroker) {
			if _, port := l.at(node, driver.Addresses{}); port > highestPort {
				return api.Errorf(api.CodeInvalid, "listener %s would advertise port %d for %s, whose id is %d", l.name, port, node.Name, node.Ordinal).
					WithRemedy("Start its ports lower.")
			}
		}
	}
	var changed []string
	for _, key := range slices.Sorted(maps.Keys(g.view.State.Marks)) {
		if name, ok := strings.CutPrefix(key, listenerMark); ok && g.view.State.Marks[key] != g.Marks[key] {
			changed = append(changed, name)
		}
	}
	if len(changed) > 0 {
		names := strings.Join(changed, ", ")
		consent := task(listenersTask, noteKind, model.Before, names,
			"clients of "+names+" lose their way in; to avoid that, add a new listener and move them to it first")
		consent.EnsureRisk = api.RiskOutage
		g.add(consent)
	}
	return nil
}
