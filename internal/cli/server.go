package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/daemon/settings"
)

func (a *app) serverCommand() *cobra.Command {
	var given settings.Server
	command := a.withArgs(&cobra.Command{
		Use:   "server",
		Short: "Serve the API, and watch and repair clusters",
		Example: `drover server
drover token create alice --role admin`,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := given.Monitor.Check(); err != nil {
				return err
			}
			agents, err := a.allAgents()
			if err != nil {
				return err
			}
			return a.Serve(command.Context(), given, agents)
		},
	})
	flags := command.Flags()
	flags.StringVar(&given.Listen, "listen", "127.0.0.1:7420", "the `ADDRESS` and port to listen on")
	flags.StringVar(&given.LogFormat, "log-format", "json", "write the log in this `FORMAT`: json or text")
	flags.StringVar(&given.LogLevel, "log-level", "info", "log from this `LEVEL` up: debug, info, warn or error")
	addAccessFlags(flags, &given.Access)
	flags.DurationVar(&given.Monitor.Interval, "monitor-interval", settings.DefaultMonitorInterval, "check each cluster once in this `DURATION`")
	flags.IntVar(&given.Monitor.Connections, "monitor-connections", settings.DefaultMonitorConnections, "keep at most `N` connections to agents between checks")
	flags.IntVar(&given.Monitor.RepairLimit, "repair-limit", settings.DefaultRepairLimit, "begin at most `N` repairs in the whole fleet in ten minutes")
	a.agents.addTo(command)
	return command
}
