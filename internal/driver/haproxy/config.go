package haproxy

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/drover/drover/internal/model"
)

// There is no hard-stop-after, so an old worker lives as long as its connections. Without
// SO_REUSEPORT a port that another HAProxy holds is an error rather than shared.
const globalSettings = `    localpeer self
    server-state-file ` + model.LiveDir + "/" + stateFile + `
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
// The interval between checks is also the time that one gets to connect.
const defaultSettings = `
defaults
    mode tcp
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
    default-server inter 1s fastinter 200ms downinter 250ms rise 2 fall 2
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
