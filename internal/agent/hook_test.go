package agent

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func script(text string) model.Hook {
	return model.Hook{Name: "the hook", Script: text, Limit: time.Minute, Changes: true}
}

// leavesChild starts a process that must not outlive the hook.
const leavesChild = "sleep 3600 & echo $! >child.new; mv child.new child; "

func (r *rig) awaitChild() process {
	r.t.Helper()
	r.until("the hook's child", func() bool { return r.read("child") != "" })
	pid, err := strconv.Atoi(strings.TrimSpace(r.read("child")))
	must(r.t, err)
	return inspect(pid).process
}

func TestHookGetsItsVariablesAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.launch(r.bundle("one", idle), model.Boot{Env: map[string]string{"A": "boot", "B": "boot"}})
	before := r.await(model.ProcessRunning)
	hook := script(leavesChild + `echo "$A $B $ETCD_PASSWORD"; head -c 3000000 /dev/zero; echo aside >&2`)
	hook.Env = map[string]string{"B": "$(id)"}
	var stdout bytes.Buffer
	outcome, err := r.RunHook(r.ctx, "app", hook, &stdout)
	must(t, err)
	equal(t, "outcome", outcome, model.Outcome{Output: "aside\n"})
	first, rest, _ := strings.Cut(stdout.String(), "\n")
	equal(t, "variables", first, "boot $(id) ")
	equal(t, "bytes", len(rest), 3000000)
	r.awaitEnd(r.awaitChild())
	r.untouched(before)

	_, err = r.connect(0).RunHook(r.ctx, "app", script("true"), nil)
	refused(t, err, api.CodeInternal, "cannot change")
}

func TestHookEndsWithItsEpochOrItsAgent(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"epoch": func(r *rig) { r.connect(99) },
		"agent": func(r *rig) { must(r.t, r.agent.Process.Kill()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run(r.bundle("one", idle))
			ended := make(chan error)
			go func() {
				_, err := r.RunHook(r.ctx, "app", script(leavesChild+"wait"), nil)
				ended <- err
			}()
			child := r.awaitChild()
			end(r)
			if err := <-ended; err == nil || errors.Is(err, model.ErrFenced) != (name == "epoch") {
				t.Errorf("got %v", err)
			}
			r.awaitEnd(child)
		})
	}
}

func TestSeedsAreWrittenOnce(t *testing.T) {
	r := newRig(t)
	boot := model.Boot{
		InitHooks: []model.Hook{script("test ! -e volumes/data/db; echo made >volumes/data/init")},
		Seeds:     map[string][]byte{"data/db": []byte("first"), "data/conf/id": []byte("first")},
	}
	r.launch(r.bundle("one", idle), boot)
	r.await(model.ProcessRunning)
	boot.Seeds["data/conf/id"] = []byte("second")
	r.launch(r.bundle("two", idle), boot)
	r.awaitThat("the restart", func(p model.Process) bool { return p.Restart == "two" && p.State == model.ProcessRunning })
	equal(t, "files", r.read("volumes/data/init")+r.read("volumes/data/conf/id"), "madefirst")
}
