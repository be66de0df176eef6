package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A Cleanup command that fails is reported and holds nothing up: a member that could never be
// stopped, or a machine that could never be deleted, would be worse than what it leaves.

// wipeTries is how many wipes may be cut short in one member's Cleanup before it is passed over.
const wipeTries = 3

func cleanupLimit(run model.Run) time.Duration { return max(time.Minute, run.StopTimeout) }

// leavesTraces reports whether the member has Cleanup commands, and has ever been started.
func (d desired) leavesTraces() bool { return len(d.Bundle.Run.Cleanup) > 0 && d.BootFrom != "" }

func (d desired) cleanupDue(last status) bool {
	return d.Order == orderStop && d.leavesTraces() && last.Cleaned != d.Serial
}

// cleanUp starts the next Cleanup command of a stopped member, and reports whether there was one.
func (s *supervisor) cleanUp() bool {
	if !s.want.cleanupDue(s.now) {
		return false
	}
	run := s.want.Bundle.Run
	_ = s.switchBundles(s.want) // If this fails, so does the command, which says why.
	for s.cleanupDone < len(run.Cleanup) {
		err := s.start(phaseCleaning, run.Cleanup[s.cleanupDone])
		if err == nil {
			target := s.now.Process
			time.AfterFunc(cleanupLimit(run), func() { target.signalGroup(syscall.SIGKILL) })
			return true
		}
		s.cleanupEnded(err)
	}
	s.now.Cleaned = s.want.Serial
	s.save()
	return false
}

func (s *supervisor) cleanupEnded(err error) {
	s.cleanupDone++
	if err != nil {
		s.note(fmt.Sprintf("cleanup command %d failed: %v", s.cleanupDone, err))
	}
	s.now.Phase, s.now.Process = phaseIdle, process{}
	s.save()
}

// cleanUpAll runs every member's Cleanup for a wipe, beginning with the one that was started last.
func (m machine) cleanUpAll(ctx context.Context) error {
	members, _ := m.members()
	wants := map[member]desired{}
	for _, member := range members {
		wants[member], _ = member.desired().read()
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(wants[b].Rank, wants[a].Rank) })
	for _, member := range members {
		last, _ := member.status().read()
		if !wants[member].leavesTraces() || last.Wipes >= wipeTries {
			continue
		}
		last.Wipes++
		_ = member.status().write(last)
		_ = member.switchBundles(wants[member])
		if err := m.cleanUpAfter(ctx, member, wants[member].Bundle.Run); err != nil {
			return err
		}
		last.Wipes = wipeTries
		_ = member.status().write(last)
	}
	return nil
}

func (m machine) cleanUpAfter(ctx context.Context, member member, run model.Run) error {
	for _, words := range run.Cleanup {
		var output string
		command, err := member.command(run, words, m.hostMode)
		if err == nil {
			output, err = runWithin(ctx, cleanupLimit(run), command)
		}
		switch {
		case errors.Is(err, errCutShort) && ctx.Err() != nil:
			return api.Errorf(api.CodeUnavailable, "the cleanup after %s has not finished", member.name())
		case err != nil:
			fmt.Fprintf(os.Stderr, "drover agent: a cleanup after %s failed: %v: %s\n", member.name(), err, output)
		}
	}
	return nil
}
