//go:build e2e

// Package links_test runs links, packages of users' own and the tutorial on real software.
package links_test

import (
	"os"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
