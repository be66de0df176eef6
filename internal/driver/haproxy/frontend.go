package haproxy

import (
	"fmt"
	"strings"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A new worker knows nothing of the backends until its first checks, which it makes at once. Its
// first connections wait for those, and any connection waits once more while no backend is ready.
const (
	awaitChecks = `    tcp-request inspect-delay 250ms
    tcp-request content accept if { date(0,ms),sub(proc.began) ge 250 } || WAIT_END
`
	awaitReady = `    load-server-state-from-file global
    tcp-request inspect-delay 1s
    tcp-request content accept if ready || WAIT_END
`
)

// lastResort ends the name of a backend's unchecked twin, which is used while none is ready.
const lastResort = ":unchecked"

// write leaves a comment for what has no address yet, so that a plan shows each reload.
func (f Frontend) write(b *strings.Builder) {
	name, address := word(f.Name), driver.HostPort(f.Address, f.Port)
	if !bindable(address) {
		fmt.Fprintf(b, "\n# %s %s\n", name, model.Digest(f))
		return
	}
	binds := socket(address)
	if public := driver.HostPort(f.Public, f.Port); bindable(public) {
		binds += "," + socket(public)
	}
	fmt.Fprintf(b, "\nfrontend %s\n    bind %s\n%s    default_backend %[1]s\n\nbackend %[1]s\n", name, binds, awaitChecks)
	if f.Sticky {
		// The hash makes several nodes agree, and the table keeps a client in place when backends are added.
		b.WriteString("    balance source\n    hash-type consistent\n")
		b.WriteString("    stick-table type ipv6 size 200k expire 24h peers workers\n    stick on src\n")
	} else {
		b.WriteString("    balance leastconn\n")
	}
	if f.ReadyPath != "" {
		fmt.Fprintf(b, "    option httpchk GET /%s\n    http-check expect status 200\n    option allbackups\n", path(f.ReadyPath))
	}
	for _, backend := range f.Backends {
		f.writeBackend(b, backend)
	}
	doubted := f.doubted()
	for _, backend := range doubted {
		fmt.Fprintf(b, "    acl ready srv_is_up(%s/%s)\n", name, word(backend.Name))
	}
	if len(doubted) > 0 {
		b.WriteString(awaitReady)
	}
}

func (f Frontend) writeBackend(b *strings.Builder, backend Backend) {
	name, address := word(backend.Name), driver.HostPort(backend.Address, backend.Port)
	if !bindable(address) {
		fmt.Fprintf(b, "    # %s %s\n", name, word(address))
		return
	}
	where, options := socket(address), " check"
	if f.ProxyProtocol {
		where, options = where+" send-proxy", options+" check-send-proxy"
	}
	if backend.ID > 0 {
		options += fmt.Sprint(" id ", backend.ID)
	}
	if f.ReadyPath != "" {
		options += " check-ssl verify none rise 1"
		fmt.Fprintf(b, "    server %s%s %s backup non-stick\n", name, lastResort, where)
	}
	fmt.Fprintf(b, "    server %s %s%s\n", name, where, options)
}

// doubted returns the backends that a new worker takes for down until they pass a check. Without a
// ReadyPath, one that is down refuses a connection, which goes to the next. A sticky client would
// lose its place if its backend were the slower to answer.
func (f Frontend) doubted() []Backend {
	if f.ReadyPath == "" || f.Sticky {
		return nil
	}
	var doubted []Backend
	for _, backend := range f.Backends {
		if bindable(driver.HostPort(backend.Address, backend.Port)) {
			doubted = append(doubted, backend)
		}
	}
	return doubted
}

// states returns a file such as "show servers state" writes, in which the doubted backends are down.
func (p Proxy) states() string {
	var b strings.Builder
	b.WriteString("1\n")
	for _, f := range p.Frontends {
		for _, backend := range f.doubted() {
			fmt.Fprintf(&b, "0 %s %d %s %s 0 0 1 1 0 8 2 0 6 0 0 0 - %d - 0 0 - - 0\n",
				word(f.Name), max(backend.ID, 0), word(backend.Name), backend.Address, backend.Port)
		}
	}
	return b.String()
}
