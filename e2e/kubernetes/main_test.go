//go:build e2e

// Package kubernetes_test runs the real drover on real Kubernetes, with the real kubectl. A cluster
// is dear, so each test makes one and takes it through its stages in order.
package kubernetes_test

import (
	"os"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
