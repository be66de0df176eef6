//go:build e2e

package kafka_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// A newcomer applies the example, uses it with two clients, changes a live setting and removes it.
func TestShort(t *testing.T) {
	c := described(t, combined(3))
	example := string(c.Read("../../examples/kafka.yaml"))
	apply := func() harness.Result { return c.Run("apply", "-f", c.Write("kafka.yaml", []byte(example)), "--yes") }

	c.Patience = harness.FetchPatience
	apply().Says("step 1 of", "events is ready", "drover env events")
	c.Patience = patience
	c.RequireAtRest()
	via, pids := c.access(), c.PIDs()
	via.Kcat(t, "from-kcat\n", "-P", "-t", orders, "-X", "acks=all")
	harness.Must(t, via.Send(t, orders, "from-go"))
	harness.Must(t, via.Receive(t, orders, "shipping", "from-kcat"))
	requireSame(t, "records", via.ReadAll(t, orders), []string{"from-kcat", "from-go"})

	const anchor = "    config:\n"
	harness.Equal(c.Home, "lists of settings in the example", strings.Count(example, anchor), 1)
	example = strings.Replace(example, anchor, anchor+"      "+liveSetting+": 86400000\n", 1)
	apply()
	admin := c.admin()
	admin.awaitSetting(liveSetting, "86400000", admin.brokerIDs()...)

	operations := len(c.Operations())
	apply()
	harness.Equal(c.Home, "operations after a second apply", len(c.Operations()), operations)
	c.RequireUntouched(pids)

	c.Do("destroy")
	c.RequireEmpty()
}
