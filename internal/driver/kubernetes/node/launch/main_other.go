//go:build !linux

package launch

import (
	"fmt"
	"os"
)

// Main refuses, since a worker needs Linux.
func Main([]string) int {
	fmt.Fprintln(os.Stderr, "a Kubernetes worker needs Linux")
	return 1
}
