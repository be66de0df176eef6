package ssh

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/ssh/build"
	"github.com/drover/drover/internal/provider/ssh/route"
	"github.com/drover/drover/internal/provider/ssh/script"
)

// A site is one host, as this installation reaches it on behalf of one machine.
type site struct {
	*Provider
	host api.Host
	hops []route.Hop
	// folder is where a new machine would go. One that exists is where its claim says.
	folder           string
	owner, machineID string
}

func (p *Provider) siteOf(ctx context.Context, machine model.Machine) (site, error) {
	if !validID(machine.ID) {
		return site{}, api.Errorf(api.CodeInternal, "%q cannot be the ID of a machine", machine.ID)
	}
	s, err := p.onlyHost(ctx, machine.Provider)
	s.machineID = machine.ID
	return s, err
}

func (p *Provider) onlyHost(ctx context.Context, config api.Provider) (s site, err error) {
	hosts := config.AllHosts()
	if len(hosts) != 1 {
		return s, api.Errorf(api.CodeInternal, "the ssh provider was given %d hosts where it needs one", len(hosts))
	}
	s = site{Provider: p, host: hosts[0]}
	if s.folder, err = folderOf(config); err != nil {
		return s, err
	}
	if s.hops, err = p.settings.To(config, s.host); err != nil {
		return s, err
	}
	// Pins are part of the route, so a connection is shared only among calls that trust its key.
	for i := range s.hops {
		s.hops[i].Project = caller.Project(ctx)
		if s.hops[i].Pinned, err = p.pins.Pinned(ctx, s.hops[i].KeyName); err != nil {
			return s, err
		}
	}
	if s.owner, err = p.installation(ctx); err == nil && !validID(s.owner) {
		err = api.Errorf(api.CodeInternal, "%q cannot be the ID of an installation", s.owner)
	}
	return s, err
}

func validID(id string) bool {
	return id != "" && id[0] != '.' && !strings.ContainsFunc(id, func(char rune) bool { return char == '/' || unicode.IsControl(char) })
}

func folderOf(config api.Provider) (string, error) {
	folder := path.Clean(cmp.Or(config.Folder, defaultFolder))
	if !validPath(folder) || folder == "/" {
		return "", api.Errorf(api.CodeInvalid, "%q cannot be the provider's folder", config.Folder).
			WithRemedy("Give the absolute path of a folder for Drover alone, such as %s.", defaultFolder)
	}
	return folder, nil
}

func validPath(name string) bool {
	return path.IsAbs(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// String names the host in a message.
func (s site) String() string { return "host " + s.host.Address }

func (s site) begin(ctx context.Context) (*script.Talk, error) {
	return script.Begin(ctx, s.pool, s.hops, script.Options{Claim: s.claimPath})
}

// ask runs one job as root.
func (s site) ask(ctx context.Context, job script.Job) (script.Answer, error) {
	talk, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer talk.Close()
	answer, err := talk.Ask(ctx, job, nil)
	return answer, s.explain(err)
}

// Ask runs one job as root on the machine's host, claimed or not. One that fails gives a *script.Failure.
func (p *Provider) Ask(ctx context.Context, machine model.Machine, job script.Job) (script.Answer, error) {
	s, err := p.siteOf(ctx, machine)
	if err != nil {
		return nil, err
	}
	talk, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer talk.Close()
	return talk.Ask(ctx, job, nil)
}

// whileOurs begins a job that runs only if the host's claim is the machine's.
func (s site) whileOurs() script.Job { return script.Call("require", s.owner, s.machineID) }

// explain words a job's failure for the user.
func (s site) explain(err error) error {
	failure, is := errors.AsType[*script.Failure](err)
	if !is {
		return err
	}
	switch failure.Kind {
	case "claim":
		return api.Errorf(api.CodeUnavailable, "the claim on %s changed while Drover worked there", s)
	case "damaged":
		return api.Errorf(api.CodeUnavailable, "the agent did not arrive whole on %s", s)
	case "execute":
		return api.Errorf(api.CodeFailed, "the agent does not run on %s: %s", s, failure.Words).
			WithRemedy("Put the provider's folder on a disk that is not mounted noexec, and use a build of Drover made with CGO_ENABLED=0.")
	}
	return api.Errorf(api.CodeFailed, "cannot write on %s: %s", s, failure.Words).WithRemedy("Make sure that the disk has room, and is not read-only.")
}

func platformOf(answer script.Answer) string {
	system, machine, _ := strings.Cut(answer.Last("platform"), " ")
	return build.Platform(system, machine)
}

func (s site) buildFor(platform string) (*build.Build, error) {
	found, err := s.builds.For(platform)
	if err != nil {
		explained := api.AsError(err)
		explained.Message = s.String() + " is " + platform + ", and " + explained.Message
		return nil, explained
	}
	return found, nil
}

// clusterAddress needs the answer to a talk's first job, with tell_addresses in it.
func (s site) clusterAddress(answer script.Answer) (netip.Addr, *api.Error) {
	if s.host.ClusterAddress == "" {
		if ends := strings.Fields(answer.Last("connection")); len(ends) == 4 {
			if address, err := netip.ParseAddr(ends[2]); err == nil && !address.IsLinkLocalUnicast() {
				return address.Unmap(), nil
			}
		}
		return netip.Addr{}, api.Errorf(api.CodeFailed, "%s does not take SSH at an address that its cluster can use", s).WithRemedy("Set its clusterAddress.")
	}
	has := addressesOf(answer)
	wanted, err := netip.ParseAddr(s.host.ClusterAddress)
	if wanted = wanted.Unmap(); err == nil && (wanted.IsLoopback() || slices.Contains(has, wanted)) {
		return wanted, nil
	}
	var usable []string
	for _, address := range has {
		if address.IsGlobalUnicast() {
			usable = append(usable, address.String())
		}
	}
	return netip.Addr{}, api.Errorf(api.CodeFailed, "%s has no interface with its clusterAddress %q", s, s.host.ClusterAddress).
		WithRemedy("Bring that address up, or use one that it has: %s.", cmp.Or(strings.Join(usable, ", "), "it has none"))
}

func addressesOf(answer script.Answer) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range answer.All("address") {
		address, err := netip.ParseAddr(text)
		if err != nil {
			raw, _ := hex.DecodeString(text)
			address, _ = netip.AddrFromSlice(raw)
		}
		if address.IsValid() && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
