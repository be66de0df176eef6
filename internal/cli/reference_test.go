package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The part of docs/commands.md below this line is generated.
const referenceMark = "<!-- Generated from the commands by: go test ./internal/cli -run TestReference -update -->\n"

func TestReference(t *testing.T) {
	const path = "../../docs/commands.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), referenceMark)
	var want strings.Builder
	want.WriteString(prose + referenceMark)
	root := newApp(testOptions(t.TempDir())).root
	for _, group := range root.Groups() {
		fmt.Fprintf(&want, "\n## %s\n", group.Title)
		for _, command := range root.Commands() {
			if command.GroupID == group.ID {
				describe(t, &want, command)
			}
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want.String() {
		t.Error("docs/commands.md is stale; run: go test ./internal/cli -run TestReference -update")
	}
}

func describe(t *testing.T, page *strings.Builder, command *cobra.Command) {
	if command.HasSubCommands() {
		for _, child := range command.Commands() {
			if !child.Hidden {
				describe(t, page, child)
			}
		}
		return
	}
	if !strings.Contains(command.Example, command.CommandPath()) {
		t.Errorf("%s has no example", command.CommandPath())
	}
	fmt.Fprintf(page, "\n### `%s`\n\n%s\n", synopsis(command), strings.TrimSpace(command.Short+". "+command.Long))
	changes := command.Flags().Lookup("detach") != nil
	if changes {
		page.WriteString("It takes the [flags of a change](#changes).\n")
	}
	shared := &cobra.Command{}
	new(changeFlags).addTo(shared, new(agentPaths))
	header := "\n| Flag | Meaning |\n|---|---|\n"
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || changes && shared.Flags().Lookup(flag.Name) != nil {
			return
		}
		form, meaning := describeFlag(flag)
		fmt.Fprintf(page, "%s| `%s` | %s |\n", header, form, meaning)
		header = ""
	})
	fmt.Fprintf(page, "\n```sh\n%s\n```\n", command.Example)
}
