package app

import (
	"fmt"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// The marks say what the cluster last came to rest with.
const (
	versionMark = "version"
	packageMark = "package"
	// fixedMark is followed by the name of a setting that cannot change.
	fixedMark = "fixed."
)

func (c *cluster) marks() map[string]string {
	marks := map[string]string{versionMark: c.Target.Spec.Version, packageMark: c.pkg.Name}
	values := c.pkg.Settings.Resolve(c.Target.Spec.Config, c.secrets)
	for name, setting := range c.pkg.Settings.Properties {
		if setting.Change == pack.ChangeNever {
			marks[fixedMark+name] = values[name]
		}
	}
	return marks
}

// versions returns the one that the cluster last came to rest with, if it has, and the target's.
func (c *cluster) versions() (from, to model.Version, known bool) {
	from, err := model.ParseVersion(c.State.Marks[versionMark])
	to, _ = model.ParseVersion(c.Target.Spec.Version)
	return from, to, err == nil
}

// admit refuses what the package says cannot change, or cannot change that way.
func (c *cluster) admit() error {
	r := review{pkg: c.pkg}
	if was := c.State.Marks[packageMark]; was != "" && was != c.pkg.Name {
		r.Refuse("package", "the cluster runs %s, and cannot become %s; give the new one a cluster of its own", was, c.pkg.Name)
		return driver.Invalid(r.Problems...)
	}
	for _, name := range sortedKeys(c.members) {
		if c.pkg.Roles.ByName[name] == nil {
			r.Refuse("package", "has no role %s, which %s still has; remove its nodes with the former package first", name, c.members[name][0].node.Name)
		}
	}
	if from, to, known := c.versions(); known && !c.pkg.Software.Allows(from, to) {
		r.Refuse("version", "the package has no path from %s to %s; %s", from, to, wayOn(c.pkg, from))
	}
	r.checkFixed(c.State.Marks, c.marks())
	for _, name := range sortedKeys(c.pkg.Links) {
		if link, kind := c.Target.Links[name], c.pkg.Links[name].Kind; kind != "" && link.Kind != "" && link.Kind != kind {
			r.Refuse("links."+name, "must be a cluster of kind %s, and %s is of kind %s", kind, link.Cluster, link.Kind)
		}
	}
	if len(r.Problems) > 0 {
		return driver.Invalid(r.Problems...)
	}
	return nil
}

func wayOn(pkg *pack.Package, from model.Version) string {
	if next := pkg.Software.Next(from); len(next) > 0 {
		return "from there it goes to " + strings.Join(next, " or ")
	}
	return "it lists none from there"
}

func (r *review) checkFixed(before, now map[string]string) {
	for _, mark := range sortedKeys(now) {
		name, fixed := strings.CutPrefix(mark, fixedMark)
		switch was, had := before[mark]; {
		case !fixed || !had || was == now[mark]:
		case r.pkg.Settings.Properties[name].Secret:
			r.Refuse("secrets."+name, "cannot change once the cluster has run; put it back as it was")
		default:
			r.Refuse("config."+name, "cannot change once the cluster has run; it is %q", was)
		}
	}
}

// floor keeps an undo from taking a member that has served back to a version that it has no path to.
func (c *cluster) floor() string {
	_, to, _ := c.versions()
	for _, name := range c.pkg.Roles.Names {
		for _, m := range c.members[name] {
			if ran, err := model.ParseVersion(m.marks.Version); err == nil && m.marks.Trial == 0 && !c.pkg.Software.Allows(ran, to) {
				return fmt.Sprintf("%s has run %s, and the package has no path back to %s", m.node.Name, ran, to)
			}
		}
	}
	return ""
}

func (d *Driver) admitRestore(c *cluster) error {
	if !c.restoring() {
		return nil
	}
	backup := c.Target.Restore.Backup
	if c.pkg.RoleWith(pack.Restore) == "" {
		return api.Errorf(api.CodeInvalid, "the package %s has no restore hook", c.pkg.Name)
	}
	if backup.Package != "" {
		if maker, _ := d.find(api.PackageRef{Digest: backup.Package}); maker != nil && maker.Name != c.pkg.Name {
			return api.Errorf(api.CodeInvalid, "backup %s is of %s, and %s runs %s", backup.ID, maker.Name, c.Name, c.pkg.Name)
		}
	}
	_, to, _ := c.versions()
	if taken, err := model.ParseVersion(backup.Version); err == nil && !c.pkg.Software.Allows(taken, to) {
		return api.Errorf(api.CodeInvalid, "backup %s holds data of %s %s, from which the package has no path to %s", backup.ID, c.pkg.Name, taken, to).
			WithRemedy("Restore it into a cluster that runs %s.", taken.Series())
	}
	return nil
}
