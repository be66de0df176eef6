//go:build e2e

// Package sabotage_test shows that the checks can fail. It breaks each safeguard in the compiler's
// view of the source, and requires that the tests notice.
package sabotage_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

type cut struct{ file, sound, broken string }

func TestEachBrokenSafeguardIsCaught(t *testing.T) {
	simulator := []string{"./internal/sim", "-run", "AfterAnyFaults", "-failfast"}
	for name, sabotage := range map[string]struct {
		cut cut
		// by is the test that must fail, and says is what it must say.
		by   []string
		says string
	}{
		"a guard holds with one member too few": {
			cut{"internal/plan/guard.go", "case left >= guard.Need:", "case left >= guard.Need-1:"}, simulator, `quorum|in.sync`,
		},
		"a machine takes an old epoch": {
			cut{"internal/agent/fence.go", "case a.claim.Epoch < fence.Epoch:", "case false:"}, []string{"./internal/agent", "-run", "Fence|Epoch"}, `(?i)fence|epoch`,
		},
		"the store takes an old epoch": {
			cut{"internal/store/journal.go", "o.job = $2 AND c.epoch = $3", "(o.job = $2 OR TRUE) AND c.epoch >= $3"}, []string{"./internal/store", "-failfast"}, `(?i)fence|taken over`,
		},
		"the planner exceeds the grant": {
			cut{"internal/plan/grant.go", "if p.grant == nil {", "if true {"}, []string{"./internal/plan"}, `(?i)consent|not approved`,
		},
		"the loop does not check the grant": {
			cut{"internal/loop/audit.go", "if !allowed {", "if !allowed && false {"}, []string{"./internal/loop"}, `(?i)audit|grant|approved`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-overlay", overlay(t, sabotage.cut)}, sabotage.by...)...)
			command.Dir = "../.."
			output, _ := command.CombinedOutput()
			failed := regexp.MustCompile(`(?m)^--- FAIL: (\S+)`).FindSubmatch(output)
			if failed == nil || !regexp.MustCompile(sabotage.says).Match(output) {
				t.Fatalf("no test objects with %q:\n%.4000s", sabotage.says, output)
			}
			t.Logf("caught by %s", failed[1])
		})
	}
}

// overlay returns the file that tells the go command to read the broken source.
func overlay(t *testing.T, c cut) string {
	folder := t.TempDir()
	path, err := filepath.Abs("../../" + c.file)
	harness.Must(t, err)
	source, err := os.ReadFile(path)
	harness.Must(t, err)
	if strings.Count(string(source), c.sound) != 1 {
		t.Fatalf("%s no longer has %q once; break it in another way", c.file, c.sound)
	}
	broken := filepath.Join(folder, filepath.Base(path))
	harness.Must(t, os.WriteFile(broken, []byte(strings.Replace(string(source), c.sound, c.broken, 1)), 0o600))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{path: broken}})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(folder+"/overlay.json", text, 0o600))
	return folder + "/overlay.json"
}
