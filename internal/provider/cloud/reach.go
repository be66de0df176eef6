package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

const (
	// doubtAfter is how long a machine may be silent before the cloud is asked where it is.
	doubtAfter = 2 * time.Second
	// The rest between two questions about one machine doubles, so a dead zone costs few requests.
	firstRest, longestRest = 5 * time.Second, 5 * time.Minute
	searchLimit            = time.Minute
	// lagLimit is how long a cloud gets to show a machine that it has shown before.
	lagLimit = 2 * time.Second
	// searchLife is how long a machine that nobody asks for is remembered.
	searchLife = time.Hour
)

// A search is what the cloud has said of a machine that did not answer.
type search struct {
	mutex sync.Mutex
	// asking closes when the question under way is answered.
	asking chan struct{}
	next   time.Time
	rest   time.Duration
	last   sighting
}

// A sighting is one answer. It holds only while the machine's record has the location that it had then.
type sighting struct {
	recorded model.Location
	// address is set if the machine runs, and verdict otherwise.
	address string
	verdict error
}

func (s sighting) nowhere() bool {
	return errors.Is(s.verdict, provider.ErrGone) || errors.Is(s.verdict, provider.ErrOff)
}

func (s *search) movedFrom(recorded model.Location) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.last.recorded != recorded {
		return ""
	}
	return s.last.address
}

// locate says where the machine is, or why it is nowhere. The question outlives a caller who gives up.
func (v visit) locate(ctx context.Context) sighting {
	s := v.searches.put(v.machine.ID, new(search), searchLife)
	s.mutex.Lock()
	if s.asking == nil && (!time.Now().Before(s.next) || s.last.recorded != v.machine.Location) {
		s.asking = make(chan struct{})
		go s.ask(context.WithoutCancel(ctx), v)
	}
	asking := s.asking
	s.mutex.Unlock()
	if asking != nil {
		select {
		case <-asking:
		case <-ctx.Done():
			return sighting{}
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.last
}

func (s *search) ask(ctx context.Context, v visit) {
	ctx, cancel := context.WithTimeout(ctx, searchLimit)
	defer cancel()
	seen := sighting{recorded: v.machine.Location}
	seen.verdict = together.Contain(func() (verdict error) {
		seen.address, verdict = v.look(ctx)
		return verdict
	})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.rest = min(max(2*s.rest, firstRest), longestRest)
	s.last, s.next = seen, time.Now().Add(s.rest)
	close(s.asking)
	s.asking = nil
}

// look returns the address of a machine that runs, or else the verdict.
func (v visit) look(ctx context.Context) (string, error) {
	instance, err := v.cloud.Find(ctx, v.account, v.ref)
	switch {
	case err != nil:
		return "", v.judge(ctx, err)
	case !instance.Running:
		return "", provider.ErrOff
	}
	return sshAddress(v.placed(v.machine.Location, instance)), nil
}

// answered lets the machine's next silence be looked into at once.
func (v visit) answered() {
	if _, known := v.searches.get(v.machine.ID); known {
		s := v.searches.put(v.machine.ID, new(search), searchLife)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.rest, s.next, s.last.verdict = 0, time.Time{}, nil
	}
}

// judge turns ErrAbsent into ErrGone if that is sure, for a machine that does not answer. One read
// may lag, and a credential may be another account's. So the machine must stay absent, and be
// missing from a list that shows something else of its cluster's.
func (v visit) judge(ctx context.Context, err error) error {
	if !errors.Is(err, ErrAbsent) {
		return err
	}
	unsure := api.Errorf(api.CodeUnavailable, "%s does not show the machine %s", v.machine.Provider.Kind, v.machine.ID)
	if !v.machine.Created {
		return unsure
	}
	// Side by side, the two end within the time that an observation waits for a machine.
	var again together.ErrGroup
	again.Go(func() (err error) {
		if err = Sleep(ctx, lagLimit); err == nil {
			_, err = v.cloud.Find(ctx, v.account, v.ref)
		}
		return err
	})
	items, err := v.cloud.Inventory(ctx, v.account)
	switch second := again.Wait(); {
	case err != nil:
		return err
	case second != nil && !errors.Is(second, ErrAbsent):
		return second
	case second == nil || slices.ContainsFunc(items, func(item api.CloudItem) bool { return item.Kind == api.ItemMachine && item.MachineID == v.machine.ID }):
		return unsure
	case !slices.ContainsFunc(items, func(item api.CloudItem) bool { return item.ClusterID == v.ref.ClusterID }):
		unsure.Message += ", nor anything else of its cluster"
		return unsure.WithRemedy("Check that the provider's credential is for the same account. If the machine was deleted, replace the node.")
	}
	return fmt.Errorf("%w: it was deleted at %s", provider.ErrGone, v.machine.Provider.Kind)
}

// Connect reaches the agent over SSH. It asks the cloud only about a machine that does not answer.
func (p *Provider) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	v, err := p.visit(ctx, machine, false)
	if err != nil {
		return nil, err
	}
	address := v.address()
	agent, err := v.connectInDoubt(ctx, address, claim)
	if err != nil && !final(err) && ctx.Err() == nil {
		switch seen := v.locate(ctx); {
		case seen.nowhere():
			return nil, seen.verdict
		case seen.verdict != nil:
			return nil, api.Errorf(api.CodeUnavailable, "%s, and %s", api.AsError(v.reworded(err)).Message, api.AsError(seen.verdict).Message).
				WithRemedy("%s", api.AsError(seen.verdict).Remedy)
		case seen.address != "" && seen.address != address:
			agent, err = p.hosts.Connect(ctx, v.at(seen.address), claim)
		}
	}
	if err != nil {
		return nil, v.reworded(err)
	}
	v.answered()
	return agent, nil
}

// final reports whether an error is the machine's own answer.
func final(err error) bool {
	return errors.Is(err, provider.ErrGone) || errors.Is(err, model.ErrFenced)
}

// connectInDoubt gives up on a silent address as soon as the cloud says that the machine has left it.
func (v visit) connectInDoubt(ctx context.Context, address string, claim host.Claim) (host.Host, error) {
	if address == "" {
		return nil, api.Errorf(api.CodeUnavailable, "%s has no address yet", v)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	doubt := time.AfterFunc(doubtAfter, func() {
		seen := v.locate(ctx)
		if seen.nowhere() || seen.address != "" && seen.address != address {
			cancel()
		}
	})
	defer doubt.Stop()
	return v.hosts.Connect(ctx, v.at(address), claim)
}

// Shell logs in as the user that Drover made.
func (p *Provider) Shell(ctx context.Context, machine model.Machine, session provider.Session) (int, error) {
	v, err := p.visit(ctx, machine, false)
	if err != nil {
		return 0, err
	}
	// A session cannot be repeated, so this finds the address first. A broken agent is no reason to refuse one.
	if agent, err := p.Connect(ctx, machine, host.Claim{Cluster: v.ref.ClusterID}); err == nil {
		_ = agent.Close() // It was asked nothing.
	}
	status, err := p.hosts.Shell(ctx, v.at(v.address()), session)
	if err != nil {
		err = v.reworded(err)
	}
	return status, err
}
