package privilege

import (
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A network matches only IP addresses, and a name only names. So no check depends on what DNS
// answers, now or when the call is made.
func matchesAny(patterns []string, address string) bool {
	host, port := split(address)
	ip, err := netip.ParseAddr(host)
	isIP := err == nil
	if !isIP && !isName(host) {
		return false
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if network, err := netip.ParsePrefix(pattern); err == nil {
			return isIP && network.Contains(ip.Unmap())
		}
		name, only := split(pattern)
		if only != "" && only != port {
			return false
		}
		if one, err := netip.ParseAddr(name); err == nil {
			return isIP && one.Unmap() == ip.Unmap()
		}
		domain, wild := strings.CutPrefix(name, "*")
		return name == "*" || !isIP && (host == name || wild && strings.HasSuffix(host, domain))
	})
}

// split returns the host in one spelling, and the port if there is one.
func split(address string) (host, port string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")
	}
	return strings.TrimSuffix(strings.ToLower(host), "."), port
}

// patternOf returns the word for a shell that allows one HOST:PORT and nothing more.
func patternOf(address string) string {
	if _, err := netip.ParseAddrPort(address); err == nil && strings.HasPrefix(address, "[") && !strings.Contains(address, "%") {
		return "'" + address + "'"
	}
	return pasteable(address, "PATTERN")
}

// pasteable returns a caller's text for a command that an admin will run, or a placeholder if a
// shell or the flag would read more into it.
func pasteable(text, placeholder string) string {
	if text == "" || strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789._-:/") != "" {
		return placeholder
	}
	return text
}

func isName(text string) bool {
	return text != "" && text[0] != '.' && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

func isPattern(pattern string) bool {
	if _, err := netip.ParsePrefix(pattern); err == nil {
		return true
	}
	name, port := split(pattern)
	if number, err := strconv.ParseUint(port, 10, 16); port != "" && (err != nil || number == 0) {
		return false
	}
	_, err := netip.ParseAddr(name)
	return err == nil || name == "*" || isName(strings.TrimPrefix(name, "*."))
}

// Check lists the faults of allowances that are about to be stored.
func Check(allowances api.Allowances) (problems []api.Problem) {
	check := func(field string, entries []string, fault func(string) string) {
		for i, entry := range entries {
			if message := fault(entry); message != "" {
				problems = append(problems, api.Problem{Path: "allow." + field + "." + strconv.Itoa(i), Message: strconv.Quote(entry) + " " + message})
			}
		}
	}
	pattern := func(entry string) string {
		if isPattern(entry) {
			return ""
		}
		return "is no network, address or name; write one such as 10.0.0.0/8, 192.0.2.7:22 or *.example.com"
	}
	check("providers", allowances.Providers, func(kind string) string {
		if slices.Contains(OwnProviders(), kind) {
			return ""
		}
		return "is no provider that runs on the server; " + model.Suggest(kind, OwnProviders())
	})
	check("paths", allowances.Paths, func(folder string) string {
		if filepath.IsAbs(folder) {
			return ""
		}
		return "is not the absolute path of a folder on the server"
	})
	check("sources", allowances.Sources, pattern)
	check("addresses", allowances.Addresses, pattern)
	return problems
}
