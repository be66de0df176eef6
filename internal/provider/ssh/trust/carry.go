package trust

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// Carry returns a provider with the lines of its knownHosts that concern its hosts and bastions,
// for a server, which reads no file of a client's. They are never empty, so that it can tell.
func Carry(provider api.Provider) (api.Provider, error) {
	if provider.KnownHosts == "" {
		return provider, nil
	}
	text, err := os.ReadFile(provider.KnownHosts)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return provider, api.Errorf(api.CodeInvalid, "cannot read the known hosts: %v", err).
			WithRemedy("Make the file readable, or name another as the provider's knownHosts.")
	}
	var keyNames, kept []string
	bare := route.NewSettings(os.DevNull, func(string) string { return "" })
	for _, host := range provider.AllHosts() {
		hops, _ := bare.To(provider, host) // The server says what is wrong with a route.
		for _, hop := range hops {
			keyNames = append(keyNames, hop.KeyName)
		}
	}
	for line := range strings.Lines(string(text)) {
		fields, marked := strings.Fields(line), 0
		if len(fields) > 0 && fields[0][0] == '@' {
			marked = 1
		}
		if len(fields) < marked+3 || fields[marked][0] == '#' {
			continue
		}
		if fields[0] == "@revoked" || slices.ContainsFunc(keyNames, func(name string) bool { return names(fields[marked], name) }) {
			kept = append(kept, strings.Join(fields[:marked+3], " "))
		}
	}
	provider.KnownKeys = strings.Join(kept, "\n") + "\n"
	return provider, nil
}
