package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// commandLines returns what follows each drover that begins a command in a page's code.
func commandLines(page string) (lines []string) {
	code := regexp.MustCompile("(?ms)^```(\\w*)[^\n]*\n(.*?)^```|`([^`]+)`")
	command := regexp.MustCompile(`(?m)(?:^|^\$ |\$\(|[|;] |=\S* |go run \./cmd/)drover ([^\n|;#)>&]+)`)
	for _, part := range code.FindAllStringSubmatch(page, -1) {
		if !slices.Contains([]string{"", "sh", "console"}, part[1]) {
			continue
		}
		text := strings.ReplaceAll(part[2], "\\\n", "") + strings.ReplaceAll(part[3], "\n", " ")
		for _, line := range command.FindAllStringSubmatch(text, -1) {
			lines = append(lines, line[1])
		}
	}
	return lines
}

// checkLine says which command or flag of a line does not exist. Words in upper case stand for others.
func checkLine(root *cobra.Command, line string) error {
	words := strings.Fields(line)
	if len(words) == 0 || words[0] == "agent" { // The program hands that over before it builds any command.
		return nil
	}
	command, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	if command.HasSubCommands() && len(rest) > 0 && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) {
		return fmt.Errorf("%s has no command %s", command.CommandPath(), rest[0])
	}
	command.InitDefaultHelpFlag()
	for _, word := range rest {
		flag, _, _ := strings.Cut(strings.Trim(word, "[]"), "=")
		switch {
		case flag == "--":
			return nil
		case strings.HasPrefix(flag, "--") && command.Flag(flag[2:]) == nil,
			len(flag) == 2 && flag[0] == '-' && command.Flags().ShorthandLookup(flag[1:]) == nil && root.PersistentFlags().ShorthandLookup(flag[1:]) == nil:
			return fmt.Errorf("%s has no flag %s", command.CommandPath(), flag)
		}
	}
	return nil
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root := newApp(testOptions(t.TempDir())).root
	root.InitDefaultHelpCmd()
	names, _ := filepath.Glob("../../docs/*.md")
	for _, name := range append(names, "../../README.md") {
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range commandLines(string(page)) {
			if err := checkLine(root, line); err != nil {
				t.Errorf("%s: drover %s: %v", filepath.Base(name), line, err)
			}
		}
	}
}

func TestAWrongCommandInAPageIsSeen(t *testing.T) {
	root := newApp(testOptions(t.TempDir())).root
	lines := commandLines("Run `drover backup make coord`, or `drover\nstatus --al`.\n\n" +
		"```sh\nid=$(drover lsit | head)\nA=b drover apply \\\n  -z\n```\n")
	if len(lines) != 4 {
		t.Fatalf("want four commands, got %q", lines)
	}
	for _, line := range lines {
		if checkLine(root, line) == nil {
			t.Errorf("drover %s passes", line)
		}
	}
}
