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
		if err := checkVolumePaths(next.Bundle.Run); err != nil {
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
		if err := m.reserve(&next); err != nil {
			return err
		}
		if err := a.backend.wake(m); err != nil {
			return err
		}
		return m.desired().write(next)
	})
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
		if seen.supervised || seen.status.Phase != phaseIdle {
			if err := a.backend.wake(m); err != nil {
				return err
			}
		}
		if want.Order == orderStop {
			return nil
		}
		want.Order, want.Serial = orderStop, want.Serial+1
		return m.desired().write(want)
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
			if err := m.switchLive(staged); err != nil {
				return err
			}
		}
		if signal := reloadSignal(want.Bundle.Run); signal != 0 && seen.serving() {
			seen.process.signal(signal)
		}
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

func (m member) switchLive(bundle storedBundle) error {
	if err := m.unpack(bundle); err != nil {
		return err
	}
	return setLink(m.path(model.LiveDir), filepath.Join(bundlesDir, bundle.folder, model.LiveDir))
}

// earlier returns the first of two times, of which a zero one is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
