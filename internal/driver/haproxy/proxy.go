// Package haproxy runs HAProxy: as a plain Proxy, as the Balancers of a spec, and in Front of any
// kind of cluster.
package haproxy

import (
	"net"
	"strconv"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	configFile  = "haproxy.cfg"
	stateFile   = "servers.state"
	stopTimeout = 5 * time.Second
)

// A Backend is one place to which connections go.
type Backend struct {
	Name string
	// ID is positive, and stays the backend's own so that sticky clients keep their places.
	ID int
	// A backend is left out while Address is not an IP address, as in a plan.
	Address string
	Port    int
}

// A Service is a set of backends, any healthy one of which will do.
type Service struct {
	Backends []Backend
	// ReadyPath is asked for over HTTPS, without a client certificate, and must give 200.
	// While no backend does, connections go to any that accepts them, since it may only be slow.
	// Without it a backend is healthy while it accepts connections.
	ReadyPath string
}

// A Frontend passes the TCP connections to one port on to a service.
type Frontend struct {
	Name    string
	Address string
	// Public, if set, is a second address of the machine to listen on.
	Public string `json:",omitempty"`
	Port   int
	Service
	ProxyProtocol, Sticky bool
}

// A Proxy is one HAProxy. A change to anything but Root is a reload.
type Proxy struct {
	Frontends []Frontend
	// Status is the ADDRESS:PORT of a read-only socket for Observe. With a sticky frontend, the
	// next port is bound too.
	Status string
	// Metrics, if set, is the ADDRESS:PORT for Prometheus metrics.
	Metrics string
	// Root lets it bind any port. The workers, which handle the traffic, still run unprivileged.
	Root bool
}

// Bundle returns what runs the proxy. It has no Version, since that is the distribution's choice.
func (p Proxy) Bundle() model.Bundle {
	const path = model.LiveDir + "/" + configFile
	text, _ := p.config()
	return model.Bundle{
		Software: map[string]model.ArtifactRef{PackageName: Ref()},
		Run: model.Run{
			Command:      []string{Program, "-W", "-db", "-f", path},
			Check:        []string{Program, "-c", "-f", path},
			ReloadSignal: "USR2",
			LiveListen:   p.binds(),
			StopTimeout:  stopTimeout,
			Root:         p.Root,
		},
		Live: []model.File{{Path: configFile, Text: text}, {Path: stateFile, Text: p.states()}},
	}
}

func (p Proxy) binds() []string {
	all := []string{p.Status, p.Metrics, p.peer()}
	for _, frontend := range p.Frontends {
		all = append(all, driver.HostPort(frontend.Address, frontend.Port), driver.HostPort(frontend.Public, frontend.Port))
	}
	var binds []string
	for _, address := range all {
		if bindable(address) {
			binds = append(binds, address)
		}
	}
	return binds
}

// peer returns where an old worker hands its sticky clients to the next, if there can be any.
func (p Proxy) peer() string {
	for _, frontend := range p.Frontends {
		if frontend.Sticky {
			host, port, _ := net.SplitHostPort(p.Status)
			number, _ := strconv.Atoi(port)
			return driver.HostPort(host, number+1)
		}
	}
	return ""
}
