package haproxy

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/drover/drover/internal/model"
)

// There is no hard-stop-after, so an old worker lives as long as its connections. Without
// SO_REUSEPORT a port that another HAProxy holds is an error rather than shared.
const globalSettings = `    log stderr format raw daemon notice
    localpeer self
    max-spread-checks 1ms
    set-var proc.began date(0,ms)
.if version_atleast(2.6)
    noreuseport
    fd-hard-limit 131072
.else
    maxconn 8192
.endif
`

// The idle limits are near the longest that HAProxy takes, and keep-alives find dead peers.
const defaultSettings = `
defaults
    mode tcp
    log global
    option clitcpka
    option srvtcpka
    clitcpka-idle 30s
    srvtcpka-idle 30s
    timeout connect 1s
    timeout check 2s
    timeout client 24d
    timeout server 24d
    timeout client-fin 1m
    timeout server-fin 1m
    retries 3
    option redispatch 1
    default-server inter 500ms fastinter 200ms downinter 250ms rise 2 fall 2
`

// A new worker takes every backend for healthy until its first check, which it makes at once.
// Holding back its first connections keeps them from one that the last worker knew to be down.
const awaitChecks = `    tcp-request inspect-delay 250ms
    tcp-request content accept if { date(0,ms),sub(proc.began) ge 250 } || WAIT_END
`

const metricsSettings = `
.if feature(PROMEX)
frontend prometheus
    mode http
    timeout client 30s
    bind %s
    http-request use-service prometheus-exporter if { path /metrics }
.endif
`

// nobody is the user and the group of the workers of a proxy that starts as root.
const nobody = 65534

// config returns the configuration, and the fingerprint that a worker that has loaded it reports.
func (p Proxy) config() (text, fingerprint string) {
	var b strings.Builder
	b.WriteString(globalSettings)
	if bindable(p.Status) {
		fmt.Fprintf(&b, "    stats socket %s level user\n", socket(p.Status))
	}
	if p.Root {
		fmt.Fprintf(&b, "    uid %d\n    gid %[1]d\n", nobody)
	}
	b.WriteString(defaultSettings)
	if peer := p.peer(); bindable(peer) {
		fmt.Fprintf(&b, "\npeers workers\n    peer self %s\n", socket(peer))
	}
	if bindable(p.Metrics) {
		fmt.Fprintf(&b, metricsSettings, socket(p.Metrics))
	}
	for _, frontend := range p.Frontends {
		frontend.write(&b)
	}
	fingerprint = model.Digest(b.String())
	return "global\n    description " + fingerprint + "\n" + b.String(), fingerprint
}

// write leaves a comment for what has no address yet, so that a plan shows each reload.
func (f Frontend) write(b *strings.Builder) {
	address := hostPort(f.Address, f.Port)
	if !bindable(address) {
		fmt.Fprintf(b, "\n# %s %s\n", word(f.Name), model.Digest(f))
		return
	}
	fmt.Fprintf(b, "\nlisten %s\n    bind %s\n%s", word(f.Name), socket(address), awaitChecks)
	if f.Sticky {
		// The hash makes several nodes agree, and the table keeps a client in place when backends are added.
		b.WriteString("    balance source\n    hash-type consistent\n")
		b.WriteString("    stick-table type ipv6 size 200k expire 24h peers workers\n    stick on src\n")
	} else {
		b.WriteString("    balance leastconn\n")
	}
	options := " check"
	if f.ReadyPath != "" {
		fmt.Fprintf(b, "    option httpchk GET /%s\n    http-check expect status 200\n", path(f.ReadyPath))
		options += " check-ssl verify none"
	}
	if f.ProxyProtocol {
		options += " send-proxy check-send-proxy"
	}
	for _, backend := range f.Backends {
		address := hostPort(backend.Address, backend.Port)
		if !bindable(address) {
			fmt.Fprintf(b, "    # %s %s\n", word(backend.Name), word(address))
			continue
		}
		fmt.Fprintf(b, "    server %s %s%s", word(backend.Name), socket(address), options)
		if backend.ID > 0 {
			fmt.Fprintf(b, " id %d", backend.ID)
		}
		b.WriteString("\n")
	}
}

// bindable reports whether the text is an IP address and a port, and so safe to write as it is.
func bindable(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().Zone() == "" && parsed.Port() != 0
}

func socket(address string) string {
	parsed := netip.MustParseAddrPort(address)
	family := "ipv6"
	if parsed.Addr().Is4() {
		family = "ipv4"
	}
	return fmt.Sprintf("%s@%s:%d", family, parsed.Addr(), parsed.Port())
}

// word replaces all that HAProxy does not allow in a name.
func word(text string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-.:", r) {
			return r
		}
		return '_'
	}, text)
}

func path(text string) string {
	parts := strings.Split(strings.TrimPrefix(text, "/"), "/")
	for i, part := range parts {
		parts[i] = word(part)
	}
	return strings.Join(parts, "/")
}
