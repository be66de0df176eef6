package privilege

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Machines checks all that a provider's machines rest on, as it stands.
func (s Set) Machines(provider api.Provider) error {
	if provider.OnDemand() {
		return s.cloudProvider(provider, api.Provider{})
	}
	if provider.Kind != api.SSHProvider {
		return s.Provider(provider.Kind)
	}
	if err := s.addresses(provider, nil); err != nil || provider.Isolated {
		return err
	}
	return s.SSH()
}

// Settle returns a provider that the caller brings, as it may be used: isolated, if they may not
// use the server's SSH settings. Held is the one of its name on which the cluster runs already, if
// any. One that is no wider than that passes, and is used as that is.
func (s Set) Settle(given, held api.Provider) (api.Provider, error) {
	if given.OnDemand() && !within(given, held) {
		return given, s.cloudProvider(given, held) // Even a plan calls it.
	}
	if given.Kind != api.SSHProvider || s.all && !held.Isolated && (!s.remote || given.KnownHosts == "") {
		return given, nil
	}
	if within(given, held) {
		given.Isolated = given.Isolated || held.Isolated
		return given, nil
	}
	if s.remote && given.KnownHosts != "" && given.KnownKeys == "" {
		return given, api.Errorf(api.CodeForbidden, "the server reads no file that a manifest names, and knownHosts came without its content").
			WithRemedy("Apply it with drover, which reads the file for it, or give each host its hostKey.")
	}
	if err := s.addresses(given, calledBy(held)); err != nil {
		return given, err
	}
	refusal := s.SSH()
	if refusal != nil && given.Key == nil {
		explained := api.AsError(refusal)
		return given, explained.WithRemedy("Give the provider a key. %s", explained.Remedy)
	}
	given.Isolated = given.Isolated || refusal != nil
	return given, nil
}

// SettleStored is Settle for a provider whose key the caller did not bring. Isolating it would
// make another's login theirs, so it must pass as it stands.
func (s Set) SettleStored(given, held api.Provider) (api.Provider, error) {
	if given.Kind == api.SSHProvider && !within(given, held) {
		if err := s.Machines(given); err != nil {
			return given, err
		}
	}
	return s.Settle(given, held)
}

func (s Set) addresses(provider api.Provider, held []string) error {
	if s.all {
		return nil
	}
	return s.Address(slices.DeleteFunc(calledBy(provider), func(address string) bool { return slices.Contains(held, address) })...)
}

// calledBy lists the HOST:PORT of each host and bastion.
func calledBy(provider api.Provider) (addresses []string) {
	through := func(bastions string) {
		if bastions != "" && bastions != "none" {
			for bastion := range strings.SplitSeq(bastions, ",") {
				addresses = append(addresses, sshAddress(bastion))
			}
		}
	}
	through(provider.Bastion) // It also leads to the machines whose hosts are no longer listed.
	for _, host := range provider.AllHosts() {
		addresses = append(addresses, sshAddress(host.Address))
		through(host.Bastion)
	}
	return addresses
}

// sshAddress reads [ssh://][USER@]NAME[:PORT] as the provider does.
func sshAddress(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "ssh://")
	host, port := split(text[strings.LastIndex(text, "@")+1:])
	return net.JoinHostPort(host, cmp.Or(port, "22"))
}

// within reports whether a provider logs in as another does, to no host but that one's.
func within(given, held api.Provider) bool {
	if given.Kind != held.Kind || loginOf(given) != loginOf(held) {
		return false
	}
	listed := map[string]bool{}
	for _, host := range held.AllHosts() {
		listed[routeOf(host)] = true
	}
	return !slices.ContainsFunc(given.AllHosts(), func(host api.Host) bool { return !listed[routeOf(host)] })
}

// loginOf leaves out where on a client's computer each part was read.
func loginOf(provider api.Provider) string {
	provider = model.Clone(provider.WithHosts())
	for _, secret := range provider.Secrets() {
		secret.File, secret.Env = "", ""
	}
	if provider.Isolated = false; provider.KnownKeys != "" {
		provider.KnownHosts = ""
	}
	return model.Digest(provider)
}

func routeOf(host api.Host) string {
	host.Zone, host.Labels = "", nil
	return model.Digest(host)
}
