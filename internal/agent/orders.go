package agent

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// bootPrefix begins the names of the folders under bundlesDir that hold Boot.Files.
const bootPrefix = "boot-"

// Start leaves the member as it is if it fails. For a member that is lost it does nothing, and
// succeeds: like any outcome of a start, that is for the caller to observe.
func (a agent) Start(ctx context.Context, name string, start host.Start) error {
	return a.changeMember(ctx, name, func(m member, want desired) error {
		next, err := m.plan(want, start)
		if err != nil {
			return err
		}
		if err := a.checkVolumePlaces(m, next.Bundle.Run); err != nil {
			return err
		}
		if start.NeedsData && next.Bundle.Run.DataPath != "" && !exists(m.hadData(want)) {
			if err := setMark(m.hadData(want)); err != nil {
				return err
			}
		}
		seen, err := a.sight(m)
		if err != nil {
			return err
		}
		switch lost := m.checkData(next) == dataLost; {
		case lost && seen.alive():
			return api.Errorf(api.CodeFailed, "the member's data is missing from %s, so it was left running: once stopped it could not start again", resolve(m.path(next.Bundle.Run.DataPath))).
				WithRemedy("Replace the node.")
		case lost:
			return m.stayLost(want, next)
		}
		if err := a.preflight(m, seen, next); err != nil {
			return err
		}
		return a.order(m, next)
	})
}

// order gives a start to the member's supervisor.
func (m machine) order(member member, next desired) error {
	if err := member.reserve(&next); err != nil {
		return err
	}
	if next.Rank == 0 {
		next.Rank = m.nextRank()
	}
	if err := m.keepProgram(); err != nil {
		return err
	}
	if err := m.backend.install(member, next.Bundle.Run); err != nil {
		return err
	}
	if err := m.backend.wake(member); err != nil {
		return err
	}
	return member.desired().write(next)
}

func (m machine) nextRank() int {
	members, _ := m.members()
	highest := 0
	for _, member := range members {
		want, _ := member.desired().read()
		highest = max(highest, want.Rank)
	}
	return highest + 1
}

// plan returns the desired state that a start asks for.
func (m member) plan(want desired, start host.Start) (desired, error) {
	next := want
	next.Order, next.Serial = orderRun, want.Serial+1
	if start.Staged == "" {
		if want.Order == orderNone {
			return next, api.Errorf(api.CodeUnavailable, "the member in %s has no bundle in use to start again", m.dir)
		}
		return next, nil
	}
	staged, err := m.stagedAs(start.Staged)
	next.ConfigFrom, next.LiveFrom, next.BootFrom = staged.folder, staged.folder, ""
	next.Bundle, next.Boot = staged.Bundle, start.Boot
	next.Bundle.Files, next.Bundle.Live = nil, nil
	return next, err
}

// stayLost gives a member that was never started here the bundle that it was meant to have, so
// that it is stopped, and not absent, if its data comes back.
func (m member) stayLost(want, next desired) error {
	if want.Order != orderNone {
		return nil
	}
	next.Order = orderStop
	return m.desired().write(next)
}

// reserve takes the disk space that the supervisor will need, so that it cannot run out of it
// between stopping the member and starting it.
func (m member) reserve(next *desired) error {
	if next.BootFrom == "" {
		dir, err := os.MkdirTemp(m.path(bundlesDir), bootPrefix)
		if err != nil {
			return err
		}
		next.BootFrom = filepath.Base(dir)
	}
	if err := writeFiles(m.path(bundlesDir, next.BootFrom), next.Boot.Files); err != nil {
		return err
	}
	if exists(m.status().file(1)) {
		return nil // From here on it is the supervisor's alone.
	}
	return m.status().reserve()
}

// Stop needs no disk space.
func (a agent) Stop(ctx context.Context, name string) error {
	return a.changeMember(ctx, name, func(m member, want desired) error {
		seen, err := a.sight(m)
		if err != nil || want.Order == orderNone {
			return err
		}
		next := want
		if want.Order != orderStop {
			next.Order, next.Serial = orderStop, want.Serial+1
		}
		if seen.supervised || seen.status.Phase != phaseIdle || next.cleanupDue(seen.status) {
			if err := a.backend.wake(m); err != nil {
				return err
			}
		}
		if want.Order == orderStop {
			return nil
		}
		return m.desired().write(next)
	})
}

// Reload records the switch last, so one that is cut short shows as not done and is repeated.
func (a agent) Reload(ctx context.Context, name, digest string) error {
	return a.changeMember(ctx, name, func(m member, want desired) error {
		staged, err := m.stagedAs(digest)
		if err != nil {
			return err
		}
		if want.Order == orderNone {
			return api.Errorf(api.CodeUnavailable, "the member in %s has no bundle in use to reload", m.dir)
		}
		inUse, err := m.readBundle(want.ConfigFrom)
		if err != nil {
			return err
		}
		seen, err := a.sight(m)
		if err != nil {
			return err
		}
		// A process that is on its way out keeps its files, and the supervisor switches them after it.
		if seen.serving() || !seen.alive() {
			if err := m.switchLive(seen, staged); err != nil {
				return err
			}
		}
		want.Bundle.Run.LiveListen = staged.Run.LiveListen
		want.LiveFrom, want.Bundle.Digests.Live = staged.folder, staged.Digests.Live
		want.Bundle.Renew, want.Bundle.Expire = staged.Renew, staged.Expire
		if !sameCertificates(inUse.Files, staged.Files) {
			want.Bundle.Renew, want.Bundle.Expire = earlier(inUse.Renew, staged.Renew), earlier(inUse.Expire, staged.Expire)
		}
		if err := m.desired().write(want); err != nil {
			return err
		}
		m.prune()
		return nil
	})
}

// switchLive puts a bundle's live files in use, and tells the process if it runs.
func (m member) switchLive(seen sighting, bundle storedBundle) error {
	if seen.serving() {
		if err := checkPorts(bundle.Run.LiveListen, m.listening(seen.want), false); err != nil {
			return err
		}
	}
	if err := m.unpack(bundle); err != nil {
		return err
	}
	if err := setLink(m.path(model.LiveDir), filepath.Join(bundlesDir, bundle.folder, model.LiveDir)); err != nil {
		return err
	}
	// Software that watches the files it opened, and not their names, learns of it only this way.
	if former := seen.want.LiveFrom; former != bundle.folder {
		if err := removeTree(m.path(bundlesDir, former, model.LiveDir)); err != nil {
			return err
		}
	}
	if signal := reloadSignal(seen.want.Bundle.Run); signal != 0 && seen.serving() {
		seen.process.awaitHandler(signal)
		seen.process.signal(signal)
	}
	return nil
}

// earlier returns the first of two times, of which a zero one is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
