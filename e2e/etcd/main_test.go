//go:build e2e

// Package etcd_test runs the real drover on real etcd. Each test's name begins with its group:
// Short, Lifecycle, Crash, Failure, Certificates, Backup or Input. Tests that measure gaps in
// service run alone, and the rest side by side.
package etcd_test

import (
	"os"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// The releases of etcd under test.
const (
	oldest = "3.5.37"
	usual  = "3.6.17"
	newest = "3.7.4"
)

const (
	clientPort  = 2379
	peerPort    = 2380
	metricsPort = 2381
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
