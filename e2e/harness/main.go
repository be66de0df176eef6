//go:build e2e

// Package harness drives the real drover program as a user does, for any kind of cluster.
//
// These variables change a run:
//
//	DROVER_E2E_PROGRAM  a drover to test, in place of building one
//	DROVER_E2E_SEED     the seed of the moments at which Drover is killed; default 1
package harness

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const (
	programVariable = "DROVER_E2E_PROGRAM"
	seedVariable    = "DROVER_E2E_SEED"
)

// Main builds drover once, runs the tests, and returns the status for TestMain to exit with.
func Main(m *testing.M) int {
	if os.Getenv(programVariable) != "" {
		return m.Run()
	}
	folder, err := os.MkdirTemp("", "drover-program-")
	if err == nil {
		defer os.RemoveAll(folder)
		err = build(filepath.Join(folder, "drover"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build drover:", err)
		return 1
	}
	return m.Run()
}

func build(program string) error {
	// Tests also run it as another user.
	if err := os.Chmod(filepath.Dir(program), 0o755); err != nil {
		return err
	}
	command := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "github.com/drover/drover/cmd/drover")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Setenv(programVariable, program)
}

// Random returns numbers that depend only on the run's seed and the test's name.
func Random(t *testing.T) *rand.Rand {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv(seedVariable), "1"), 10, 64)
	Must(t, err)
	t.Logf("%s=%d", seedVariable, seed)
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(seed, name.Sum64()))
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
