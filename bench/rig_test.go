//go:build e2e && linux

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
)

// A rig holds the built programs, and runs each as a fresh process.
type rig struct {
	*testing.B
	folder    string
	variables []string
}

func newRig(b *testing.B) *rig {
	r := &rig{B: b, folder: b.TempDir()}
	r.variables = append(os.Environ(), "CGO_ENABLED=0", "DROVER_HOME="+filepath.Join(r.folder, "home"))
	r.output("go", "build", "-o", r.folder, "../cmd/drover", "./floor", "./probe")
	b.Cleanup(func() { r.time("drover", "destroy", "-f", r.manifest(oldVersion), "--yes") })
	return r
}

func (r *rig) output(program string, args ...string) []byte {
	r.Helper()
	command := exec.Command(program, args...)
	command.Env = r.variables
	output, err := command.Output()
	if err != nil {
		r.Fatalf("%s %q: %v\n%s%s", program, args, err, output, stderrOf(err))
	}
	return output
}

func stderrOf(err error) []byte {
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output does not wrap it.
		return exit.Stderr
	}
	return nil
}

func (r *rig) time(program string, args ...string) time.Duration {
	r.Helper()
	start := time.Now()
	r.output(filepath.Join(r.folder, program), args...)
	return time.Since(start)
}

func ask[Answer any](r *rig, args ...string) (answer Answer) {
	r.Helper()
	if err := json.Unmarshal(r.output(filepath.Join(r.folder, "drover"), append(args, "-o", "json")...), &answer); err != nil {
		r.Fatal(err)
	}
	return answer
}

func (r *rig) manifest(version string) string {
	path := filepath.Join(r.folder, version+".yaml")
	text := fmt.Sprintf("{apiVersion: drover/v1, name: bench, clusters: {c: {kind: etcd, version: %s, source: registry, update: {settle: 0s}}}}", version)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.Fatal(err)
	}
	return path
}

// etcd fetches a version, and returns the very program that Drover runs.
func (r *rig) etcd(version string) string {
	fetched := ask[struct{ Artifacts []api.Artifact }](r, "artifact", "fetch", "-f", r.manifest(version)).Artifacts
	at := slices.IndexFunc(fetched, func(artifact api.Artifact) bool { return artifact.Package == "etcd" })
	return filepath.Join(fetched[at].Path, "etcd")
}

// report puts Drover's median beside the baseline's, and beside what the target allows.
func (r *rig) report(name string, drover, baseline []time.Duration, factor float64, slack time.Duration) {
	milliseconds := func(span time.Duration) float64 { return span.Seconds() * 1000 }
	r.ReportMetric(milliseconds(contest.Median(drover)), name+"-drover-ms")
	r.ReportMetric(milliseconds(contest.Median(baseline)), name+"-baseline-ms")
	r.ReportMetric(factor*milliseconds(contest.Median(baseline))+milliseconds(slack), name+"-allowed-ms")
	r.ReportMetric(0, "ns/op")
}
