package sim

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// A transcript is blocks of commands, a line of dashes, and what follows from the last command.
// Lines that start with # are comments. The file's name starts with its kind.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, filepath.Base(path), string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the transcript differs; if this is right, run with -update:\n%s", got)
			}
		})
	}
}

// scripted is the stream kind as a package would run it: by hooks, and one member at a time.
type scripted struct{ Stream }

func (s scripted) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := s.Stream.Goal(view, pass)
	for i := range goal.Roles {
		goal.Roles[i].Serial = true
	}
	for i := range goal.Members {
		goal.Members[i].Scripted, goal.Members[i].Reloads = true, true
	}
	return goal, err
}

type script struct {
	trial
	*Cluster
	spec api.Spec
	out  strings.Builder
}

func play(t *testing.T, name, text string) string {
	s := &script{trial: trial{T: t, kind: etcdKind(), seed: 1}, spec: api.Spec{Kind: "etcd", Version: "3.6.17"}}
	if strings.HasPrefix(name, "stream") {
		s.kind, s.spec = streamKind(), api.Spec{Kind: "stream", Version: "1.0.0"}
	}
	if strings.HasPrefix(name, "stream-scripted") {
		s.kind.rules = scripted{}
	}
	s.Cluster, s.spec.Config, s.spec.Pools = s.cluster(), map[string]string{}, map[string]api.Pool{}
	var blocks []string
	for block := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		commands, _, _ := strings.Cut(block, "\n----")
		for line := range strings.SplitSeq(commands, "\n") {
			if !strings.HasPrefix(line, "#") {
				s.out.Reset()
				s.run(strings.Fields(line))
			}
		}
		blocks = append(blocks, commands+"\n----\n"+s.out.String())
	}
	return strings.Join(blocks, "\n")
}

func (s *script) run(words []string) {
	switch verb, args := words[0], words[1:]; verb {
	case "apply":
		s.change(plan.Ask{File: s.edited(args)})
	case "begin":
		s.begin(args[0], plan.Ask{File: s.edited(args[1:])})
	case "plan":
		s.showPlan(s.edited(args))
	case "reboot":
		s.change(reboot(strings.Join(args, "")))
	case "kill":
		s.Kill(args[0])
	case "unplug":
		s.Unplug(args[0])
	case "wipe":
		s.Wipe(args[0])
	case "cut":
		s.Cut(args[0], time.Hour)
	case "heal":
		s.Cut(args[0], 0)
		s.follow()
	case "warnings":
		status, _ := s.Describe()
		fmt.Fprintln(&s.out, strings.Join(status.Warnings, "\n"))
	case "scale":
		count, _ := strconv.Atoi(args[1])
		if len(args) > 2 { // Another command joins it just before it ends.
			s.submit(s.Cluster, plan.Ask{Command: &api.Command{Verb: api.VerbScale, Pool: args[0], Count: count}})
			for len(s.world.voters()) != count {
				s.Turn()
			}
			return
		}
		s.change(plan.Ask{Command: &api.Command{Verb: api.VerbScale, Pool: args[0], Count: count}})
	case "restore":
		s.change(s.restore())
	case "begin-restore":
		s.begin(args[0], s.restore())
	case "interrupt":
		s.submit(s.Cluster, command(api.Verb(args[0]), ""))
	case "cancel":
		s.Cancel()
		status, _ := s.Describe()
		fmt.Fprintln(&s.out, status.State, status.Health, status.Warnings)
	case "strand":
		s.Cut(args[0], time.Hour)
		s.submit(s.Cluster, command(api.VerbDestroy, ""))
		s.Turn()
		s.Cut(args[0], 0)
	default:
		s.change(command(api.Verb(verb), strings.Join(args, "")))
	}
}

// begin submits an ask and takes only so many turns.
func (s *script) begin(count string, ask plan.Ask) {
	turns, _ := strconv.Atoi(count)
	s.submit(s.Cluster, ask)
	for range turns {
		s.Turn()
	}
}

func (s *script) restore() plan.Ask {
	return plan.Ask{Command: &api.Command{Verb: api.VerbRestore}, Backup: &api.Backup{ID: "b1", Kind: s.spec.Kind, Version: s.spec.Version}}
}

// edited applies words such as version=3.7.4, main=3, data=6:broker@a,b,c and config.KEY=VALUE.
// An empty value removes.
func (s *script) edited(words []string) *api.Spec {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		setting, isSetting := strings.CutPrefix(key, "config.")
		switch {
		case key == "version":
			s.spec.Version = value
		case key == "hosts":
			s.Providers = map[string]api.Provider{rack: listing(value)}
		case key == "type" || key == "image" || key == "size":
			s.Providers = clouds()
			eachPool(&s.spec, func(pool *api.Pool) { setShape(pool, key, value) })
		case key == "sshKeys":
			s.spec.SSHKeys = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
		case key == "protect":
			s.spec.Protect = true
		case key == "onFailure":
			s.spec.Update.OnFailure = api.OnFailure(value)
		case key == "maxParallel":
			s.spec.Update.MaxParallel = api.Share(value)
		case isSetting && value == "":
			delete(s.spec.Config, setting)
		case isSetting:
			s.spec.Config[setting] = value
		case value == "":
			delete(s.spec.Pools, key)
		default:
			s.spec.Pools[key] = editedPool(s.spec.Pools[key], value)
		}
	}
	spec := model.Clone(s.spec)
	if _, listed := s.Providers[rack]; listed {
		inRack(spec)
	}
	return &spec
}

func setShape(pool *api.Pool, key, value string) {
	pool.Provider, pool.Machine = "near", cmp.Or(pool.Machine, &api.Machine{})
	switch key {
	case "type":
		pool.Machine.Type = value
	case "image":
		pool.Machine.Image = value
	default:
		pool.Volumes = map[string]api.Volume{"data": {Size: api.Size(value)}}
	}
}

// listing reads hosts such as a1,a2,b1, whose first letters are their zones.
func listing(text string) api.Provider {
	var hosts []api.Host
	for name := range strings.SplitSeq(text, ",") {
		hosts = append(hosts, api.Host{Address: name, Zone: name[:1]})
	}
	return api.Provider{Kind: api.SSHProvider}.WithHosts(hosts...)
}

func editedPool(pool api.Pool, text string) api.Pool {
	text, zones, zoned := strings.Cut(text, "@")
	count, roles, hasRoles := strings.Cut(text, ":")
	pool.Count, _ = strconv.Atoi(count)
	if zoned {
		pool.Zones = strings.Split(zones, ",")
	}
	if hasRoles {
		pool.Roles = strings.Split(roles, ",")
	}
	return pool
}

func (s *script) showPlan(spec *api.Spec) {
	proposal, err := s.Propose(plan.Ask{File: spec})
	if err != nil {
		fmt.Fprintln(&s.out, "refused:", err)
		return
	}
	fmt.Fprintln(&s.out, proposal.Plan.Action)
	for _, change := range proposal.Plan.Changes {
		fmt.Fprintf(&s.out, "%s: %q to %q (%s)\n", change.Path, change.From, change.To, change.Consequence)
	}
	s.showNotes(proposal.Plan)
	batches := map[int][]string{}
	for _, step := range proposal.Plan.Steps {
		batches[step.Batch] = append(batches[step.Batch], step.Action+" "+step.Node+step.Resource)
	}
	for batch := 1; batch <= len(batches); batch++ {
		fmt.Fprintf(&s.out, "%d: %s\n", batch, strings.Join(batches[batch], ", "))
	}
}

func (s *script) showNotes(approved api.ClusterPlan) {
	for _, override := range approved.Overrides {
		fmt.Fprintf(&s.out, "override: %s stays %s, not %s\n", override.Path, override.To, override.From)
	}
	for _, reason := range approved.Reasons {
		fmt.Fprintf(&s.out, "risk %s: %s\n", reason.Risk, reason.Reason)
	}
	for _, warning := range approved.Warnings {
		fmt.Fprintln(&s.out, "warning:", warning)
	}
}

func (s *script) change(ask plan.Ask) {
	approved, err := s.Submit(ask)
	if err != nil {
		fmt.Fprintln(&s.out, "refused:", err)
		return
	}
	s.showNotes(approved)
	if approved.Action == api.PlanNone {
		fmt.Fprintln(&s.out, "nothing to do")
	}
	s.follow()
}

func (s *script) follow() {
	from := len(s.Events)
	ended := s.Run(3 * time.Minute)
	for _, event := range s.Events[from:] {
		switch {
		case event.Type == api.EventStepStarted && event.Step.Action != "stage":
			fmt.Fprintln(&s.out, event.Message)
		case event.Type == api.EventUndoing || event.Type == api.EventEnded:
			fmt.Fprintf(&s.out, "%s: %s\n", event.Type, event.Message)
		}
	}
	if !ended {
		_, why := s.Describe()
		for _, wait := range why.Waits {
			fmt.Fprintf(&s.out, "waiting %s: %s\n  %s\n", wait.For, wait.Reason, wait.Remedy)
		}
	}
	s.Calm()
}
