package manifest

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
)

// addressProblem says why a text is not ADDRESS[:PORT] or an alias, or nothing.
func addressProblem(address string) string {
	if strings.Contains(address, "@") {
		// What comes before the @ could hold a password.
		return "holds a user; write the address alone, and the name under user"
	}
	name := address
	if host, port, err := net.SplitHostPort(address); err == nil && !strings.Contains(port, "/") {
		if number, err := strconv.Atoi(port); err != nil || number < 1 || number > maxPort || strconv.Itoa(number) != port {
			return fmt.Sprintf("%q is not a port; use 1 to %d", clip(port), maxPort)
		}
		name = host
	} else if inner, ok := strings.CutPrefix(address, "["); ok && strings.HasSuffix(inner, "]") {
		name = strings.TrimSuffix(inner, "]")
	}
	if ip, err := netip.ParseAddr(name); err == nil && ip.Zone() == "" && !ip.IsUnspecified() && !ip.IsMulticast() {
		return ""
	}
	if len(name) > maxHostName || !aliasForm.MatchString(name) || strings.Trim(name, "0123456789.") == "" {
		return fmt.Sprintf("%q is not a host's address; write a name, an IP address or an alias, with :PORT if that is not 22", clip(address))
	}
	return ""
}

func clusterAddressProblem(address string) string {
	if ip, err := netip.ParseAddr(address); err != nil || ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
		return fmt.Sprintf("%q is not the IP address of a host; write one with no port and no prefix length", clip(address))
	}
	return ""
}

// userProblem quotes nothing, since a usual slip is to write USER:PASSWORD.
func userProblem(user string) string {
	const longest = 255
	if len(user) > longest || !userForm.MatchString(user) {
		return "does not name a user; use letters, digits, dots, underscores, @ and dashes, with no dash first"
	}
	return ""
}

func bastionProblem(bastions string) string {
	for hop := range strings.SplitSeq(bastions, ",") {
		hop = strings.Trim(hop, " ")
		if at := strings.LastIndexByte(hop, '@'); at >= 0 {
			if problem := userProblem(hop[:at]); problem != "" {
				return "what is before the @ " + problem
			}
			hop = hop[at+1:]
		}
		if problem := addressProblem(hop); problem != "" {
			return problem
		}
	}
	return ""
}

func zoneProblem(zone string) string {
	if len(zone) > maxLabel || !zoneForm.MatchString(zone) {
		return fmt.Sprintf("%q is not a zone's name; use up to %d letters, digits, dashes, dots and underscores", clip(zone), maxLabel)
	}
	return ""
}

// publicKeyProblem quotes nothing, since a usual slip is to paste the private key.
func publicKeyProblem(line string) string {
	if strings.Contains(line, "PRIVATE KEY") {
		return "is a private key; write the line in its .pub file"
	}
	if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) && r != '\t' }) {
		return "must be one line of plain text; give each key an entry of its own, and in YAML write >- in place of | or >"
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	switch {
	case err != nil:
		return "is not a public key; write the whole line of a .pub file, such as ssh-ed25519 AAAA…"
	case len(options) > 0 || strings.Fields(line)[0] != key.Type():
		return fmt.Sprintf("has something before the key, such as options or a host's name; start it with %s", key.Type())
	default:
		return ""
	}
}
