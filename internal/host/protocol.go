package host

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Each call is one yamux stream: a request frame, a reply frame, and for some calls raw bytes.
// Opening a stream waits for nothing, so a call costs one round trip. Closing it cancels the call.

// protocolVersion rises with any change that an older agent would misread.
const protocolVersion = 2

// maxFrame bounds a request or a reply, and so a bundle.
const maxFrame = 64 << 20

// ErrNoFolder means that the agent runs, and that the machine's folder does not exist.
var ErrNoFolder error = api.Errorf(api.CodeUnavailable, "the machine's folder does not exist")

type verb string

const (
	verbHello     verb = "hello"
	verbMembers   verb = "members"
	verbTraits    verb = "traits"
	verbLogs      verb = "logs"
	verbDial      verb = "dial"
	verbKeep      verb = "keep"
	verbLink      verb = "link"
	verbReceive   verb = "receive"
	verbStage     verb = "stage"
	verbStart     verb = "start"
	verbReload    verb = "reload"
	verbStop      verb = "stop"
	verbSetAside  verb = "set-aside"
	verbReboot    verb = "reboot"
	verbAuthorize verb = "authorize"
	verbWipe      verb = "wipe"
)

type request struct {
	Version int   `json:"version"`
	Claim   Claim `json:"claim"`
	Verb    verb  `json:"verb"`

	Member     string      `json:"member,omitempty"`
	Lines      int         `json:"lines,omitempty"`
	Follow     bool        `json:"follow,omitempty"`
	Address    string      `json:"address,omitempty"`
	Digest     string      `json:"digest,omitempty"`
	Size       int64       `json:"size,omitempty"`
	Compressed bool        `json:"compressed,omitempty"`
	Dir        string      `json:"dir,omitempty"`
	Stamp      string      `json:"stamp,omitempty"`
	Bundle     Bundle      `json:"bundle,omitzero"`
	Start      Start       `json:"start,omitzero"`
	Generation int         `json:"generation,omitempty"`
	Paths      []string    `json:"paths,omitempty"`
	Count      int         `json:"count,omitempty"`
	Keys       []string    `json:"keys,omitempty"`
	Hook       *model.Hook `json:"hook,omitempty"`
	Sealed     []byte      `json:"sealed,omitempty"`

	Mesh model.MeshChange `json:"mesh,omitzero"`
}

type reply struct {
	Error    *api.Error `json:"error,omitempty"`
	Fenced   bool       `json:"fenced,omitempty"`
	NoFolder bool       `json:"noFolder,omitempty"`

	State
	Traits  model.Traits   `json:"traits,omitzero"`
	Record  Record         `json:"record,omitzero"`
	Held    model.Mesh     `json:"held,omitzero"`
	Data    []byte         `json:"data,omitempty"`
	Outcome *model.Outcome `json:"outcome,omitempty"`
	// Has says that the machine now has the artifact.
	Has bool `json:"has,omitempty"`
}

// with returns the reply, or in its place one that carries err.
func (r reply) with(err error) reply {
	if err == nil {
		return r
	}
	return reply{Error: api.AsError(err), Fenced: errors.Is(err, model.ErrFenced), NoFolder: errors.Is(err, ErrNoFolder)}
}

func (r reply) err() error {
	switch {
	case r.Fenced:
		return model.ErrFenced
	case r.NoFolder:
		return ErrNoFolder
	case r.Error != nil:
		return r.Error
	}
	return nil
}

func writeFrame[T request | reply](to io.Writer, message T) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxFrame {
		return api.Errorf(api.CodeInvalid, "a message to or from the agent has %d bytes, and the limit is %d", len(body), maxFrame)
	}
	_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func readFrame[T request | reply](from io.Reader) (message T, err error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return message, err
	}
	if size > maxFrame {
		return message, fmt.Errorf("a frame of %d bytes is over the limit", size)
	}
	body, err := io.ReadAll(io.LimitReader(from, int64(size)))
	if err != nil {
		return message, err
	}
	if len(body) < int(size) {
		return message, io.ErrUnexpectedEOF
	}
	err = json.Unmarshal(body, &message)
	return message, err
}

// sessionConfig has both ends ping, so that an agent drops the tunnels of an owner that froze.
func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.KeepAliveInterval = 15 * time.Second
	config.ConnectionWriteTimeout = 30 * time.Second
	config.MaxStreamWindowSize = 4 << 20 // Keeps a long link full while an artifact is sent.
	config.StreamCloseTimeout = 0        // A slow reader must not lose the end of a log.
	return config
}

// interruptible returns a connection to the same peer whose Close and deadlines take effect at
// once, however conn blocks. Closing it closes conn in the background.
func interruptible(conn io.ReadWriteCloser) net.Conn {
	near, far := net.Pipe()
	go splice(far, conn)
	return near
}

// splice copies both ways until either way ends, and then closes both connections.
func splice(a, b io.ReadWriteCloser) {
	ended := make(chan struct{}, 2)
	pump := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go pump(a, b)
	go pump(b, a)
	<-ended
	a.Close()
	b.Close()
}
