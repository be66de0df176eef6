//go:build e2e

// Command keeper is the part of drover that runs sandbox hosts, so that a lab needs no more of it.
package main

import (
	"os"

	"github.com/drover/drover/internal/sandbox"
)

// The arguments begin with "agent sandbox".
func main() { os.Exit(sandbox.Main(os.Args[min(3, len(os.Args)):])) }
