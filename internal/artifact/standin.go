package artifact

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// HasStandIn reports whether this computer's own software can stand in for the package on local machines.
func (c *Cache) HasStandIn(pkg Package) bool { return c.localJava(pkg.LocalJava) != "" }

// StandIn returns a folder like the package's, whose program is a link to this computer's own.
// It reports false if there is none that is suitable.
func (c *Cache) StandIn(pkg Package) (host.Artifact, bool, error) {
	java := c.localJava(pkg.LocalJava)
	if java == "" {
		return host.Artifact{}, false, nil
	}
	if c.store.err != nil {
		return host.Artifact{}, false, c.store.explain(c.store.err)
	}
	found := host.Artifact{Dir: c.store.path(standInsDir, model.Digest(java))}
	link := filepath.Join(found.Dir, pkg.Program)
	err := os.MkdirAll(filepath.Dir(link), 0o755)
	if err == nil {
		err = os.Symlink(java, link)
	}
	if err == nil || errors.Is(err, fs.ErrExist) {
		found.Digest, err = host.TreeDigest(found.Dir)
	}
	if err != nil {
		return host.Artifact{}, false, c.store.explain(err)
	}
	return found, true, nil
}

// localJava returns the real path of the first java, in JAVA_HOME or on PATH, that is new enough.
// It reads the file beside it that names the version, since starting a JVM is slow.
func (c *Cache) localJava(least int) string {
	if least == 0 {
		return ""
	}
	version := regexp.MustCompile(`(?m)^JAVA_VERSION="(\d+)`)
	folders := filepath.SplitList(lookup(c.options.Environ, "PATH"))
	for _, folder := range append([]string{filepath.Join(lookup(c.options.Environ, "JAVA_HOME"), "bin")}, folders...) {
		java, err := filepath.EvalSymlinks(filepath.Join(folder, "java"))
		if arch, _ := elfArch(java); err != nil || !filepath.IsAbs(folder) || arch != runtime.GOARCH {
			continue
		}
		release, _ := os.ReadFile(filepath.Join(java, "..", "..", "release"))
		if found := version.FindSubmatch(release); found != nil {
			if feature, _ := strconv.Atoi(string(found[1])); feature >= least {
				return java
			}
		}
	}
	return ""
}
