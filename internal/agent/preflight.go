package agent

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// These checks find what would keep a member from starting, before anything is stopped.

func checkBundle(bundle host.Bundle) error {
	run := bundle.Run
	switch {
	case bundle.Digests.Whole == "" || len(run.Command) == 0:
		return api.Errorf(api.CodeInvalid, "a bundle needs a digest and a command")
	case run.DataPath != "" && (!filepath.IsLocal(run.DataPath) || filepath.Clean(run.DataPath) == "."):
		return api.Errorf(api.CodeInvalid, "the data path %q does not lie inside the member's folder", run.DataPath)
	case run.ReloadSignal != "" && reloadSignal(run) == 0:
		return api.Errorf(api.CodeInvalid, "%q is not the name of a signal", run.ReloadSignal)
	}
	for _, folder := range run.Path {
		if !filepath.IsLocal(folder) || strings.Contains(folder, ":") {
			return api.Errorf(api.CodeInvalid, "the folder %q for PATH must lie inside the member's, and have no colon", folder)
		}
	}
	for name, volume := range run.Volumes {
		if !validName(name) || volume.Path != "" && !filepath.IsAbs(volume.Path) {
			return api.Errorf(api.CodeInvalid, "volume %q needs a plain name, and a path that is absolute or empty", name)
		}
	}
	for key, digest := range bundle.Software {
		if !validName(key) {
			return api.Errorf(api.CodeInvalid, "%q cannot name a folder of software", key)
		}
		if err := checkDigest(digest); err != nil {
			return err
		}
	}
	return nil
}

// checkRun fails if this machine cannot run such a member.
func (m machine) checkRun(member member, want desired, run model.Run) error {
	switch {
	case run.Root && os.Geteuid() != 0:
		return api.Errorf(api.CodeFailed, "%s must run as root, and the agent of the machine in %s is user %d", member.name(), m.dir, os.Geteuid()).
			WithRemedy("Give this pool hosts of its own, from the ssh or the sandbox provider.")
	case m.hostMode && !run.Root && looseData(run):
		return api.Errorf(api.CodeInvalid, "the data path %q of an unprivileged member does not lie in a volume", run.DataPath)
	}
	if err := m.checkVolumePlaces(member, run); err != nil {
		return err
	}
	return checkPorts(listens(run), member.listening(want), m.hostMode)
}

func reloadSignal(run model.Run) syscall.Signal {
	return unix.SignalNum("SIG" + strings.TrimPrefix(run.ReloadSignal, "SIG"))
}

// checkPorts fails if an address cannot be listened on, unless it is one of the member's own. With
// mayWait, one that the machine does not have yet passes.
func checkPorts(addresses, own []string, mayWait bool) error {
	for _, address := range addresses {
		if slices.Contains(own, address) {
			continue
		}
		// A child forked meanwhile would hold the port for an instant, but forks need the machine's lock.
		listener, err := net.Listen("tcp", address)
		switch {
		case err == nil:
			listener.Close()
		case mayWait && errors.Is(err, syscall.EADDRNOTAVAIL):
		case errors.Is(err, syscall.EADDRINUSE):
			_, port, _ := net.SplitHostPort(address)
			return api.Errorf(api.CodeFailed, "cannot listen on %s: the port is already in use", address).
				WithRemedy("Stop the program that has it (`ss -ltnp 'sport = :%s'` names it), or choose another port.", port)
		case errors.Is(err, syscall.EACCES):
			return api.Errorf(api.CodeFailed, "cannot listen on %s: permission denied", address).
				WithRemedy("Choose a port above 1023.")
		default:
			return api.Errorf(api.CodeFailed, "cannot listen on %s: %v", address, err).
				WithRemedy("Make sure that the machine has this address, and that its interface is up.")
		}
	}
	return nil
}

// checkProgram fails if the command could not be run once the member uses the bundle in folder.
func (m member) checkProgram(folder string, command []string) error {
	if len(command) == 0 {
		return api.Errorf(api.CodeInvalid, "a command for the member in %s is empty", m.dir)
	}
	path := m.programPath(m.dir, command[0])
	if strings.HasPrefix(filepath.Clean(command[0]), model.SoftwareDir+"/") {
		path = m.path(bundlesDir, folder, command[0])
	}
	info, err := os.Stat(path)
	switch {
	case disk.UnlessMissing(err) != nil:
		return err
	case err != nil || info.IsDir() || info.Mode()&0o111 == 0:
		return api.Errorf(api.CodeFailed, "%s is not a program", resolve(path)).
			WithRemedy("Check that the cluster's source holds this software.")
	case unix.Access(path, unix.X_OK) != nil:
		return api.Errorf(api.CodeFailed, "cannot run %s: permission denied, as on a disk that is mounted noexec", resolve(path)).
			WithRemedy("Mount that disk with exec, or keep the machine's folder on another (for local machines, set DROVER_HOME).")
	}
	return nil
}

// preflight makes sure, as far as can be told, that the member can start as next says.
func (a agent) preflight(m member, seen sighting, next desired) error {
	run := next.Bundle.Run
	if err := m.mend(next); err != nil {
		return err
	}
	commands := [][]string{run.Command}
	if seen.data == dataNever {
		commands = append(commands, next.Boot.Init...)
	}
	for _, command := range commands {
		if err := m.checkProgram(next.ConfigFrom, command); err != nil {
			return err
		}
	}
	if err := a.makeVolumes(m, run, seen.data); err != nil {
		return err
	}
	if err := m.checkVolumes(run); err != nil {
		return err
	}
	if err := m.checkDisks(a.hostMode && !run.Root); err != nil {
		return err
	}
	// Unless its supervisor has seen all of its last run end, the member may still hold its ports.
	var own []string
	if seen.status.Phase != phaseIdle {
		own = m.listening(seen.want)
	}
	if err := a.checkSiblings(m, listens(run)); err != nil {
		return err
	}
	// One that runs is not stopped only to wait for its address.
	return checkPorts(listens(run), own, a.hostMode && !seen.alive())
}

// checkSiblings fails if another member has been told to listen on one of the addresses, although
// it may not hold it at this instant.
func (m machine) checkSiblings(starting member, addresses []string) error {
	members, err := m.members()
	for _, other := range members {
		want, _ := other.desired().read()
		if other == starting || want.Order != orderRun {
			continue
		}
		for _, address := range addresses {
			if slices.Contains(listens(want.Bundle.Run), address) {
				return api.Errorf(api.CodeFailed, "%s cannot listen on %s: %s, on the same machine, uses it", starting.name(), address, other.name()).
					WithRemedy("Choose another port for one of them.")
			}
		}
	}
	return err
}
