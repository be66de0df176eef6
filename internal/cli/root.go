package cli

import (
	"errors"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "drover",
		Short: "Drover creates, changes and repairs clusters without costing their clients service or data",
		Example: `drover apply -f examples/etcd.yaml
drover status`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(flagError)
	root.SetHelpFunc(func(command *cobra.Command, _ []string) { _ = a.help(command) })
	root.PersistentFlags().VarP(&a.format, "output", "o", "text, or json for one JSON value on standard output")
	_ = root.RegisterFlagCompletionFunc("output", fixed(string(formatText), string(formatJSON)))

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Manifests", a.withBundles(a.planCommand()), a.withBundles(a.applyCommand()), a.validateCommand(), a.schemaCommand(), a.exportCommand(), a.importCommand(), a.manifestCommand())
	section("Looking at clusters", a.statusCommand(), a.whyCommand(), a.envCommand(), a.logsCommand(),
		a.eventsCommand(), a.historyCommand(), a.supportCommand(), a.sshCommand(), a.consoleCommand())
	section("Changing clusters", a.scaleCommand(), a.replaceCommand(), a.nodeCommand(), a.restartCommand(),
		a.stopCommand(), a.startCommand(), a.rotateCommand(), a.defragmentCommand(), a.rebalanceCommand(),
		a.throttleCommand(), a.finalizeCommand(), a.rollbackCommand(), a.destroyCommand(), a.recoverCommand(), a.purgeCommand(),
		a.holdCommand(), a.unholdCommand(), a.actionCommand())
	section("Changing many clusters", a.rolloutCommand(), a.windowsCommand())
	section("Running a service",
		a.serverCommand(),
		a.adminCommand(),
		a.tokenCommand(), a.projectCommand(), a.auditCommand(), a.whoamiCommand(),
		a.usageCommand(),
		a.maintenanceCommand(),
	)
	help := a.helpCommand()
	section("Everything else", a.backupCommand(), a.hostCommand(), a.orphansCommand(), a.operationCommand(), a.artifactCommand(), a.packageCommand(), a.versionCommand(),
		a.completionCommand(), help)
	root.SetHelpCommand(help)
	root.AddCommand(a.runnerCommand())
	acceptChangeFlags(root) // Or in "drover --yes apply", apply would be taken for the flag's value.
	acceptTimeouts(root)

	version := root.Flags().Bool("version", false, "print the version")
	root.Args = cobra.ArbitraryArgs
	root.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			return unknownCommand(root, args[0])
		case *version:
			return a.printVersion()
		default:
			return a.help(root)
		}
	}
	return root
}

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, Example: commands[0].Example, Args: cobra.ArbitraryArgs}
	parent.AddCommand(commands...)
	acceptChangeFlags(parent)
	parent.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(parent, args[0])
		}
		return usage(parent, "%s needs a command: %s", name, strings.Join(commandNames(parent), ", "))
	}
	return parent
}

// withArgs makes the command check and complete its arguments by its usage line, where an
// optional one is in brackets and a repeated one ends in dots.
func (a *app) withArgs(command *cobra.Command) *cobra.Command {
	params := strings.Fields(command.Use)[1:]
	repeats := strings.HasSuffix(command.Use, "...")
	command.Args = func(_ *cobra.Command, args []string) error {
		for i, param := range params {
			if i >= len(args) && !strings.HasPrefix(param, "[") || i < len(args) && args[i] == "" {
				return usage(command, "%s is missing from: %s", strings.Trim(param, "[]."), synopsis(command))
			}
		}
		switch {
		case len(args) <= len(params) || repeats:
			return nil
		case len(params) == 0 && command.Flags().Lookup("file") != nil:
			return usage(command, "unexpected argument %q; to name a manifest, write -f %s", args[0], Quote(args[0]))
		default:
			return usage(command, "unexpected argument %q after: %s", args[len(params)], synopsis(command))
		}
	}
	command.ValidArgsFunction = a.completeArgs(params, repeats)
	return command
}

// synopsis is the command's path with its arguments.
func synopsis(command *cobra.Command) string {
	return command.CommandPath() + strings.TrimPrefix(command.Use, command.Name())
}

func usage(command *cobra.Command, format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, format, args...).WithRemedy("For help: %s --help", command.CommandPath())
}

func unknownCommand(parent *cobra.Command, name string) error {
	names := commandNames(parent)
	for _, command := range parent.Commands() {
		for _, synonym := range command.SuggestFor {
			if name == synonym {
				return usage(parent, "unknown command %q; did you mean %q?", name, command.Name())
			}
		}
	}
	return usage(parent, "unknown command %q; %s", name, model.Suggest(name, names))
}

func commandNames(parent *cobra.Command) []string {
	var names []string
	for _, command := range parent.Commands() {
		if !command.Hidden {
			names = append(names, command.Name())
		}
	}
	return names
}

func flagError(command *cobra.Command, err error) error {
	if args := command.Flags().Args(); command.HasSubCommands() && len(args) > 0 {
		return unknownCommand(command, args[0]) // The flag may be right for the command that was meant.
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usage(command, "%v", err)
	}
	if _, err := strconv.Atoi(unknown.GetSpecifiedShortnames()); err == nil {
		return usage(command, "-%s is no flag, and a number cannot be negative", unknown.GetSpecifiedShortnames())
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	typed, meant := "--"+unknown.GetSpecifiedName(), "--"+unknown.GetSpecifiedName()
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		typed, meant = "-"+short, "--"+short
	}
	return usage(command, "unknown flag %s; %s", typed, model.Suggest(meant, names))
}

func (a *app) versionCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "version",
		Short:   "Print Drover's version",
		Example: "drover version",
		RunE:    func(*cobra.Command, []string) error { return a.printVersion() },
	})
}

func (a *app) build() map[string]string {
	return map[string]string{"version": a.Version, "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
}

func (a *app) printVersion() error {
	build := a.build()
	return answer(a, build, func() []screen.Text {
		return []screen.Text{screen.Format("drover %s (%s, %s)", build["version"], build["go"], build["platform"])}
	})
}
