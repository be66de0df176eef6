package host

import (
	"context"
	"io"
	"net"

	"github.com/drover/drover/internal/model"
)

const verbHook verb = "hook"

// A Runner is a Host, or an Agent, that runs hooks.
type Runner interface {
	// RunHook runs a script beside a member that has been started, as its user. A script that fails
	// is an Outcome, and no error. If stdout is set it gets the script's standard output, without
	// limit. No process of the script outlives the call, or the claim's epoch unless that is zero.
	RunHook(ctx context.Context, member string, hook model.Hook, stdout io.Writer) (model.Outcome, error)
}

var _ Runner = (*Client)(nil)

// RunHook implements Runner. Replies with data come first, and the last has the outcome.
func (c *Client) RunHook(ctx context.Context, member string, hook model.Hook, stdout io.Writer) (model.Outcome, error) {
	stream, answer, err := c.open(ctx, request{Verb: verbHook, Member: member, Hook: &hook, Follow: stdout != nil}, nil)
	if err != nil {
		return model.Outcome{}, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	for answer.Outcome == nil {
		if stdout != nil {
			if _, err := stdout.Write(answer.Data); err != nil {
				return model.Outcome{}, err
			}
		}
		if answer, err = readFrame[reply](stream); err != nil {
			return model.Outcome{}, broken(ctx, err)
		}
		if err := answer.err(); err != nil {
			return model.Outcome{}, err
		}
	}
	return *answer.Outcome, nil
}

func serveHook(ctx context.Context, stream net.Conn, agent Agent, ask request) {
	runner, runs := agent.(Runner)
	if !runs || ask.Hook == nil {
		_ = writeFrame(stream, reply{}.with(unknownVerb(ask.Verb)))
		return
	}
	var stdout io.Writer
	if ask.Follow {
		stdout = dataFrames{stream}
	}
	outcome, err := runner.RunHook(ctx, ask.Member, *ask.Hook, stdout)
	_ = writeFrame(stream, reply{Outcome: &outcome}.with(err))
}

type dataFrames struct{ to io.Writer }

func (d dataFrames) Write(data []byte) (int, error) {
	return len(data), writeFrame(d.to, reply{Data: data})
}
