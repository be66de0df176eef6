//go:build !linux

package podnet

import (
	"fmt"
	"os"
)

// Main refuses, since the pod network needs Linux.
func Main([]string) int {
	fmt.Fprintln(os.Stderr, "the pod network needs Linux")
	return 1
}
