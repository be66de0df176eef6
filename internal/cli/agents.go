package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

// agentPaths holds the builds of Drover for other platforms, by OS/ARCH. It is the value of --agent.
type agentPaths map[string]string

func (p *agentPaths) addTo(command *cobra.Command) {
	command.Flags().Var(p, "agent", "the build of Drover for hosts of another platform, as in linux/arm64=./drover-arm64")
}

func (p *agentPaths) String() string { return "" }
func (p *agentPaths) Type() string   { return "PLATFORM=PATH" }

func (p *agentPaths) Set(value string) error {
	platform, path, _ := strings.Cut(value, "=")
	if system, architecture, _ := strings.Cut(platform, "/"); system == "" || architecture == "" || path == "" {
		return errors.New("write OS/ARCH=PATH, as in linux/arm64=./drover-arm64")
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok { // No shell expands it in the middle of a word.
		if home, err := os.UserHomeDir(); err == nil {
			path = filepath.Join(home, rest)
		}
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, cause(err))
	}
	if *p == nil {
		*p = agentPaths{}
	}
	(*p)[platform] = path
	return nil
}

// flags returns the words that give another process the same.
func (p *agentPaths) flags() []string {
	var words []string
	for _, platform := range sortedKeys(*p) {
		words = append(words, "--agent", platform+"="+(*p)[platform])
	}
	return words
}

// allAgents returns those of DROVER_AGENTS, overridden by those of the flags.
func (a *app) allAgents() (map[string]string, error) {
	all := agentPaths{}
	list, _ := a.LookupEnv("DROVER_AGENTS")
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if err := all.Set(entry); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "DROVER_AGENTS: %q: %v", entry, err)
		}
	}
	maps.Copy(all, a.agents)
	return all, nil
}
