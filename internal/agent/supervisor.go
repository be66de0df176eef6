package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
)

const (
	firstBackoff       = 100 * time.Millisecond
	longestBackoff     = 3 * time.Second
	defaultStopTimeout = 30 * time.Second
	// changeInterval is the least time between two looks at a folder that keeps changing, and
	// pollInterval the time between looks where the kernel will not report changes.
	changeInterval = 200 * time.Millisecond
	pollInterval   = 2 * time.Second
)

// A supervisor makes one member's desired state true. It acts on what that state is and not on
// how it changed, and records each process before starting it, so another can take over at any instant.
type supervisor struct {
	member
	// claim is the open supervisorLock.
	claim    *os.File
	hostMode bool
	want     desired
	now      status

	// exited is nil unless a process runs. It gets nil if the process was a child and succeeded.
	exited chan error
	// killer is set once the process has been asked to end.
	killer *time.Timer
	// retry is set during a back-off.
	retry <-chan time.Time
	// lookForData is set while the member runs and has never had data.
	lookForData <-chan time.Time
	// initDone and prepareDone count the Init and Prepare commands that have succeeded in this attempt.
	initDone, prepareDone int
	// cleanupDone counts the Cleanup commands that have ended since the stop.
	cleanupDone int
	// waitingSince is set while the member waits for a disk or an address.
	waitingSince time.Time
	// shutdown is nil but in host mode, where SIGTERM means that the host or the unit is stopping.
	shutdown chan os.Signal
}

func supervise(m member, hostMode bool) error {
	wake := make(chan os.Signal, 1)
	signal.Notify(wake, wakeSignal)
	claim, err := m.lockSupervisor()
	if err != nil {
		return err
	}
	defer claim.Close()
	fmt.Print(readyWord) // If the agent has died, there is all the more reason to go on.

	s := &supervisor{member: m, claim: claim, hostMode: hostMode}
	if hostMode {
		s.shutdown = make(chan os.Signal, 1)
		signal.Notify(s.shutdown, syscall.SIGTERM)
		raiseFileLimit()
	}
	if s.now, err = m.status().read(); err != nil {
		return err
	}
	s.takeOver()
	changed := m.watch()
	for {
		done, err := s.reconcile()
		if done || err != nil && !s.displaced() {
			return err
		}
		releaseProgram()
		if !s.await(wake, changed) {
			return nil
		}
	}
}

// watch reports changes in the member's folder.
func (m member) watch() <-chan struct{} {
	changed := make(chan struct{})
	go func() {
		m.notifyChanges(func() {
			changed <- struct{}{}
			time.Sleep(changeInterval)
		})
		for {
			changed <- struct{}{}
			time.Sleep(pollInterval)
		}
	}()
	return changed
}

// await does the chores until there is reason to reconcile. It returns false once the folder is
// gone or the host is shutting down.
func (s *supervisor) await(wake <-chan os.Signal, changed <-chan struct{}) bool {
	for !s.displaced() {
		select {
		case <-wake:
			return true
		case <-s.shutdown:
			s.endRun()
			return false
		case <-s.retry:
			s.retry = nil
			return true
		case err := <-s.exited:
			s.ended(err)
			return true
		case <-s.lookForData:
			s.watchData()
		case <-changed:
			if !s.displaced() && s.rotateLog() {
				s.now.LogOffset = 0
				s.save()
			}
		}
	}
	s.abandon()
	return false
}

// reconcile takes the next step towards the desired state, and reports whether the work is over.
func (s *supervisor) reconcile() (done bool, err error) {
	held, err := s.machine().lock(context.Background())
	if err != nil {
		return false, err
	}
	defer held.release()
	if s.displaced() {
		return false, host.ErrNoFolder
	}
	want, err := s.desired().read()
	if err != nil {
		return false, err
	}
	s.want = want
	wanted := want.Order == orderRun && want.Serial == s.now.Serial
	switch {
	case s.exited != nil && wanted:
		s.watchData()
	case s.now.Phase == phaseCleaning && want.Order == orderStop:
	case s.exited != nil:
		s.terminate()
	case want.Order == orderRun:
		done = !s.keepRunning()
	default:
		done = !s.cleanUp()
	}
	if done {
		// Letting go under the machine's lock means that no agent counts on this supervisor in vain.
		s.claim.Close()
	}
	return done, nil
}

// keepRunning starts the member unless it must wait. It returns false if its data is lost.
func (s *supervisor) keepRunning() bool {
	lacking := s.lacking()
	if lacking == nil && s.checkData(s.want) == dataLost {
		return false
	}
	if s.want.Serial != s.now.Serial {
		s.now = status{Serial: s.want.Serial, Initialized: s.now.Initialized, Prepared: s.now.Prepared}
		s.retry, s.initDone, s.prepareDone, s.cleanupDone, s.waitingSince = nil, 0, 0, 0, time.Time{}
	}
	switch {
	case s.retry != nil:
	case lacking != nil:
		s.waitFor(lacking)
	default:
		s.endWait()
		s.launch()
	}
	return true
}

// takeOver goes on with the process that an earlier supervisor left, and ends anything else of that run.
func (s *supervisor) takeOver() {
	if s.now.Phase == phaseIdle {
		return
	}
	if left := s.liveProcess(s.now); left.PID != 0 && s.now.Phase == phaseRunning {
		s.now.Process = left
		s.save()
		s.follow(func() error {
			left.awaitExit()
			return errors.New("ended")
		})
		return
	}
	// Nobody can learn whether an Init or Prepare command succeeded now, so it counts as cut short.
	left := s.now.Process
	left.signalGroup(syscall.SIGKILL)
	left.pollExit()
	for _, stray := range s.processes() {
		if !s.now.Parent && (left.PID == 0 && stray.Ticks >= left.Ticks || stray.group == left.PID) {
			stray.signal(syscall.SIGKILL)
			stray.pollExit()
		}
	}
	s.now.Phase, s.now.Process = phaseIdle, process{}
	s.save()
}

// follow waits in the background for the recorded process to end, and all its group unless it is a parent.
func (s *supervisor) follow(wait func() error) {
	exited, leader, parent := make(chan error, 1), s.now.Process.PID, s.now.Parent
	initializing, run := s.now.Phase == phaseInitializing, s.want.Bundle.Run
	s.exited = exited
	go func() {
		err := wait()
		// Children that outlive it would run beside its successor. A group's number is not
		// given out again while the group has members.
		if !parent && leader > 1 && syscall.Kill(-leader, syscall.SIGKILL) == nil {
			for _, child := range s.processes() {
				if child.group == leader {
					child.pollExit()
				}
			}
		}
		// This can take long, so it is done here, without the machine's lock.
		if err == nil && initializing {
			err = s.flushData(run)
		}
		exited <- err
	}()
}

// terminate asks the process to end, and sees to it that it does.
func (s *supervisor) terminate() {
	if s.killer != nil {
		return
	}
	send := s.now.Process.signalGroup
	if s.now.Parent {
		send = s.now.Process.signal
	}
	send(syscall.SIGTERM)
	send(syscall.SIGCONT)
	s.killer = time.AfterFunc(cmp.Or(s.now.StopTimeout, defaultStopTimeout), func() { send(syscall.SIGKILL) })
}

// endRun stops the process, if there is one, and leaves the order as it stands.
func (s *supervisor) endRun() {
	if s.exited != nil {
		s.terminate()
		s.ended(<-s.exited)
	}
}

// ended records the end of the process.
func (s *supervisor) ended(err error) {
	was, asked := s.now.Phase, s.killer != nil
	if asked {
		s.killer.Stop()
	}
	s.exited, s.killer, s.lookForData = nil, nil, nil
	s.now.Phase, s.now.Process = phaseIdle, process{}
	s.checkData(s.want)
	switch {
	case asked:
		s.save()
	case was == phaseCleaning:
		s.cleanupEnded(err)
	case was == phaseInitializing && err == nil:
		s.initDone++
		s.save()
	case was == phaseInitializing && len(s.want.Boot.InitHooks) > 0:
		s.initHookFailed(err)
	case was == phaseInitializing:
		s.failed(fmt.Sprintf("%s, which prepares its data, failed: %v", s.want.Boot.Init[s.initDone][0], err), true)
	case was == phasePreparing && err == nil:
		s.prepareDone++
		s.save()
	case was == phasePreparing:
		s.failed(fmt.Sprintf("%s, which prepares its start, failed: %v", s.want.Boot.Prepare[s.prepareDone][0], err), true)
	default:
		s.failed(cmp.Or(err, errors.New("exit status 0")).Error(), sinceBoot()-s.now.Started < steadyAfter)
	}
}

// failed records an end that nobody asked for, and begins the back-off.
func (s *supervisor) failed(how string, quick bool) {
	s.now.Crashes++
	if !quick {
		s.now.Crashes = 0
	}
	// On a full disk it could not log why, and its last line would pass for the reason.
	words := s.lastWords(s.now.LogOffset)
	if err := s.checkDisks(s.hostMode && !s.want.Bundle.Run.Root); err != nil {
		how += " (" + err.Error() + ")"
		words = strings.TrimSpace(words + "\n" + err.Error())
	}
	s.now.Phase, s.now.Process, s.initDone, s.prepareDone = phaseIdle, process{}, 0, 0
	s.now.Exit, s.now.Log = how, words
	s.save()
	s.note(how)
	s.retry = time.After(backoff(s.now.Crashes))
}

func backoff(crashes int) time.Duration {
	return min(firstBackoff<<min(max(crashes-1, 0), 10), longestBackoff)
}

// save records the status. What is on disk is safe to go on from even if this fails.
func (s *supervisor) save() {
	if !s.displaced() {
		_ = s.status().write(s.now)
	}
}

// watchData looks for the member's first data, less often as the run gets older.
func (s *supervisor) watchData() {
	s.lookForData = nil
	if s.now.Phase == phaseRunning && s.want.Bundle.Run.DataPath != "" && s.checkData(s.want) == dataNever {
		s.lookForData = time.After(min(10*time.Millisecond+(sinceBoot()-s.now.Started)/4, time.Minute))
	}
}

// displaced reports whether the member's folder has been removed or moved.
func (s *supervisor) displaced() bool { return !disk.IsAt(s.claim, s.path(supervisorLock)) }

// abandon ends a member whose folder was deleted, since nothing could manage it again. One whose
// folder was moved, or that only lost the lock's file, runs on and can be adopted.
func (s *supervisor) abandon() {
	var claim syscall.Stat_t
	if s.exited == nil || syscall.Fstat(int(s.claim.Fd()), &claim) != nil || claim.Nlink > 0 {
		return
	}
	// The folder may be in the middle of being deleted.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for exists(s.desired().file(0)) {
		if !pause(ctx, 20*time.Millisecond) {
			return
		}
	}
	s.endRun()
}
