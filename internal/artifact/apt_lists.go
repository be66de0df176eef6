package artifact

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// aptSettings drop the system's hooks, which act on its own lists.
const aptSettings = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install;
#clear AptCli::Hooks;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
`

// aptLists is apt's view of the repositories for one architecture, as on a system with nothing installed.
type aptLists struct {
	options   Options
	dir, arch string
}

// withLists brings the lists up to date, and keeps others from them while use runs.
func (a apt) withLists(ctx context.Context, job job, use func(aptLists) error) error {
	arch, built := map[string]string{
		"linux/amd64": "amd64", "linux/arm64": "arm64", "linux/ppc64le": "ppc64el", "linux/s390x": "s390x", "linux/riscv64": "riscv64",
	}[job.platform()]
	if !built {
		return &miss{absent: true, reason: "apt has no build for " + job.platform(), remedy: "Use machines of another platform."}
	}
	work, err := a.cache.store.begin(ctx, "apt-"+arch, func() {})
	if err != nil {
		return err
	}
	defer work.end()
	lists := aptLists{options: a.cache.options, dir: a.cache.store.path(aptDir, arch), arch: arch}
	err = errors.Join(
		os.MkdirAll(filepath.Join(lists.dir, "lists", "partial"), 0o755),
		os.MkdirAll(filepath.Join(lists.dir, "archives", "partial"), 0o755),
		os.WriteFile(filepath.Join(lists.dir, "status"), nil, 0o644),
		os.WriteFile(filepath.Join(lists.dir, "settings"), []byte(aptSettings), 0o644))
	if err != nil {
		return err
	}
	return lists.serve(ctx, use)
}

// serve updates the lists unless that was just done and they serve, since a node needs several packages.
func (l aptLists) serve(ctx context.Context, use func(aptLists) error) error {
	const fresh = 5 * time.Minute
	stamp := filepath.Join(l.dir, "updated")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < fresh && use(l) == nil {
		return nil
	}
	// One broken repository fails the update, and matters only if what is wanted is then missing.
	_, stale := l.run(ctx, "/", "update", "--error-on=any")
	if err := os.WriteFile(stamp, []byte("\n"), 0o644); err != nil {
		return err
	}
	err := use(l)
	if failure, missed := errors.AsType[*miss](err); missed && stale != nil && strings.Contains(failure.reason, "Unable to locate") {
		return stale
	}
	return err
}

func (l aptLists) offers(ctx context.Context, debs []deb) bool {
	args := []string{"download", "--print-uris"}
	for _, wanted := range debs {
		args = append(args, wanted.String())
	}
	output, err := l.run(ctx, l.dir, args...)
	return err == nil && strings.Count(output, "\n") >= len(debs)
}

func (l aptLists) run(ctx context.Context, dir string, args ...string) (string, error) {
	all := []string{"--quiet", "--config-file", filepath.Join(l.dir, "settings")}
	for _, setting := range []string{
		"APT::Architecture=" + l.arch, "APT::Architectures::=" + l.arch, "Dir::Cache=" + l.dir,
		"Dir::State::Lists=" + filepath.Join(l.dir, "lists"), "Dir::State::status=" + filepath.Join(l.dir, "status"),
	} {
		all = append(all, "--option", setting)
	}
	return debianClient("apt-get").run(ctx, l.options, command{
		args: append(all, args...), dir: dir, environ: []string{"LC_ALL=C"}, stall: downloadStalls * l.options.Stall,
	})
}

func debianClient(name string) client {
	return client{name: name, install: otherDistribution, settings: "apt's repositories", complaint: func(words string) string {
		if found := regexp.MustCompile(`(?m)^(?:E|dpkg-deb: error): (.+)`).FindStringSubmatch(words); found != nil {
			return found[1]
		}
		return ""
	}}
}
