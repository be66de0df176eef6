package artifact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/drover/drover/api"
)

// A client is a registry's own command, which brings the user's mirrors and credentials with it.
type client struct {
	name string
	// install and settings tell people how to get it, and where it is set up.
	install, settings string
	// complaint picks its error out of its words.
	complaint func(words string) string
}

// run returns what the client printed on its standard output, even if it failed.
func (c client) run(ctx context.Context, options Options, cmd command) (string, error) {
	if cmd.program = findOnPath(options.Environ, c.name); cmd.program == "" {
		return "", &miss{reason: "the " + c.name + " command is not on PATH", remedy: c.install + ", or name another source."}
	}
	cmd.environ = slices.Concat(options.Environ, cmd.environ)
	stdout, stderr, err := cmd.run(ctx)
	if err == nil {
		return string(stdout), nil
	}
	words := redactText(strings.TrimSpace(string(stdout) + "\n" + string(stderr)))
	failure := &miss{remedy: "Check the network and " + c.settings + ".", log: lastLines(words)}
	switch complaint := c.complaint(words); {
	case errors.Is(err, errStalled):
		failure.reason = fmt.Sprintf("%s made no progress for %s", c.name, cmd.stall)
	case strings.Contains(words, "No space left on device"):
		return "", fmt.Errorf("%s: %w", c.name, syscall.ENOSPC)
	case strings.Contains(words, "Checksum validation failed, expected"), strings.Contains(words, "SHA256 doesn't match"):
		wrong := api.Errorf(api.CodeInvalid, "%s refused a file with a wrong checksum: %s", c.name, complaint)
		wrong.Log = failure.log
		return "", wrong.WithRemedy("The registry or its mirror holds a changed copy. Check %s.", c.settings)
	case complaint == "":
		failure.reason = fmt.Sprintf("%s failed: %v", c.name, err)
	default:
		failure.reason = c.name + " failed: " + complaint
	}
	return string(stdout), failure
}

func findOnPath(environ []string, name string) string {
	for _, folder := range filepath.SplitList(lookup(environ, "PATH")) {
		program := filepath.Join(folder, name)
		if info, err := os.Stat(program); err == nil && filepath.IsAbs(folder) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return program
		}
	}
	return ""
}
