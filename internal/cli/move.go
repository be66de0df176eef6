package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
)

// A rate is a flag's value in bytes a second.
type rate int64

func (r *rate) addTo(command *cobra.Command) {
	command.Flags().Var(r, "throttle", "from now on, move at most this much data a second to or from each Kafka broker, such as 50MiB")
}

func (r *rate) Type() string { return "RATE" }

func (r *rate) String() string {
	if *r == 0 {
		return ""
	}
	return size(int64(*r)) + "/s"
}

func (r *rate) Set(text string) error {
	const least, most = 1 << 10, 1 << 50
	units := map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
	parts := regexp.MustCompile(`^(\d+(?:\.\d+)?) ?((?:[kmg]i?)?)b?(?:/s)?$`).FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return errors.New("write bytes a second, such as 50MiB, 500KiB or 1GB")
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if number *= units[parts[2]]; err != nil || number < least || number > most {
		return errors.New("write a rate of at least 1KiB and at most 1048576GiB, such as 50MiB")
	}
	*r = rate(number)
	return nil
}

func (a *app) rebalanceCommand() *cobra.Command {
	return a.movingVerb(&cobra.Command{
		Use:        "rebalance CLUSTER",
		Short:      "Even out Kafka's replicas, leaders and bytes, moving as little as it can",
		Example:    "drover rebalance events --throttle 50MiB",
		SuggestFor: []string{"balance", "reassign"},
	}, simply(api.VerbRebalance))
}

func (a *app) throttleCommand() *cobra.Command {
	var c change
	command := &cobra.Command{
		Use:     "throttle CLUSTER RATE",
		Short:   "Change how fast Kafka's replicas move, even while they do",
		Long:    "RATE is in bytes a second for each broker, and holds for later moves too. The command does not wait for the move.",
		Example: "drover throttle events 200MiB",
	}
	a.verbWith(&c, command, func(args []string) (api.Command, error) {
		if err := c.throttle.Set(args[1]); err != nil {
			return api.Command{}, usage(command, "%q is not a rate: %v", args[1], err)
		}
		c.detach, c.steers = true, true
		return api.Command{Verb: api.VerbThrottle}, nil
	})
	_ = command.Flags().MarkHidden("detach")
	_ = command.Flags().MarkHidden("timeout")
	return command
}
