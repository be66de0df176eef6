package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// A verb is what a keeper is asked to do. Keepers outlive the program that started them, so a
// verb never changes its meaning.
type verb string

const (
	verbStatus   verb = "status"
	verbBoot     verb = "boot"
	verbPowerOff verb = "power-off"
	verbExit     verb = "exit"
	verbRun      verb = "run"
)

// A request follows one byte, which carries the descriptors of a command's standard streams.
type request struct {
	Verb     verb     `json:"verb"`
	Args     []string `json:"args,omitempty"`
	Env      []string `json:"env,omitempty"`
	Terminal bool     `json:"terminal,omitempty"`
}

// A reply answers a request. A command gets one when it starts, and one when it ends.
type reply struct {
	Error string `json:"error,omitempty"`
	Down  bool   `json:"down,omitempty"`
	// Keeper and Init are process IDs on this computer. Init is zero while the host is down.
	Keeper int `json:"keeper,omitempty"`
	Init   int `json:"init,omitempty"`
	Status int `json:"status,omitempty"`
}

// errNoKeeper means that the keeper does not run, or ended before it answered.
var errNoKeeper = fmt.Errorf("%w", ErrDown)

// A call is a connection that carries one request.
type call struct {
	conn    *net.UnixConn
	replies *json.Decoder
}

// socketAddress is short however long the folder's path is.
func socketAddress(dir *os.File) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile)}
}

func send(dir string, ask request, files ...*os.File) (*call, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, keeperFault(err)
	}
	defer folder.Close()
	conn, err := net.DialUnix("unix", nil, socketAddress(folder))
	if err != nil {
		return nil, keeperFault(err)
	}
	var descriptors []int
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	if _, _, err = conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(descriptors...), nil); err == nil {
		err = json.NewEncoder(conn).Encode(ask)
	}
	if err != nil {
		conn.Close()
		return nil, keeperFault(err)
	}
	return &call{conn, json.NewDecoder(conn)}, nil
}

func keeperFault(err error) error {
	for _, gone := range []error{syscall.ENOENT, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, io.EOF} {
		if errors.Is(err, gone) {
			return errNoKeeper
		}
	}
	return err
}

// receive hangs up if the context ends first.
func (c *call) receive(ctx context.Context) (answer reply, err error) {
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	switch err := c.replies.Decode(&answer); {
	case err != nil && ctx.Err() != nil:
		return answer, ctx.Err()
	case err != nil:
		return answer, keeperFault(err)
	case answer.Down:
		return answer, ErrDown
	case answer.Error != "":
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func ask(ctx context.Context, dir string, what verb) (reply, error) {
	call, err := send(dir, request{Verb: what})
	if err != nil {
		return reply{}, err
	}
	defer call.conn.Close()
	return call.receive(ctx)
}

// stopKeeper returns once the keeper has gone, which is its only answer if all goes well.
func stopKeeper(ctx context.Context, dir string) error {
	if _, err := ask(ctx, dir, verbExit); !errors.Is(err, errNoKeeper) {
		return err
	}
	return nil
}
