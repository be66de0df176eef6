package app

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

const (
	// pulseInterval is how often a backup that has yet to write shows that it has not stalled.
	pulseInterval = 10 * time.Second
	// retryPause is the time between the runs of a backup or an action that answers "not yet".
	retryPause = time.Second
)

// Backup writes what the package's backup hook prints.
func (d *Driver) Backup(ctx context.Context, from driver.Session, view *model.View, to io.Writer) error {
	s, err := sessionOf(from)
	if err != nil {
		return err
	}
	c, err := d.cluster(view)
	if err != nil {
		return err
	}
	role := c.pkg.RoleWith(pack.Backup)
	if role == "" {
		return api.Errorf(api.CodeInvalid, "the package %s has no backup hook", c.pkg.Name)
	}
	hook := c.pkg.Roles.ByName[role].Hooks[pack.Backup]
	members, err := c.choose(role, hook.On, nil)
	if err != nil {
		return api.Errorf(api.CodeUnavailable, "%s cannot give a backup: %v", view.Name, err).
			WithRemedy("See drover status %s. A stopped cluster must be started first.", view.Name)
	}
	sink := &pulsingWriter{to: to}
	defer sink.pulse()()
	o := occasion{hook: pack.Backup, reason: reasonBackup, instance: strconv.FormatInt(time.Now().UnixNano(), 10)}
	return patiently(ctx, hook.Limit(), func() (bool, error) {
		_, err := s.run(ctx, c, members[0], hook, o, sink)
		return !sink.begun, err
	})
}

// patiently repeats work that no operation would, while it answers "not yet" and may be repeated.
func patiently(ctx context.Context, limit time.Duration, work func() (repeatable bool, err error)) error {
	for began := time.Now(); ; {
		repeatable, err := work()
		notYet, waits := errors.AsType[*model.NotYet](err)
		if !waits {
			return err
		}
		if !repeatable || time.Since(began) >= limit {
			return api.Errorf(api.CodeUnavailable, "%s", notYet.Reason)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
	}
}

// A pulsingWriter writes nothing now and then, so that the hook's own limit decides when it has hung.
type pulsingWriter struct {
	mu    sync.Mutex
	to    io.Writer
	begun bool
}

func (p *pulsingWriter) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(data) > 0 {
		p.begun = true
	}
	return p.to.Write(data)
}

// pulse returns the function that ends the pulses.
func (p *pulsingWriter) pulse() func() {
	stop := make(chan struct{})
	var pulses sync.WaitGroup
	pulses.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(pulseInterval):
				_, _ = p.Write(nil) // The next real write meets the same fault.
			}
		}
	})
	return func() {
		close(stop)
		pulses.Wait()
	}
}

// Inspect can only refuse an empty file: what a backup holds is the package's business.
func (*Driver) Inspect(path string) (driver.Contents, error) {
	info, err := os.Stat(path)
	if err == nil && info.Size() == 0 {
		err = api.Errorf(api.CodeFailed, "the backup is empty").WithRemedy("A backup hook must write the backup to its standard output.")
	}
	return driver.Contents{}, err
}
