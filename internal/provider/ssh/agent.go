package ssh

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/ssh/build"
	"github.com/drover/drover/internal/provider/ssh/script"
)

const upgradeLimit = 30 * time.Minute

// errDeclined means that no agent was started: the claim, or the agent that is there, would not do.
var errDeclined error = api.Errorf(api.CodeUnavailable, "the agent was removed from the host as it was about to start")

// Connect starts the machine's agent, and upgrades it first unless the claim can only read.
// It fails with provider.ErrGone if the host answers and no longer has the machine.
func (p *Provider) Connect(ctx context.Context, machine model.Machine, fence host.Claim) (host.Host, error) {
	s, err := p.siteOf(ctx, machine)
	if err != nil {
		return nil, err
	}
	visit := visit{site: s, fence: fence, platform: machine.Location.Platform, first: func(client *host.Client) error { return client.Hello(ctx) }}
	client, found, err := visit.start(ctx, fence.Epoch == 0)
	switch {
	case err == nil && visit.foreign && p.hasBuild(visit.platform):
		return outdatedAgent{client}, nil
	case err == nil:
		return client, nil
	case !errors.Is(err, errDeclined):
	case !s.holds(found) || found.state != made || !found.hasMachine && len(found.agents) > 0:
		return nil, s.gone(found)
	case !found.hasMachine:
		// Its data may well be there still.
		return nil, api.Errorf(api.CodeUnavailable, "%s has its claim, and nothing in %s", s, found.folder).WithRemedy("Mount that disk, or replace the node.")
	}
	if client, err = visit.recover(ctx, found, err); err == nil {
		return client, nil
	}
	if errors.Is(err, host.ErrNoFolder) {
		return nil, s.gone(found)
	}
	return nil, err
}

// An outdatedAgent is of another build than the one that this program would send.
type outdatedAgent struct{ *host.Client }

func (outdatedAgent) OutdatedAgent() {}

func (p *Provider) hasBuild(platform string) bool {
	_, err := p.builds.For(platform)
	return err == nil
}

// A visit is an attempt to start a machine's agent and make a first call.
type visit struct {
	site
	fence host.Claim
	// platform is empty if it is not known.
	platform string
	first    func(*host.Client) error
	// foreign is set if the agent that last started is of another build.
	foreign bool
}

// start runs this build's agent, or with anyBuild whichever is there. That takes one command.
func (v *visit) start(ctx context.Context, anyBuild bool) (*host.Client, claim, error) {
	args := []string{v.owner, v.machineID, "none"}
	if program, err := v.builds.For(v.platform); err == nil {
		args[2] = program.Name
	}
	if anyBuild {
		args = append(args, "any")
	}
	talk, err := v.begin(ctx)
	if err != nil {
		return nil, claim{}, err
	}
	client, answer, err := v.serve(ctx, talk, script.Call("tell_claim").Then("serve", args...), v.fence, v.first)
	v.foreign = answer.Has("serving") && answer.Last("serving") != args[2]
	found, damage := v.claimIn(answer)
	if err != nil && damage != nil {
		err = damage
	}
	return client, found, err
}

// recover follows a start that failed. If this build's agent might do better, it installs that.
// If it cannot, as on a full disk, the one that is there must do.
func (v *visit) recover(ctx context.Context, found claim, cause error) (*host.Client, error) {
	answered := errors.Is(cause, host.ErrNoFolder) || errors.Is(cause, model.ErrFenced)
	if ctx.Err() != nil || answered || !v.foreign && !errors.Is(cause, errDeclined) {
		return nil, cause
	}
	platform, refusal := v.upgrade(ctx)
	if refusal != nil && (len(found.agents) == 0 || api.HasCode(refusal, api.CodeUnavailable)) {
		return nil, refusal
	}
	v.platform = platform
	client, _, err := v.start(ctx, true)
	if err != nil && refusal != nil && !errors.Is(err, host.ErrNoFolder) && !errors.Is(err, model.ErrFenced) {
		return nil, errors.Join(refusal, err)
	}
	return client, err
}

// upgrade installs this build's agent. That goes on if the caller gives up, since a slow link may
// need longer than any one attempt to connect is given.
func (s site) upgrade(ctx context.Context) (platform string, err error) {
	outcome := s.upgrades.DoChan(s.machineID, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), upgradeLimit)
		defer cancel()
		talk, err := s.begin(ctx)
		if err != nil {
			return "", err
		}
		defer talk.Close()
		answer, err := talk.Ask(ctx, script.Call("tell_platform"), nil)
		if err != nil {
			return "", err
		}
		program, err := s.buildFor(platformOf(answer))
		if err == nil {
			err = s.install(ctx, talk, program)
		}
		return platformOf(answer), s.explain(err)
	})
	select {
	case result := <-outcome:
		platform, _ = result.Val.(string)
		return platform, result.Err
	case <-ctx.Done():
		return "", api.Errorf(api.CodeUnavailable, "the agent is still being sent to %s", s)
	}
}

func (s site) install(ctx context.Context, talk *script.Talk, program *build.Build) error {
	checksum, err := program.Checksum()
	if err != nil {
		return api.Errorf(api.CodeUnavailable, "cannot read the agent for %s: %v", s, err)
	}
	_, err = talk.Ask(ctx, s.whileOurs().Then("receive", program.Name, strconv.FormatInt(program.Size, 10), checksum), program.Content())
	return err
}

// serve runs a job that ends in the agent, and sends the first call behind it without waiting.
// The client owns the talk. If there is none, the talk is closed.
func (s site) serve(ctx context.Context, talk *script.Talk, job script.Job, fence host.Claim, first func(*host.Client) error) (*host.Client, script.Answer, error) {
	stream := &agentStream{Talk: talk, sent: make(chan struct{}), answered: make(chan struct{})}
	go func() {
		_ = talk.Send(job) // The answer will say why not.
		close(stream.sent)
	}()
	client := host.NewClient(stream, fence, nil)
	called := make(chan error, 1)
	go func() { called <- first(client) }()
	answer, err := talk.Answer(ctx)
	if err == nil && !answer.Has("serving") {
		err = errDeclined
	}
	if err != nil {
		talk.Close()
	}
	close(stream.answered)
	if outcome := <-called; err == nil {
		err = outcome
	}
	if err == nil {
		return client, answer, nil
	}
	client.Close()
	if host.Broken(err) && stream.ended.Load() {
		if words, exited := talk.LastWords(); exited {
			explained := api.Errorf(api.CodeUnavailable, "the agent on %s ended as it started", s)
			explained.Log, err = words, explained
		}
	}
	return nil, answer, err
}

// An agentStream keeps the agent's client from writing before the job, or reading before its answer.
type agentStream struct {
	*script.Talk
	sent, answered chan struct{}
	// ended is set once the host has closed the agent's output.
	ended atomic.Bool
}

func (a *agentStream) Read(buffer []byte) (int, error) {
	<-a.answered
	n, err := a.Talk.Read(buffer)
	if errors.Is(err, io.EOF) {
		a.ended.Store(true)
	}
	return n, err
}

// Write hides a failure until the answer has been read, which closing the stream would cut short.
func (a *agentStream) Write(buffer []byte) (int, error) {
	<-a.sent
	n, err := a.Talk.Write(buffer)
	if err != nil {
		<-a.answered
		a.ended.Store(true)
	}
	return n, err
}

// Close leaves the job's answer to be read.
func (a *agentStream) Close() error {
	<-a.answered
	return a.Talk.Close()
}
