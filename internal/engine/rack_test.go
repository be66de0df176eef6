package engine

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A rack is a yard whose machines are on listed hosts. Its fields are under the yard's lock.
type rack struct {
	*yard
	ledger *Ledger
	// login is the one key that the hosts take. With agent they need none.
	login string
	agent bool
	// strict makes a host's key count only if it is pinned.
	strict bool
	// These are by host.
	dead       map[string]bool
	problems   map[string]string
	addresses  map[string]string
	claims     map[string]string
	identities map[string]string

	preflights, closes int
	// duringPreflight runs once.
	duringPreflight func()
}

func withRack(r *rack) func(*Options) {
	return func(options *Options) {
		*r = rack{
			yard: options.Providers[api.LocalProvider].(*yard), ledger: new(Ledger), login: "the first login",
			dead: map[string]bool{}, problems: map[string]string{}, addresses: map[string]string{}, claims: map[string]string{},
		}
		options.Providers[api.SSHProvider], options.Ledger = r, r.ledger
	}
}

func keyOf(name string) api.HostKey {
	seed := sha256.Sum256([]byte(name))
	key := must(ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed[:]).Public()))
	return api.HostKey{Host: name, Key: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), Fingerprint: ssh.FingerprintSHA256(key)}
}

// reach logs in to a provider's one host. The host ALIAS-of-NAME is NAME.
func (r *rack) reach(ctx context.Context, config api.Provider) (name string, unknown *api.HostKey, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name = strings.TrimPrefix(config.AllHosts()[0].ID(), "alias-of-")
	switch key := keyOf(name); {
	case r.dead[name]:
		return name, nil, api.Errorf(api.CodeUnavailable, "no route to %s", name)
	case r.strict && must(r.ledger.Pinned(ctx, name)) != key.Key:
		return name, &key, api.Errorf(api.CodeFailed, "%s is not trusted", name)
	case r.agent:
	case config.Key == nil:
		return name, nil, api.Errorf(api.CodeFailed, "%s wants a key", name)
	case string(config.Key.Value) != r.login:
		return name, nil, api.Errorf(api.CodeFailed, "%s refuses %s", name, config.Key.Value)
	}
	return name, nil, nil
}

func (r *rack) Check(context.Context, api.Provider, api.Pool) (string, error) { return "", nil }

func (r *rack) Preflight(ctx context.Context, _ string, demand model.Demand) (report provider.Report) {
	var during func()
	r.with(func() { r.preflights, during, r.duringPreflight = r.preflights+1, r.duringPreflight, nil })
	if during != nil {
		during()
	}
	name, unknown, err := r.reach(ctx, demand.Machine.Provider)
	if report.Unknown = unknown; err != nil {
		report.Problems = []*api.Error{api.AsError(err)}
		return report
	}
	r.with(func() {
		report.Platform, report.Address, report.Identity = platform, r.address(name), r.identities[name]
		if problem := r.problems[name]; problem != "" {
			report.Problems = []*api.Error{api.Errorf(api.CodeFailed, "%s %s", name, problem).WithRemedy("Mend it.")}
		}
	})
	return report
}

func (r *rack) address(name string) string {
	if address := r.addresses[name]; address != "" {
		return address
	}
	return "192.0.2." + strings.TrimPrefix(name, "h")
}

func (r *rack) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	name, _, err := r.reach(ctx, machine.Provider)
	if err != nil {
		return model.Location{}, err
	}
	location, err := r.yard.Ensure(ctx, machine)
	r.with(func() { r.claims[name], location.Address = machine.ID, r.address(name) })
	location.Traits.Root = true
	return location, err
}

func (r *rack) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	if _, _, err := r.reach(ctx, machine.Provider); err != nil {
		return nil, err
	}
	return r.yard.Connect(ctx, machine, claim)
}

func (r *rack) Delete(ctx context.Context, machine model.Machine, _ host.Claim) error {
	_, err := r.Release(ctx, machine.Provider, func(string) error { return nil })
	return err
}

func (r *rack) List(ctx context.Context, config api.Provider) (ids []string, err error) {
	name, _, err := r.reach(ctx, config)
	r.with(func() { ids = strings.Fields(r.claims[name]) })
	return ids, err
}

func (r *rack) Release(ctx context.Context, config api.Provider, allow func(string) error) (id string, err error) {
	name, _, err := r.reach(ctx, config)
	if err == nil {
		err = allow("")
	}
	if err == nil {
		r.with(func() {
			id = r.claims[name]
			delete(r.machines, id)
			delete(r.claims, name)
		})
	}
	return id, err
}

func (r *rack) Shell(ctx context.Context, machine model.Machine, _ provider.Session) (int, error) {
	_, _, err := r.reach(ctx, machine.Provider)
	return machine.Node.Ordinal, err
}

func (r *rack) Close() error {
	r.with(func() { r.closes++ })
	return nil
}

// kill makes a host unreachable, and cuts its connections.
func (r *rack) kill(name string, dead bool) {
	r.with(func() {
		r.dead[name] = dead
		r.machines[r.claims[name]].broken++
	})
}

// provider lists the hosts h1 to hN.
func (r *rack) provider(hosts int) api.Provider {
	var list []api.Host
	for i := range hosts {
		list = append(list, api.Host{Address: fmt.Sprint("h", i+1)})
	}
	return api.Provider{Kind: api.SSHProvider, Key: &api.Secret{Env: "KEY", Value: []byte(r.login)}}.WithHosts(list...)
}

// onRack returns a manifest whose clusters each have two nodes on the provider.
func (f *fixture) onRack(config api.Provider, clusters ...string) api.Request {
	all := specs{}
	for _, name := range clusters {
		spec := f.spec()
		spec.Pools = map[string]api.Pool{"main": {Count: 2, Provider: "rack"}}
		all[name] = spec
	}
	request := file(all)
	request.Manifest.Providers = map[string]api.Provider{"rack": config}
	return request
}

// holdings gives the state and the holder of each known host, in one line.
func (f *fixture) holdings() string {
	var words []string
	for _, host := range must(f.Hosts(f.ctx)).Hosts {
		words = append(words, strings.TrimSpace(host.Address+" "+string(host.State)+" "+host.Cluster))
	}
	return strings.Join(words, ", ")
}

func (f *fixture) holds(want string) {
	f.t.Helper()
	if got := f.holdings(); got != want {
		f.t.Fatalf("the hosts are: %s\nwant:          %s", got, want)
	}
}
