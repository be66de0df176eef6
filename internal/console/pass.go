package console

import (
	"crypto/hmac"
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
)

// A Pass lets one browser into the console of a local home, by a link that works once.
type Pass struct {
	project string

	mu           sync.Mutex
	key, session secret
	// user ran the browser, as far as this system says.
	user string
}

// NewPass returns one whose pages open in a project.
func NewPass(project string) *Pass { return &Pass{project: project, key: newSecret()} }

// Path is the link's. Once that has been used it leads to the login page.
func (p *Pass) Path() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return "/login?key=" + string(p.key)
}

func (p *Pass) redeem(key string, r *http.Request) (secret, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.key == "" || !hmac.Equal([]byte(key), []byte(p.key)) {
		return "", false
	}
	p.key, p.session, p.user = "", newSecret(), userOf(r)
	return p.session, true
}

// admits also asks who is calling. A browser sends its cookies to every port of a host, so another
// user who has a page of their own on this computer may have been sent this one.
func (p *Pass) admits(s secret, r *http.Request) bool {
	p.mu.Lock()
	session, user := p.session, p.user
	p.mu.Unlock()
	return session != "" && hmac.Equal([]byte(s), []byte(session)) && userOf(r) == user
}

func (p *Pass) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = ""
}

// userOf returns the ID of the user who owns the other end of a request's connection. It is empty
// except on Linux.
func userOf(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	own, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	// A table that changes while it is read can leave a socket out.
	for _, file := range slices.Repeat([]string{"/proc/net/tcp", "/proc/net/tcp6"}, 3) {
		table, _ := os.ReadFile(file)
		if user := socketOwner(string(table), peer, own.AddrPort()); user != "" {
			return user
		}
	}
	return ""
}

func socketOwner(table string, from, to netip.AddrPort) string {
	const local, remote, state, user, established = 1, 2, 3, 7, "01"
	if !from.Addr().Unmap().Is4() || !to.Addr().Unmap().Is4() {
		return ""
	}
	// An IPv6 socket's IPv4 address is at the end of its own.
	spelled := func(address netip.AddrPort) string {
		octets := address.Addr().As4()
		return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(octets[:]), address.Port())
	}
	source, destination := spelled(from), spelled(to)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) > user && strings.HasSuffix(fields[local], source) && strings.HasSuffix(fields[remote], destination) && fields[state] == established {
			return fields[user]
		}
	}
	return ""
}
