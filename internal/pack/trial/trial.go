// Package trial takes a package through its lifecycle, with the commands that a user would type.
package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/archive"
)

// An Outcome is that of one stage.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// A Result says how a stage went.
type Result struct {
	Stage   string  `json:"stage"`
	Outcome Outcome `json:"outcome"`
	// Detail says what was done, or why nothing was.
	Detail  string  `json:"detail,omitempty"`
	Seconds float64 `json:"seconds"`
}

// A Trial is one run. It ends at the first stage that fails.
type Trial struct {
	Package *pack.Package
	// Manifest has a cluster that names the package, and any that this one links to.
	Manifest api.Manifest
	Cluster  string
	// Folder is for the trial's own files.
	Folder string
	// Drover runs a command in a home of the trial's own, and returns its JSON.
	Drover func(ctx context.Context, args ...string) ([]byte, error)
	// Limit bounds each stage.
	Limit time.Duration
	// Begin and End are told of each stage.
	Begin func(stage string)
	End   func(Result)

	status api.Status
	// written is set once there is data to look for after each change.
	written bool
}

// A skip is why a stage does not apply.
type skip string

func (s skip) Error() string { return string(s) }

type stage struct {
	name string
	run  func(ctx context.Context) (detail string, err error)
}

func (t *Trial) stages() []stage {
	return []stage{
		{"create", t.create},
		{"env", t.env},
		{"write data", t.write},
		{"restart", t.commands("restart")},
		{"change a setting", t.changeSetting},
		{"scale out and in", t.scale},
		{"replace a node", t.replace},
		{"back up and restore", t.restore},
		{"upgrade", t.upgrade},
		{"stop and start", t.commands("stop", "start")},
		{"keep and recover", t.keep},
	}
}

// Run leaves the cluster as the last stage did. The caller ends with Clear.
func (t *Trial) Run(ctx context.Context) error {
	packed := filepath.Join(t.Folder, t.Package.Name+".tgz")
	if err := os.WriteFile(packed, archive.Files(t.Package.Content).Pack(), 0o600); err != nil {
		return err
	}
	t.edit(func(spec *api.Spec) { spec.Package = &api.PackageRef{Path: packed} })
	for _, next := range t.stages() {
		if err := t.take(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// Clear destroys all clusters of the trial, whatever state they are in.
func (t *Trial) Clear(ctx context.Context) error {
	return t.take(ctx, stage{"destroy", func(ctx context.Context) (string, error) {
		if _, err := os.Stat(t.file()); err != nil {
			return "", skip("nothing was made")
		}
		_, err := t.Drover(ctx, "destroy", "-f", t.file(), "--yes")
		return "", err
	}})
}

func (t *Trial) take(ctx context.Context, next stage) error {
	ctx, cancel := context.WithTimeout(ctx, t.Limit)
	defer cancel()
	t.Begin(next.name)
	began := time.Now()
	detail, err := next.run(ctx)
	result := Result{Stage: next.name, Outcome: Passed, Detail: detail, Seconds: time.Since(began).Seconds()}
	if reason, skipped := errors.AsType[skip](err); skipped {
		result.Outcome, result.Detail, err = Skipped, string(reason), nil
	}
	if err != nil {
		result.Outcome = Failed
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cause := api.AsError(err)
			cause.Code, cause.Message, cause.Remedy = api.CodeFailed, fmt.Sprintf("it took more than %s", t.Limit), "If it needs that long, raise --timeout."
			err = cause
		}
		err = fmt.Errorf("%s: %w", next.name, err)
	}
	t.End(result)
	return err
}

func (t *Trial) file() string { return filepath.Join(t.Folder, "manifest.yaml") }

func (t *Trial) edit(change func(*api.Spec)) {
	spec := t.Manifest.Clusters[t.Cluster]
	change(&spec)
	t.Manifest.Clusters[t.Cluster] = spec
}

func ask[Answer any](ctx context.Context, t *Trial, args ...string) (answer Answer, err error) {
	output, err := t.Drover(ctx, args...)
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	return answer, err
}

// change runs a command that may take any risk, and expects the cluster to be well afterwards.
func (t *Trial) change(ctx context.Context, args ...string) (err error) {
	if _, err := t.Drover(ctx, append(args, "--yes", "--allow", "outage,data-loss,irreversible")...); err != nil {
		return err
	}
	if t.status, err = ask[api.Status](ctx, t, "status", t.Cluster); err == nil && t.status.State == api.Ready && t.status.Health != api.Healthy {
		why, _ := ask[api.Why](ctx, t, "why", t.Cluster)
		cause := api.Errorf(api.CodeFailed, "the change ended, and the cluster is %s", t.status.Health)
		for _, wait := range why.Waits {
			cause.Log += wait.Reason + "\n"
		}
		return cause
	}
	if err == nil && t.written && t.status.State == api.Ready {
		if _, err = t.Drover(ctx, "run", t.Cluster, readAction); err != nil {
			cause := api.AsError(err)
			cause.Message = "what " + writeAction + " wrote cannot be read: " + cause.Message
			return cause
		}
	}
	return err
}

// The actions with which a package lets a trial see that its data survives.
const (
	writeAction = "test-write"
	readAction  = "test-read"
)

func (t *Trial) write(ctx context.Context) (string, error) {
	_, writes := t.Package.Actions[writeAction]
	if _, reads := t.Package.Actions[readAction]; !writes || !reads {
		return "", skip("without the actions " + writeAction + " and " + readAction + ", lost data goes unseen")
	}
	if _, err := t.Drover(ctx, "run", t.Cluster, writeAction); err != nil {
		return "", err
	}
	t.written = true
	_, err := t.Drover(ctx, "run", t.Cluster, readAction)
	return "it is read again after each change", err
}

// apply also expects that applying again would do nothing.
func (t *Trial) apply(ctx context.Context) error {
	text, err := manifest.Marshal(t.Manifest)
	if err == nil {
		err = os.WriteFile(t.file(), text, 0o600)
	}
	if err == nil {
		err = t.change(ctx, "apply", "-f", t.file(), "--overwrite")
	}
	if err != nil {
		return err
	}
	plan, err := ask[api.Plan](ctx, t, "plan", "-f", t.file())
	for _, cluster := range plan.Clusters {
		if len(cluster.Steps) > 0 {
			step := cluster.Steps[0]
			return api.Errorf(api.CodeFailed, "the same manifest would now %s %s: %s", step.Action, step.Node, step.Reason)
		}
	}
	return err
}

func (t *Trial) create(ctx context.Context) (string, error) {
	err := t.apply(ctx)
	return fmt.Sprintf("version %s, nodes: %d", t.Manifest.Clusters[t.Cluster].Version, len(t.status.Nodes)), err
}

func (t *Trial) env(ctx context.Context) (string, error) {
	if len(t.Package.Env) == 0 {
		return "", skip("the package has no env")
	}
	values, err := ask[map[string]string](ctx, t, "env", t.Cluster)
	return fmt.Sprint("variables: ", len(values)), err
}

func (t *Trial) commands(verbs ...string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for _, verb := range verbs {
			if err := t.change(ctx, verb, t.Cluster); err != nil {
				return "", err
			}
		}
		return "", nil
	}
}

func (t *Trial) changeSetting(ctx context.Context) (string, error) {
	before := t.Manifest.Clusters[t.Cluster].Config
	name, value := otherSetting(t.Package, before)
	if name == "" {
		return "", skip("no other value is known; give a setting examples")
	}
	t.edit(func(spec *api.Spec) {
		spec.Config = maps.Collect(maps.All(before))
		spec.Config[name] = value
	})
	detail := name + " to " + value + ", and rolled back"
	if err := t.apply(ctx); err != nil {
		return detail, err
	}
	t.edit(func(spec *api.Spec) { spec.Config = before })
	return detail, t.change(ctx, "rollback", t.Cluster)
}

// sizes returns the number of nodes in each pool.
func (t *Trial) sizes() map[string]int {
	sizes := map[string]int{}
	for _, node := range t.status.Nodes {
		sizes[node.Pool]++
	}
	return sizes
}

func (t *Trial) scale(ctx context.Context) (detail string, err error) {
	sizes := t.sizes()
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		size := sizes[pool]
		larger := size + room(t.Package, t.status, pool)
		if larger == size {
			continue
		}
		if detail != "" {
			detail += "; "
		}
		detail += fmt.Sprintf("%s from %d to %d and back", pool, size, larger)
		for _, count := range []int{larger, size} {
			if err := t.change(ctx, "scale", t.Cluster, pool, strconv.Itoa(count)); err != nil {
				return detail, err
			}
		}
	}
	if detail == "" {
		return "", skip("each role has its greatest count")
	}
	return detail, nil
}

func (t *Trial) replace(ctx context.Context) (string, error) {
	if len(t.status.Nodes) == 0 {
		return "", skip("the cluster has no nodes")
	}
	node := t.status.Nodes[0].Name
	return node, t.change(ctx, "replace", t.Cluster, node)
}

func (t *Trial) restore(ctx context.Context) (string, error) {
	if t.Package.RoleWith(pack.Backup) == "" {
		return "", skip("the package has no backup hook")
	}
	backup, err := ask[api.Backup](ctx, t, "backup", "create", t.Cluster)
	if err != nil {
		return "", err
	}
	return "", t.change(ctx, "backup", "restore", t.Cluster, backup.ID)
}

func (t *Trial) upgrade(ctx context.Context) (string, error) {
	from := t.status.Version
	to := upgradeFrom(t.Package, from)
	if to == "" {
		return "", skip("the package lists no newer version that " + from + " may go to")
	}
	t.edit(func(spec *api.Spec) { spec.Version = to })
	if err := t.apply(ctx); err != nil || !t.Package.Software.Allows(parsed(to), parsed(from)) {
		return from + " to " + to, err
	}
	return from + " to " + to + ", and rolled back", t.change(ctx, "rollback", t.Cluster)
}

func (t *Trial) keep(ctx context.Context) (string, error) {
	if err := t.change(ctx, "destroy", t.Cluster, "--keep", "1h"); err != nil {
		return "", err
	}
	return "", t.change(ctx, "recover", t.Cluster)
}
