//go:build e2e && linux

// Package kubernetes_test measures Drover beside kubeadm, on one node.
package kubernetes_test

import (
	"os"
	"testing"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sandbox"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "agent" && os.Args[2] == "sandbox" {
		os.Exit(sandbox.Main(os.Args[3:]))
	}
	os.Exit(harness.Main(m))
}
