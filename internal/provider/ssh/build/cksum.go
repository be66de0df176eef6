package build

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
)

// cksum returns what the POSIX program of that name prints. SSH already keeps others from altering
// an upload, and against accidents a host computes this twenty times as fast as a SHA-256.
func cksum(content io.Reader) (string, error) {
	// It is the usual CRC with every bit in the other order, starting from zero.
	crc, size := ^uint32(0), 0
	add := func(data []byte) {
		for i, char := range data {
			data[i] = bits.Reverse8(char)
		}
		crc = crc32.Update(crc, crc32.IEEETable, data)
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := content.Read(buffer)
		add(buffer[:n])
		size += n
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
	}
	for rest := size; rest > 0; rest >>= 8 {
		add([]byte{byte(rest)})
	}
	return fmt.Sprintf("%d %d", bits.Reverse32(crc), size), nil
}
