package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// A ShellFrame is one JSON value of a session on a node. Both bodies of the call are streams of them.
type ShellFrame struct {
	// Command and Terminal, which is the value of TERM, are in the client's first frame. No command
	// means a login shell, and no Rows no terminal.
	Command  []string `json:"command,omitempty"`
	Terminal string   `json:"terminal,omitempty"`
	// Columns and Rows give the terminal's size, at first and when it changes.
	Columns int `json:"columns,omitempty"`
	Rows    int `json:"rows,omitempty"`

	Stdin []byte `json:"stdin,omitempty"`
	// EOF ends the input.
	EOF    bool   `json:"eof,omitempty"`
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`

	// Status or Error is in the server's last frame.
	Status *int   `json:"status,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// Shell runs a session on a node, and returns its exit status. It sends the frames of input until
// the session ends.
func (c *Client) Shell(ctx context.Context, cluster, node string, input <-chan ShellFrame, stdout, stderr io.Writer) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	go sendFrames(ctx, input, writer)
	call := newCall(http.MethodPost, "clusters", cluster, "nodes", node, "shell")
	call.body, call.contentType = reader, "application/x-ndjson"
	// Without this a server that refuses the call would first wait for the rest of the body.
	response, err := c.send(ctx, call.withHeader("Expect", "100-continue"))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	for frames := json.NewDecoder(response.Body); ; {
		var frame ShellFrame
		switch err := frames.Decode(&frame); {
		case err != nil:
			return 0, broken(ctx, err)
		case frame.Error != nil:
			return 0, frame.Error
		case frame.Status != nil:
			return *frame.Status, nil
		}
		to, data := stdout, frame.Stdout
		if data == nil {
			to, data = stderr, frame.Stderr
		}
		if _, err := to.Write(data); err != nil {
			return 0, Errorf(CodeFailed, "cannot write the session's output: %v", err)
		}
	}
}

func sendFrames(ctx context.Context, frames <-chan ShellFrame, to io.Writer) {
	for encoder := json.NewEncoder(to); ; {
		select {
		case frame, open := <-frames:
			if !open || encoder.Encode(frame) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
