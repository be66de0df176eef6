package host

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/hashicorp/yamux"
	"github.com/klauspost/compress/s2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An Agent is the machine's side of the protocol, acting on one claim. A method that Client
// also has means the same.
type Agent interface {
	Hello(ctx context.Context) error
	State(ctx context.Context) (State, error)
	Traits(ctx context.Context) (model.Traits, error)
	// Logs returns the function that writes the log, until it ends or the context does.
	Logs(ctx context.Context, member string, lines int, follow bool) (func(io.Writer) error, error)
	Dial(ctx context.Context, address string) (net.Conn, error)

	// Keep reports whether the machine has an artifact, and if so holds it for the next Stage.
	Keep(ctx context.Context, digest string) (bool, error)
	// Link takes a verified artifact from a folder that still has the TreeStamp given.
	Link(ctx context.Context, artifact Artifact, stamp string) error
	// Receive takes an artifact of about that size from a tar archive, and verifies it.
	Receive(ctx context.Context, digest string, size int64, archive io.Reader) error

	Stage(ctx context.Context, member string, bundle Bundle) error
	Start(ctx context.Context, member string, start Start) error
	Reload(ctx context.Context, member, staged string) error
	Stop(ctx context.Context, member string) error
	SetAside(ctx context.Context, member string, generation int) error
	Reboot(ctx context.Context, count int) error
	Authorize(ctx context.Context, keys []string) error
	Wipe(ctx context.Context, volumePaths []string) error
}

// Serve answers a Client on conn until the connection ends. It then cancels the calls that are
// under way, and waits for them.
func Serve(conn io.ReadWriteCloser, agent func(Claim) Agent) error {
	session, err := yamux.Server(interruptible(conn), sessionConfig())
	if err != nil {
		return err
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	defer session.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil
		}
		calls.Go(func() { serveCall(ctx, stream, agent) })
	}
}

func serveCall(ctx context.Context, stream net.Conn, agent func(Claim) Agent) {
	defer stream.Close()
	ask, err := readFrame[request](stream)
	if err == nil && ask.Version != protocolVersion {
		err = api.Errorf(api.CodeFailed, "the machine's agent speaks protocol %d, and this Drover speaks %d", protocolVersion, ask.Version).
			WithRemedy("Run the same version of Drover on both ends.")
	}
	if err != nil {
		_ = writeFrame(stream, reply{}.with(err))
		return
	}
	switch ask.Verb {
	case verbDial:
		serveDial(ctx, stream, agent(ask.Claim), ask.Address)
	case verbReceive:
		var archive io.Reader = stream
		if ask.Compressed {
			archive = s2.NewReader(stream)
		}
		_ = writeFrame(stream, reply{}.with(agent(ask.Claim).Receive(ctx, ask.Digest, ask.Size, archive)))
	case verbHook:
		serveHook(untilClosed(ctx, stream), stream, agent(ask.Claim), ask)
	case verbLogs:
		write, err := agent(ask.Claim).Logs(untilClosed(ctx, stream), ask.Member, ask.Lines, ask.Follow)
		if writeFrame(stream, reply{}.with(err)) == nil && err == nil {
			_ = write(stream)
		}
	default:
		answer, err := dispatch(untilClosed(ctx, stream), agent(ask.Claim), ask)
		_ = writeFrame(stream, answer.with(err))
	}
}

// untilClosed returns a context that ends when the caller hangs up, so that a change which still
// waits for its turn does not land late. It also makes a write to that caller give up.
func untilClosed(ctx context.Context, stream net.Conn) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, stream)
		cancel()
		stream.Close()
	}()
	return ctx
}

func serveDial(ctx context.Context, stream net.Conn, agent Agent, address string) {
	target, err := agent.Dial(ctx, address)
	_ = writeFrame(stream, reply{}.with(err))
	if err == nil {
		defer context.AfterFunc(ctx, func() { target.Close() })()
		splice(target, stream)
	}
}

func dispatch(ctx context.Context, agent Agent, ask request) (answer reply, err error) {
	switch ask.Verb {
	case verbHello:
		err = agent.Hello(ctx)
	case verbMembers:
		answer.State, err = agent.State(ctx)
	case verbTraits:
		answer.Traits, err = agent.Traits(ctx)
	case verbReboot:
		err = agent.Reboot(ctx, ask.Count)
	case verbAuthorize:
		err = agent.Authorize(ctx, ask.Keys)
	case verbKeep:
		answer.Has, err = agent.Keep(ctx, ask.Digest)
	case verbLink:
		err = agent.Link(ctx, Artifact{Digest: ask.Digest, Dir: ask.Dir}, ask.Stamp)
	case verbStage:
		err = agent.Stage(ctx, ask.Member, ask.Bundle)
	case verbStart:
		err = agent.Start(ctx, ask.Member, ask.Start)
	case verbReload:
		err = agent.Reload(ctx, ask.Member, ask.Digest)
	case verbStop:
		err = agent.Stop(ctx, ask.Member)
	case verbSetAside:
		err = agent.SetAside(ctx, ask.Member, ask.Generation)
	case verbWipe:
		err = agent.Wipe(ctx, ask.Paths)
	case verbMesh, verbMeshKey, verbChangeMesh, verbLeaveMesh:
		answer.Held, err = dispatchMesh(ctx, agent, ask)
	case verbRecord, verbKeepRecord:
		answer.Record, err = dispatchRecord(ctx, agent, ask)
	default:
		err = unknownVerb(ask.Verb)
	}
	return answer, err
}

func unknownVerb(name verb) error {
	return api.Errorf(api.CodeInternal, "the machine's agent does not know the call %q", name)
}
