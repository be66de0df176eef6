package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
)

const (
	framesType = "application/x-ndjson"
	// largestFrame keeps a client from filling the server's memory.
	largestFrame = 1 << 20
)

// A sheller runs sessions on nodes.
type sheller interface {
	Shell(ctx context.Context, cluster, node string, session provider.Session) (status int, err error)
}

type shellInput struct {
	OnCluster
	Node string `path:"node" doc:"The node's name, or its host's address."`

	body   *io.LimitedReader
	frames *json.Decoder
}

// Resolve takes the body unread, since it lasts as long as the session.
func (in *shellInput) Resolve(ctx huma.Context) []error {
	if r, w := humago.Unwrap(ctx); r.ProtoMajor == 1 {
		_ = http.NewResponseController(w).EnableFullDuplex() // It fails only where there is no connection.
		// The deadline that ends the session's reading would also cancel the connection's later requests.
		w.Header().Set("Connection", "close")
	}
	in.body = &io.LimitedReader{R: ctx.BodyReader()}
	in.frames = json.NewDecoder(in.body)
	return nil
}

func (in *shellInput) next() (frame api.ShellFrame, err error) {
	in.body.N = largestFrame
	err = in.frames.Decode(&frame)
	return frame, err
}

func shellRoute(s api.Service) route {
	describe := func(operation *huma.Operation) {
		answersWith(framesType, "A ShellFrame a line")(operation)
		operation.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
		}}
	}
	return rawRoute(post("shell", "/clusters/{cluster}/nodes/{node}/shell", http.StatusOK, "Runs a shell or a command on a node, with a `ShellFrame` a line each way").streaming(), describe,
		func(ctx context.Context, in *shellInput) (*huma.StreamResponse, error) {
			shells, ok := s.(sheller)
			if !ok {
				return nil, api.Errorf(api.CodeNotFound, "this service opens no shells")
			}
			opening, err := in.next()
			if err != nil {
				return nil, api.Errorf(api.CodeInvalid, "the body does not begin with a frame of a session")
			}
			return &huma.StreamResponse{Body: func(hctx huma.Context) {
				_, w := humago.Unwrap(hctx)
				in.serve(ctx, shells, opening, w)
			}}, nil
		})
}

func (in *shellInput) serve(ctx context.Context, shells sheller, opening api.ShellFrame, w http.ResponseWriter) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.Header().Set("Content-Type", framesType)
	w.WriteHeader(http.StatusOK)
	out := &frameWriter{frames: json.NewEncoder(flushingWriter{w})}
	stdin, typed := io.Pipe()
	sizes := make(chan provider.Size, 1)
	session := provider.Session{Command: opening.Command, Stdin: stdin, Stdout: channel{out, false}, Stderr: channel{out, true}}
	if opening.Rows > 0 {
		session.Terminal = &provider.Terminal{Kind: opening.Terminal, Size: provider.Size{Columns: opening.Columns, Rows: opening.Rows}, Resized: sizes}
	}
	var relaying sync.WaitGroup
	relaying.Go(func() { in.relay(opening, typed, sizes) })
	status, err := shells.Shell(ctx, in.Cluster, in.Node, session)
	last := api.ShellFrame{Status: &status}
	if err != nil {
		last = api.ShellFrame{Error: shown(ctx, err)}
	}
	_ = out.send(last) // Nobody is left to tell.
	// The body must not be read once the handler has returned.
	_ = stdin.Close()
	_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	relaying.Wait()
}

// relay passes on the client's frames until its body ends.
func (in *shellInput) relay(frame api.ShellFrame, stdin io.WriteCloser, sizes chan<- provider.Size) {
	defer stdin.Close()
	for err := error(nil); err == nil; frame, err = in.next() {
		if len(frame.Stdin) > 0 {
			_, _ = stdin.Write(frame.Stdin) // A command need not read its input.
		}
		if frame.EOF {
			_ = stdin.Close()
		}
		if frame.Rows > 0 && frame.Terminal == "" {
			select {
			case sizes <- provider.Size{Columns: frame.Columns, Rows: frame.Rows}:
			default:
			}
		}
	}
}

// A frameWriter drops what comes after the last frame.
type frameWriter struct {
	mu     sync.Mutex
	frames *json.Encoder
	ended  bool
}

func (w *frameWriter) send(frame api.ShellFrame) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return io.ErrClosedPipe
	}
	w.ended = frame.Status != nil || frame.Error != nil
	return w.frames.Encode(frame)
}

// A channel is a session's standard output or standard error.
type channel struct {
	out    *frameWriter
	stderr bool
}

func (c channel) Write(p []byte) (int, error) {
	if c.stderr {
		return len(p), c.out.send(api.ShellFrame{Stderr: p})
	}
	return len(p), c.out.send(api.ShellFrame{Stdout: p})
}
