package host

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

// Each end must survive whatever the other sends, and pass on only what it can send again.
func FuzzFrames(f *testing.F) {
	var ask, answer bytes.Buffer
	_ = writeFrame(&ask, request{Version: protocolVersion, Verb: verbStage, Member: "etcd", Claim: Claim{Cluster: "c", Epoch: 3}, Paths: []string{"/a"}})
	_ = writeFrame(&answer, reply{Error: api.Errorf(api.CodeFailed, "no"), Data: []byte{1}})
	testenv.Seed(f, ask.Bytes())
	testenv.Seed(f, answer.Bytes())
	testenv.Seed(f, binary.BigEndian.AppendUint32(nil, maxFrame+1))
	f.Fuzz(func(t *testing.T, sent []byte) {
		framed := append(binary.BigEndian.AppendUint32(nil, uint32(len(sent))), sent...)
		for _, frame := range [][]byte{sent, framed} {
			requireStable[request](t, frame)
			requireStable[reply](t, frame)
		}
	})
}

func requireStable[T request | reply](t *testing.T, frame []byte) {
	message, err := readFrame[T](bytes.NewReader(frame))
	if err != nil {
		return
	}
	if size := binary.BigEndian.Uint32(frame); int(size) > len(frame)-4 {
		t.Fatalf("a frame of %d bytes was taken after %d", size, len(frame)-4)
	}
	var first, second bytes.Buffer
	if err := writeFrame(&first, message); err != nil {
		t.Fatal(err)
	}
	if message, err = readFrame[T](bytes.NewReader(first.Bytes())); err != nil || writeFrame(&second, message) != nil || first.String() != second.String() {
		t.Fatalf("%q is read back as %q, %v", &first, &second, err)
	}
}
