package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
)

const (
	rebootWord = "reboot"
	// rebootLog holds why the last attempt to reboot failed.
	rebootLog = "reboot.log"
	// answerGrace is the longest that a reboot waits for its caller to get the answer.
	answerGrace = 5 * time.Second
	// rebootRetry is the least time between attempts, since one that comes during a shutdown holds it up.
	rebootRetry = time.Minute
)

// A rebootOrder is the last reboot that was asked for.
type rebootOrder struct {
	Count int `json:"count"`
	// During is the boot in which it was asked for, and Before the count completed by then.
	During string `json:"during"`
	Before int    `json:"before,omitempty"`
	// Tried is the time of the last attempt, on the clock of sinceBoot.
	Tried time.Duration `json:"tried,omitempty"`
}

// thisBoot also tells the boots of a host that shares its kernel apart.
func thisBoot() string { return fmt.Sprint(bootID(), "/", inspect(1).Ticks) }

func (r rebootOrder) completed(boot string) int {
	if r.During == boot {
		return r.Before
	}
	return r.Count
}

// Reboot, when it is repeated within one boot, reports how the last attempt failed and may make another.
func (a agent) Reboot(ctx context.Context, count int) error {
	if !a.hostMode {
		return api.Errorf(api.CodeInvalid, "the machine in %s is a folder on this computer, which Drover does not reboot", a.dir).
			WithRemedy("Restart without --reboot.")
	}
	return a.change(ctx, func() error {
		kept, err := a.ledger().read()
		boot := thisBoot()
		done := kept.Reboot.completed(boot)
		if err != nil || count <= done {
			return err
		}
		var failure []byte
		last, next := kept.Reboot, rebootOrder{Count: max(count, kept.Reboot.Count), During: boot, Before: done, Tried: kept.Reboot.Tried}
		if last.During == boot {
			failure, _ = os.ReadFile(a.path(rebootLog))
		}
		// The rebooter comes first, so that no order is on disk with nobody to carry it out.
		if last.During != boot || sinceBoot()-last.Tried > rebootRetry {
			if err := a.startRebooter(ctx); err != nil {
				return err
			}
			next.Tried = sinceBoot()
		}
		if kept.Reboot = next; next != last {
			err = a.ledger().write(kept)
		}
		if err != nil || len(failure) == 0 {
			return err
		}
		return api.Errorf(api.CodeUnavailable, "the host has not rebooted: %s", strings.TrimSpace(string(failure))).
			WithRemedy("Reboot it yourself, and Drover goes on.")
	})
}

// startRebooter leaves the reboot to a process that outlives the agent. That waits until its input
// closes, which is when the caller has its answer and hangs up.
func (m machine) startRebooter(ctx context.Context) error {
	command := &exec.Cmd{
		Path: runningProgram, Args: []string{os.Args[0], "agent", rebootWord, m.dir, hostFlag},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if log, err := os.OpenFile(m.path(rebootLog), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		defer log.Close()
		command.Stderr = log
	}
	input, err := command.StdinPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() {
		input.Close()
		_ = command.Wait()
	})
	return nil
}

// goDown reboots the host, if the machine's ledger says that this boot is to end.
func (m machine) goDown() error {
	answered, done := context.WithTimeout(context.Background(), answerGrace)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		done()
	}()
	<-answered.Done()
	// The lock is free once the agent has written the order, or has failed to.
	if held, err := m.lock(context.Background()); err == nil {
		held.release()
	}
	kept, err := m.ledger().read()
	if err != nil {
		return err
	}
	if kept.Reboot.During != thisBoot() {
		return errors.New("no reboot has been asked of the machine in " + m.dir)
	}
	// If systemd refuses, it has a reason, or is already on its way down.
	if systemdRuns() {
		return runTool("systemctl", "reboot")
	}
	// The same goes for any other init. Without systemd, its reboot program is of no use.
	if program, err := exec.LookPath("reboot"); err == nil && filepath.Base(resolve(program)) != "systemctl" {
		return runTool(program)
	}
	return restartKernel()
}
