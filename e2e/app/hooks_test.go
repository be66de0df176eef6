//go:build e2e

package app_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// A witness is a cluster whose hooks keep a diary.
type witness struct {
	*harness.Cluster
	read int
}

func newWitness(t *testing.T) *witness {
	t.Parallel()
	folder, err := filepath.Abs("testdata/witness")
	harness.Must(t, err)
	h := harness.New(t)
	return &witness{Cluster: newCluster(h, folder, "1.0.0", map[string]string{"diary": h.Path("diary")})}
}

// news returns the diary's new lines: the hook, its reason, its node, its subject and its key.
func (w *witness) news() (entries [][]string) {
	lines := slices.Collect(strings.Lines(string(w.Read(w.Path("diary")))))
	for _, line := range lines[w.read:] {
		entries = append(entries, strings.Fields(line))
	}
	w.read = len(lines)
	return entries
}

// ran fails unless these hooks have run since it was last called. Reloads and preparations are in no fixed order.
func (w *witness) ran(want ...string) {
	w.T.Helper()
	var got []string
	for _, entry := range w.news() {
		if entry[0] != "reload" && entry[0] != "prepare" {
			got = append(got, strings.Join(entry[:4], " "))
		}
	}
	harness.Equal(w.Home, "hooks", strings.Join(got, "; "), strings.Join(want, "; "))
}

func (w *witness) show(file string) string {
	w.T.Helper()
	return strings.TrimSpace(w.Run("run", w.Name, "show", "file="+file).Stdout)
}

func TestHooksAreToldWhyTheyRun(t *testing.T) {
	w := newWitness(t)
	w.ran("init create main-1 -", "init create main-2 -", "init create main-3 -")
	w.RequireNothingToDo()

	pids := w.PIDs()
	w.Resize("main", 4)
	w.AsPlanned(w.Applying()...)
	w.ran("join add main-4 main-4")
	w.Run("run", w.Name, "show").Says("peers=main-1 main-2 main-3 main-4", `token="[redacted]"`)
	w.Resize("main", 3)
	w.AsPlanned(w.Applying()...)
	w.ran("drain remove main-4 main-4", "leave remove main-1 main-4")
	w.Set("level", "2")
	w.AsPlanned(w.Applying()...)
	harness.Equal(w.Home, "reloads", len(w.news()), 3)
	w.RequireUntouched(pids)

	w.Spec.Version = "3.0.0"
	w.Try(w.Applying()...).Complains(harness.BadInput, "app.json:", "no path from 1.0.0 to 3.0.0", "goes to 2.0")
	w.Spec.Version = "2.0.0"
	w.AsPlanned(w.Applying()...)
	w.ran("drain upgrade main-1 main-1", "resume upgrade main-1 main-1", "drain upgrade main-2 main-2", "resume upgrade main-2 main-2",
		"drain upgrade main-3 main-3", "resume upgrade main-3 main-3", "upgrade upgrade main-1 -")
	w.RequireAtRest()

	w.Set("diary", w.Path("another"))
	w.Try(w.Applying()...).Complains(harness.BadInput, "app.json:", "config.diary", "cannot change")
}

func TestWhatTheSoftwareRewritesIsNoDrift(t *testing.T) {
	w := newWitness(t)
	backup := harness.JSON[api.Backup](w.Home, "backup", "create", w.Name)
	w.Run("run", w.Name, "rewrite")
	w.RequireNothingToDo()

	text := `$(touch ` + w.Path("ran") + `); 'a' "b" *`
	w.Set("colour", text)
	w.Apply()
	harness.Equal(w.Home, "the file", w.show("volumes/data/born"), "rewritten")
	w.Run("run", w.Name, "colour").Says("main-1: "+text, "main-3: "+text)
	if _, err := os.Stat(w.Path("ran")); err == nil {
		t.Error("a setting was run as shell text")
	}

	w.Do("backup restore", backup.ID, "--allow", "data-loss")
	harness.Equal(w.Home, "the restored file", w.show("volumes/data/born"), "red")
	w.RequireAtRest()
}

func TestBadHookStopsTheChange(t *testing.T) {
	shown := map[string][]string{
		"fail":  {"exit status 3", "no luck with [redacted]"},
		"hang":  {"did not finish in 5s", "about to hang"},
		"flood": {"printed more than 1 MiB", "again and again"},
	}
	changes := map[string]func(*witness){
		"drain":   func(w *witness) { w.Set("colour", "blue") },
		"reload":  func(w *witness) { w.Set("level", "2") },
		"prepare": func(w *witness) { w.Resize("main", 4) },
		"join":    func(w *witness) { w.Resize("main", 4) },
	}
	for hook, change := range changes {
		t.Run(hook, func(t *testing.T) {
			w := newWitness(t)
			pids, token := w.PIDs(), w.Env()["TOKEN"]
			for how, texts := range shown {
				change(w)
				w.Set("mischief", hook+":"+how)
				w.Try(w.Applying()...).Exits(harness.Failed).Says(append(texts, "the "+hook+" hook", "the change was undone")...)
				w.Resize("main", 3)
				w.RequireAtRest()
				w.RequireUntouched(pids)
			}
			if token == "" || strings.Contains(w.Transcript(), "with "+token) {
				t.Errorf("the secret %q was shown", token)
			}
			w.Do("destroy")
			w.RequireEmpty()
		})
	}
}

func TestHookIsRepeatedWithOneKey(t *testing.T) {
	w := newWitness(t)
	w.news()
	w.Set("colour", "blue")
	w.Set("mischief", "drain:wait")
	for range 2 {
		command := w.Start(w.Applying()...)
		command.Await("the door is shut")
		command.Kill()
	}
	w.Write("diary.go", nil)
	w.Apply()
	keys := map[string]map[string]int{}
	for _, entry := range w.news() {
		if work := entry[0] + " " + entry[2]; keys[work] == nil {
			keys[work] = map[string]int{entry[4]: 1}
		} else {
			keys[work][entry[4]]++
		}
	}
	harness.Equal(w.Home, "keys of the first drain", len(keys["drain main-1"]), 1)
	for key, runs := range keys["drain main-1"] {
		if runs < 3 || keys["drain main-2"][key] > 0 {
			t.Errorf("the keys are %v", keys)
		}
	}
}

func TestHookEndsWithDrover(t *testing.T) {
	w := newWitness(t)
	hanging := func(want bool) func() error {
		return func() error {
			all := fmt.Sprint(w.Processes())
			if strings.Contains(all, "3601") != want {
				return fmt.Errorf("the processes are %s", all)
			}
			return nil
		}
	}
	w.Set("colour", "blue")
	w.Set("mischief", "drain:hang")
	command := w.Start(w.Applying()...)
	harness.Eventually(t, hanging(true))
	command.Kill()
	harness.Eventually(t, hanging(false))
	w.Set("mischief", "none")
	w.Apply()
	w.RequireAtRest()
}
