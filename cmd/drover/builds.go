package main

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/engine"
)

// otherBuilds finds this release for other platforms: those that the user named, or else those of
// the release package, or else those that a bundle brought.
func otherBuilds(cache, executable string, named map[string]string) engine.Builds {
	found := artifact.New(cache, "", artifact.Options{}).Agents(version())
	if resolved, err := filepath.EvalSymlinks(executable); err == nil {
		executable = resolved
	}
	for _, arch := range []string{"amd64", "arm64", "ppc64le", "riscv64", "s390x"} {
		for _, folder := range []string{"../libexec/drover", "."} {
			path := filepath.Join(filepath.Dir(executable), folder, "drover-linux-"+arch)
			if _, err := os.Stat(path); err == nil {
				found["linux/"+arch] = path
			}
		}
	}
	delete(found, runtime.GOOS+"/"+runtime.GOARCH)
	maps.Copy(found, named)
	return engine.Builds{Release: version(), Programs: found}
}
