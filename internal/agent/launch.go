package agent

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// launch starts the member, or the next of its Init and Prepare commands. It needs the machine's
// lock, and no process of the member may be running.
func (s *supervisor) launch() {
	if s.initDone == 0 && s.prepareDone == 0 {
		s.now.LogOffset = s.logSize()
	}
	if err := s.startNext(); err != nil {
		s.failed("could not be started: "+explain(err).Error(), true)
		return
	}
	s.watchData()
	s.prune()
}

func (s *supervisor) startNext() error {
	if err := errors.Join(checkVolumePaths(s.want.Bundle.Run), s.checkVolumes(s.want.Bundle.Run)); err != nil {
		return err
	}
	if err := s.switchBundles(s.want); err != nil {
		return err
	}
	command, err := s.nextInit()
	if err != nil {
		return err
	}
	if s.hostMode {
		if err := s.handOver(s.want.Bundle.Run); err != nil {
			return err
		}
	}
	if command != nil {
		return s.start(phaseInitializing, command)
	}
	if err := s.seed(); err != nil {
		return err
	}
	if command := s.nextPrepare(); command != nil {
		return s.start(phasePreparing, command)
	}
	return s.start(phaseRunning, slices.Concat(s.want.Bundle.Run.Command, s.want.Boot.Args))
}

// switchBundles points the member's links at what is desired.
func (m member) switchBundles(want desired) error {
	if err := m.mend(want); err != nil {
		return err
	}
	if err := writeFiles(m.path(bundlesDir, want.BootFrom), want.Boot.Files); err != nil {
		return err
	}
	if err := m.share(want.Bundle.Run, m.path(bundlesDir, want.BootFrom)); err != nil {
		return err
	}
	return errors.Join(
		setLink(m.path(model.ConfigDir), filepath.Join(bundlesDir, want.ConfigFrom, model.ConfigDir)),
		setLink(m.path(model.SoftwareDir), filepath.Join(bundlesDir, want.ConfigFrom, model.SoftwareDir)),
		setLink(m.path(model.LiveDir), filepath.Join(bundlesDir, want.LiveFrom, model.LiveDir)),
		setLink(m.path(model.BootDir), filepath.Join(bundlesDir, want.BootFrom)),
	)
}

// nextInit returns the Init command to run now, or nil if it is the member's turn.
func (s *supervisor) nextInit() ([]string, error) {
	commands, mark := initCommands(s.want.Boot), s.path(initializingMark)
	if s.initDone > 0 && s.initDone < len(commands) {
		return commands[s.initDone], nil
	}
	switch {
	case s.initDone > 0:
		s.initDone = 0
		return nil, s.endInit()
	case s.checkData(s.want) != dataNever:
		return nil, nil
	case exists(mark):
		// Half-made data must not pass for data, even if this start has no Init.
		if err := s.discardHalfMade(s.want.Bundle.Run); err != nil {
			return nil, err
		}
	}
	if len(commands) == 0 || s.now.Initialized == s.want.BootFrom {
		return nil, nil
	}
	return commands[0], setMark(mark)
}

// nextPrepare returns the Prepare command to run now, or nil if it is the member's turn.
func (s *supervisor) nextPrepare() []string {
	if commands := s.want.Boot.Prepare; s.now.Prepared != s.want.BootFrom && s.prepareDone < len(commands) {
		return commands[s.prepareDone]
	}
	s.prepareDone, s.now.Prepared = 0, s.want.BootFrom
	return nil
}

// endInit counts Init as done only once its mark is gone: until then, the next attempt discards what it made.
func (s *supervisor) endInit() error {
	if err := s.seed(); err != nil {
		return err
	}
	if err := s.clearInitializing(); err != nil {
		return err
	}
	s.now.Initialized = s.want.BootFrom
	s.checkData(s.want)
	return nil
}

// start records the intent before it starts the process, so that a successor knows to look for one.
func (s *supervisor) start(next phase, words []string) error {
	run := s.want.Bundle.Run
	command, err := s.command(run, words, s.hostMode)
	if err != nil {
		return err
	}
	s.now.Phase, s.now.Process = next, process{Boot: bootID(), Ticks: ticksNow()}
	s.now.Started, s.now.StopTimeout, s.now.Parent = sinceBoot(), run.StopTimeout, run.Parent && next == phaseRunning
	if err := s.status().write(s.now); err != nil {
		return err
	}
	addVariables(command, s.want.Boot.Env)
	wait := command.Wait
	if next == phaseInitializing && len(s.want.Boot.InitHooks) > 0 {
		wait, err = s.startInitHook(command)
	} else {
		err = s.startLogged(command)
	}
	if err != nil {
		return err
	}
	s.now.Process = inspect(command.Process.Pid).process
	s.save()
	s.follow(wait)
	return nil
}

// startLogged has it write straight to the file, so it needs no supervisor to go on and never blocks on a pipe.
func (s *supervisor) startLogged(command *exec.Cmd) error {
	if log, err := s.openLog(); err == nil {
		defer log.Close()
		command.Stdout, command.Stderr = log, log
	}
	return command.Start()
}

func (m member) clearInitializing() error {
	if err := os.Remove(m.path(initializingMark)); err != nil {
		return disk.UnlessMissing(err)
	}
	return disk.Flush(m.dir)
}
