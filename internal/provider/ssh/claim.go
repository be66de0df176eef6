package ssh

import (
	"fmt"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
)

// A claimState says how far a machine has come on its host.
type claimState string

const (
	unclaimed claimState = ""
	// A claimed host has never run the agent.
	claimed claimState = "claimed"
	made    claimState = "made"
	// A leaving machine has been wiped.
	leaving claimState = "leaving"
)

// A claim is the record on a host of whose it is, with what was seen in its folder.
type claim struct {
	state                          claimState
	installation, cluster, machine string
	folder                         string
	hasMachine                     bool
	agents                         []string
}

// claimIn reads the answer of tell_claim. A damaged claim is an error: it may be anyone's.
func (s site) claimIn(answer script.Answer) (claim, error) {
	found := claim{
		state: claimState(answer.Last("state")), installation: answer.Last("installation"), cluster: answer.Last("cluster"),
		machine: answer.Last("machine"), folder: answer.Last("folder"), hasMachine: answer.Has("made"), agents: answer.All("agent"),
	}
	switch found.state {
	case unclaimed:
		return found, nil
	case claimed, made, leaving:
		if validID(found.installation) && validID(found.machine) && validPath(found.folder) {
			return found, nil
		}
	}
	return found, api.Errorf(api.CodeFailed, "the claim on %s, in %s, is damaged", s, s.claimPath).
		WithRemedy("If the host holds nothing that you need, remove that file and Drover's folder.")
}

func (s site) holds(found claim) bool {
	return found.installation == s.owner && found.machine == s.machineID
}

// taken refuses a host that has another machine's claim.
func (s site) taken(found claim) *api.Error {
	if found.installation != s.owner {
		return api.Errorf(api.CodeFailed, "%s is claimed by another installation of Drover (%s), for the machine %s", s, found.installation, found.machine).
			WithRemedy("Release it from that installation, or choose another host. If that installation is lost, stop the members there and remove %s and %s.", found.folder, s.claimPath)
	}
	return api.Errorf(api.CodeFailed, "%s is claimed for the machine %s", s, found.machine).
		WithRemedy("Choose another host. If no cluster has that machine any more, wipe it: drover host release -f FILE %s", s.host.Address)
}

// occupied refuses a path that tell_content found something in.
func (s site) occupied(answer script.Answer, path, remedy string) *api.Error {
	switch name, said := answer.About("content", path); {
	case !said:
		return nil
	case name == "":
		return api.Errorf(api.CodeFailed, "%s on %s is not a folder", path, s).WithRemedy("%s", remedy)
	default:
		return api.Errorf(api.CodeFailed, "%s on %s is not empty: it holds %q", path, s, name).WithRemedy("%s", remedy)
	}
}

func (s site) folderInUse(answer script.Answer) *api.Error {
	return s.occupied(answer, s.folder, "Move that away, or give the provider another folder.")
}

// gone says why the host no longer has the machine.
func (s site) gone(found claim) error {
	switch {
	case found.state == unclaimed:
		return fmt.Errorf("%w: %s has no claim on it", provider.ErrGone, s)
	case !s.holds(found):
		return fmt.Errorf("%w: %s is now claimed for %s", provider.ErrGone, s, found.machine)
	}
	return fmt.Errorf("%w: its folder has been removed from %s on %s", provider.ErrGone, found.folder, s)
}
