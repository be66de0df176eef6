//go:build e2e

package kafka_test

import (
	"fmt"

	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

const orders = kafkaclient.Orders

// access takes the flags of env.
func (c *cluster) access(flags ...string) kafkaclient.Access {
	c.T.Helper()
	return kafkaclient.For(c.Cluster, flags...)
}

func (c *cluster) startTraffic() {
	c.T.Helper()
	c.traffic = kafkaclient.StartTraffic(c.Cluster)
}

func requireNothingLost(c *cluster) { c.traffic.RequireNothingLost(c.Cluster) }

func numbered(prefix string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprint(prefix, "-", i)
	}
	return values
}
