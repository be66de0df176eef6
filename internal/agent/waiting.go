package agent

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"syscall"
	"time"

	"github.com/drover/drover/api"
)

const (
	waitInterval = 500 * time.Millisecond
	// patience is how long a member that waits counts as switching, before it counts as crashing.
	patience = 2 * time.Minute
)

// lacking returns what a host does not have yet for the member to start, as after a boot.
func (s *supervisor) lacking() error {
	if !s.hostMode {
		return nil
	}
	if err := s.machine().mesh().Lacking(); err != nil {
		return err
	}
	run := s.want.Bundle.Run
	if err := s.checkMounts(run); err != nil {
		return err
	}
	// A volume inside the member's folder will not turn up later.
	run.Volumes = maps.Clone(run.Volumes)
	maps.DeleteFunc(run.Volumes, func(_ string, volume api.Volume) bool { return volume.Path == "" })
	if err := s.checkVolumes(run); err != nil {
		return err
	}
	for _, address := range listens(run) {
		ip, _, _ := net.SplitHostPort(address)
		listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
		if err == nil {
			listener.Close()
		} else if errors.Is(err, syscall.EADDRNOTAVAIL) {
			return fmt.Errorf("the host does not have the address %s", ip)
		}
	}
	return nil
}

// waitFor says once why the member does not start, and looks again soon.
func (s *supervisor) waitFor(lacking error) {
	s.retry = time.After(waitInterval)
	if s.waitingSince.IsZero() {
		s.waitingSince, s.now.Crashes = time.Now(), 0
		s.now.Exit, s.now.Log = "", ""
	}
	if reason := "is waiting to start: " + api.AsError(lacking).Message; reason != s.now.Exit {
		s.now.Exit = reason
		s.note(reason)
		s.save()
	}
	if time.Since(s.waitingSince) > patience && s.now.Crashes < crashLimit {
		s.now.Crashes = crashLimit
		s.save()
	}
}

func (s *supervisor) endWait() {
	if !s.waitingSince.IsZero() {
		s.waitingSince, s.now.Crashes, s.now.Exit = time.Time{}, 0, ""
	}
}
