package artifact

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// apt is the source registry for the distribution's programs. It uses the system's repositories
// and keys with lists of its own, so it needs no root, installs nothing and serves any architecture.
type apt struct {
	cache  *Cache
	recipe Apt
}

// A deb is one version of a Debian package.
type deb struct{ name, version string }

func (d deb) String() string { return d.name + "=" + d.version }

func (apt) String() string { return string(api.SourceRegistry) }

func (a apt) origin(Package) string { return "apt " + model.Digest(a.recipe) }

func (apt) canGive(pin string) bool { return strings.HasPrefix(pin, aptPin) }

func (apt) newest(context.Context, Package, model.Version) (string, error) {
	return "", &miss{reason: "apt has one version only", remedy: "Write the version with its patch number."}
}

func (a apt) check(ctx context.Context, job job) error {
	return a.withLists(ctx, job, func(lists aptLists) error {
		_, err := a.current(ctx, lists)
		return err
	})
}

func (a apt) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	job.progress("downloading " + job.pkg.Name + " with apt-get")
	var debs []deb
	err := a.withLists(ctx, job, func(lists aptLists) (err error) {
		if debs, err = a.choose(ctx, job, lists); err != nil {
			return err
		}
		args := []string{"download"}
		for _, wanted := range debs {
			args = append(args, wanted.String())
		}
		_, err = lists.run(ctx, scratch.work, args...)
		return err
	})
	if err != nil {
		return "", err
	}
	unpacked, err := a.unpack(ctx, debs, scratch.work)
	if err != nil {
		return "", err
	}
	if err := unpacked.assemble(a.recipe, scratch.tree); err != nil {
		return "", err
	}
	pin := unpacked.pin()
	if !slices.Equal(debs, debsOfPin(job.pin)) {
		return pin, nil
	}
	return pin, job.checkPin(a, pin)
}

// choose returns the pinned packages while the distribution has them. It drops a version for each
// fix, and a cluster whose cache was lost must still be able to change, so then their successors serve.
func (a apt) choose(ctx context.Context, job job, lists aptLists) ([]deb, error) {
	pinned := debsOfPin(job.pin)
	if len(pinned) > 0 && lists.offers(ctx, pinned) {
		return pinned, nil
	}
	current, err := a.current(ctx, lists)
	if err != nil || len(pinned) == 0 {
		return current, err
	}
	for _, old := range pinned {
		at := slices.IndexFunc(current, func(d deb) bool { return d.name == old.name })
		if at >= 0 && !a.atLeast(ctx, current[at].version, old.version) {
			return nil, &miss{
				reason: fmt.Sprintf("%s was first used, and apt has only the older %s", old, current[at].version),
				remedy: "Give apt the repository that has it, or import a bundle that does with drover artifact import.",
			}
		}
	}
	job.progress(fmt.Sprintf("apt no longer has the packages that %s was first made of; taking their successors", job.pkg.Name))
	return current, nil
}

// current lists the recipe's packages, and then the libraries that they may need.
func (a apt) current(ctx context.Context, lists aptLists) ([]deb, error) {
	output, err := lists.run(ctx, "/", append([]string{"install", "--simulate", "--no-install-recommends"}, a.recipe.Packages...)...)
	if err != nil {
		return nil, err
	}
	named := make([]deb, len(a.recipe.Packages))
	var libraries []deb
	for _, found := range regexp.MustCompile(`(?m)^Inst ([^\s:]+)\S* \((\S+)`).FindAllStringSubmatch(output, -1) {
		offered := deb{found[1], found[2]}
		if at := slices.Index(a.recipe.Packages, offered.name); at >= 0 {
			named[at] = offered
		} else if a.recipe.Carry && strings.Contains(offered.name, "lib") {
			libraries = append(libraries, offered)
		}
	}
	if at := slices.Index(named, deb{}); at >= 0 {
		return nil, &miss{absent: true, reason: "apt has no package " + a.recipe.Packages[at], remedy: otherDistribution + "."}
	}
	if !a.atLeast(ctx, withoutEpoch(named[0].version), a.recipe.Least) {
		return nil, &miss{absent: true, reason: fmt.Sprintf("apt has %s, and %s or later is needed", named[0], a.recipe.Least), remedy: otherDistribution + "."}
	}
	return append(named, libraries...), nil
}

const otherDistribution = "On Debian 12, Ubuntu 22.04 or later, write a bundle with drover artifact bundle, and import it here"

func (a apt) atLeast(ctx context.Context, version, least string) bool {
	_, err := debianClient("dpkg").run(ctx, a.cache.options, command{args: []string{"--compare-versions", version, "ge", least}, dir: "/"})
	return err == nil
}

func withoutEpoch(version string) string { return version[strings.IndexByte(version, ':')+1:] }

func debsOfPin(pin string) []deb {
	var debs []deb
	for field := range strings.FieldsSeq(pin) {
		if name, version, ok := strings.Cut(field, "="); ok && strings.HasPrefix(pin, aptPin) {
			debs = append(debs, deb{name, version})
		}
	}
	return debs
}

// buildOfPin returns the distribution's version of what a pin holds, if it came from one.
func buildOfPin(pin string) string {
	if debs := debsOfPin(pin); len(debs) > 0 {
		return withoutEpoch(debs[0].version)
	}
	return ""
}

// unpack opens each downloaded package into a folder of its own.
func (a apt) unpack(ctx context.Context, debs []deb, work string) (debTrees, error) {
	files, err := os.ReadDir(work)
	if err != nil {
		return nil, err
	}
	var trees debTrees
	for _, wanted := range debs {
		prefix := wanted.name + "_" + strings.Replace(wanted.version, ":", "%3a", 1) + "_"
		at := slices.IndexFunc(files, func(file os.DirEntry) bool { return strings.HasPrefix(file.Name(), prefix) })
		if at < 0 {
			return nil, &miss{reason: "apt-get did not download " + wanted.String()}
		}
		file := filepath.Join(work, files[at].Name())
		tree := &debTree{deb: wanted, dir: file + ".d", used: slices.Contains(a.recipe.Packages, wanted.name)}
		if tree.sum, err = disk.SHA256(file); err != nil {
			return nil, err
		}
		if _, err := debianClient("dpkg-deb").run(ctx, a.cache.options, command{args: []string{"--extract", file, tree.dir}, dir: "/"}); err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	return trees, nil
}
