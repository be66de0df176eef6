//go:build e2e

// Package kafka_test runs the real drover on real Kafka. Starting Java is dear, so each test makes
// one cluster and takes it through subtests in order. Any of them can also be run alone.
package kafka_test

import (
	"os"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
)

// The releases of Kafka under test.
const (
	usual = "4.2.2"
	newer = "4.3.2"
)

const (
	// patience bounds a command, which may have to restart nine JVMs in turn.
	patience = 12 * time.Minute
)

// A setting that brokers take while they run, and one that they read only when they start.
const (
	liveSetting    = "log.retention.ms"
	restartSetting = "replica.fetch.wait.max.ms"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
