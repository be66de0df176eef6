package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/cli"
)

// invocation returns what the user can type to run this program again.
func invocation(typed, executable string) string {
	if builtByGoRun(executable) {
		if _, err := os.Stat("cmd/drover/invocation.go"); err == nil {
			return "go run ./cmd/drover"
		}
		return "go run github.com/drover/drover/cmd/drover"
	}
	name := filepath.Base(typed)
	if onPath, err := exec.LookPath(name); err == nil && sameFile(onPath, executable) {
		return cli.Quote(name)
	}
	return cli.Quote(typed)
}

// builtByGoRun knows the two places that go run starts a program from: its work folder, as
// go-buildN/bN/exe/NAME, and its cache, as XX/DIGEST-d/NAME.
func builtByGoRun(executable string) bool {
	const digestLength = 64
	folders := strings.Split(filepath.Dir(executable), string(filepath.Separator))
	last := folders[len(folders)-1]
	if digest, ok := strings.CutSuffix(last, "-d"); ok {
		return len(digest) == digestLength
	}
	return last == "exe" && slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(folder, "go-build") })
}

func sameFile(first, second string) bool {
	a, errA := os.Stat(first)
	b, errB := os.Stat(second)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
