package route

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
)

// An address is [USER@]NAME[:PORT]. What it leaves out is empty.
type address struct{ user, name, port string }

func parseAddress(text string) (address, error) {
	var parsed address
	rest := strings.TrimPrefix(strings.TrimSpace(text), "ssh://")
	at := strings.LastIndex(rest, "@")
	if at >= 0 {
		parsed.user, rest = rest[:at], rest[at+1:]
	}
	name, port, err := net.SplitHostPort(rest)
	if err != nil {
		name = strings.TrimSuffix(strings.TrimPrefix(rest, "["), "]")
	}
	if !validName(name) || err == nil && !validPort(port) || at >= 0 && !validUser(parsed.user) {
		return address{}, api.Errorf(api.CodeInvalid, "%q is not the address of a host", text).
			WithRemedy("Write a name, an IP address or an alias, and :PORT unless that is 22.")
	}
	parsed.name, parsed.port = name, port
	return parsed, nil
}

func validName(name string) bool {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Zone() == "" || validName(ip.Zone())
	}
	return name != "" && name[0] != '-' && !strings.ContainsFunc(name, func(char rune) bool {
		return !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune("._-+", char)
	})
}

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

func validUser(user string) bool { return user != "" && !strings.ContainsFunc(user, unicode.IsControl) }
