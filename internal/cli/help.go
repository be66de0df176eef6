package cli

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/cli/screen"
)

const helpWidth = 100

func (a *app) helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Explain a command",
		Example: "drover help backup restore",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			parent, _, _ := a.root.Find(args)
			return commandNames(parent), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			command, rest, err := a.root.Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 && command.HasSubCommands() {
				return unknownCommand(command, rest[0])
			}
			return a.help(command)
		},
	}
}

func (a *app) help(command *cobra.Command) error {
	width, _ := a.stdout.Size()
	width = min(width, helpWidth)
	lines := screen.Wrap("", screen.Plain(command.Short+"."), width)
	section := func(title string, body ...screen.Text) {
		lines = append(append(lines, "", screen.Bold.Of(title+":")), body...)
	}
	if command.Long != "" {
		lines = append(append(lines, ""), screen.Wrap("", screen.Plain(a.typed(command.Long)), width)...)
	}
	form := a.Invocation + strings.TrimPrefix(synopsis(command), a.root.Name())
	if command.HasSubCommands() {
		form += " COMMAND"
	}
	section("Usage", screen.Format("  %s [flags]", form))
	for _, group := range command.Groups() {
		section(group.Title, commandTable(command, group.ID)...)
	}
	if table := commandTable(command, ""); len(table) > 0 {
		section("Commands", table...)
	}
	section("Flags", flagTable(command)...)
	section("Examples", a.paragraph("  ", command.Example)...)

	var text strings.Builder
	for _, line := range lines {
		text.WriteString(ansi.Strip(string(line)) + "\n")
	}
	return answer(a, map[string]string{"help": text.String()}, func() []screen.Text { return lines })
}

func commandTable(parent *cobra.Command, group string) []screen.Text {
	var rows [][]screen.Text
	for _, command := range parent.Commands() {
		if command.GroupID == group && !command.Hidden {
			rows = append(rows, []screen.Text{screen.Cyan.Of(command.Name()), screen.Plain(command.Short)})
		}
	}
	return screen.Table("  ", rows)
}

func flagTable(command *cobra.Command) []screen.Text {
	var rows [][]screen.Text
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		form, meaning := describeFlag(flag)
		if flag.Shorthand == "" {
			form = "    " + form
		}
		rows = append(rows, []screen.Text{screen.Cyan.Of(form), screen.Plain(meaning)})
	}
	command.LocalFlags().VisitAll(add)
	command.InheritedFlags().VisitAll(add)
	return screen.Table("  ", rows)
}

func describeFlag(flag *pflag.Flag) (form, meaning string) {
	value, meaning := pflag.UnquoteUsage(flag)
	form = strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		form = "-" + flag.Shorthand + ", " + form
	}
	return form, meaning
}
