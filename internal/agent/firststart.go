package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// notYetPause is the time between the runs of an init hook that answers "not yet".
const notYetPause = time.Second

// initCommands returns what prepares a member's data.
func initCommands(boot model.Boot) [][]string {
	if len(boot.InitHooks) == 0 {
		return boot.Init
	}
	var commands [][]string
	for _, hook := range boot.InitHooks {
		commands = append(commands, hookWords(hook))
	}
	return commands
}

// A hookFailure is how an init hook ended, if not well.
type hookFailure struct {
	name    string
	outcome model.Outcome
}

func (h *hookFailure) Error() string { return h.name + " " + h.outcome.Failure }

// startInitHook returns the function that waits for the hook, and then logs its output.
func (s *supervisor) startInitHook(command *exec.Cmd) (func() error, error) {
	hook := s.want.Boot.InitHooks[s.initDone]
	run, err := startHook(command, hook, nil)
	return func() error {
		outcome := run.wait(context.Background())
		if log, err := s.openLog(); err == nil {
			fmt.Fprint(log, outcome.Output)
			log.Close()
		}
		if outcome.Failure != "" {
			return &hookFailure{hook.Name, outcome}
		}
		return nil
	}, err
}

// initHookFailed shows a failure at once: waiting for a crash loop would take several time limits.
func (s *supervisor) initHookFailed(err error) {
	if failure, ok := errors.AsType[*hookFailure](err); ok && failure.outcome.Status == model.NotYetStatus {
		s.failed(failure.name+` answered "not yet"`, false)
		s.retry = time.After(notYetPause)
		return
	}
	s.now.Crashes = max(s.now.Crashes, crashLimit-1)
	s.failed(err.Error(), true)
}

// seed writes the missing files of Boot.Seeds. One that is the member's DataPath comes last.
func (s *supervisor) seed() error {
	run, seeds := s.want.Bundle.Run, s.want.Boot.Seeds
	owner := account{-1, -1}
	if len(seeds) > 0 && s.hostMode && !run.Root {
		var err error
		if owner, err = s.user(); err != nil {
			return err
		}
	}
	names := slices.Sorted(maps.Keys(seeds))
	if at := slices.Index(names, strings.TrimPrefix(run.DataPath, model.VolumesDir+"/")); at >= 0 {
		names = slices.Concat(names[:at], names[at+1:], names[at:at+1])
	}
	for _, name := range names {
		volume, inner, _ := strings.Cut(name, "/")
		if _, has := run.Volumes[volume]; !has || !filepath.IsLocal(inner) {
			return api.Errorf(api.CodeInvalid, "the file %q would lie outside the member's volumes", name)
		}
		if err := seedFile(s.path(model.VolumesDir, volume), inner, seeds[name], owner); err != nil {
			return err
		}
	}
	return nil
}

// seedFile follows no link out of the volume, which the member's user can write to.
func seedFile(volume, name string, content []byte, owner account) error {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Lstat(name); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	draft := name + ".seed"
	if err := errors.Join(root.MkdirAll(path.Dir(name), 0o700), disk.UnlessMissing(root.Remove(draft))); err != nil {
		return err
	}
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chown(owner.UID, owner.GID), file.Sync(), file.Close()); err != nil {
		return err
	}
	folders := []string{volume}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if err := root.Lchown(dir, owner.UID, owner.GID); err != nil {
			return err
		}
		folders = append(folders, filepath.Join(volume, dir))
	}
	if err := root.Rename(draft, name); err != nil {
		return err
	}
	return disk.Flush(folders...)
}
