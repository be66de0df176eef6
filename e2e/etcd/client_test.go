//go:build e2e

package etcd_test

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover/drover/e2e/etcd/etcdclient"
)

func (c *cluster) access() etcdclient.Access {
	c.T.Helper()
	return etcdclient.For(c.Cluster)
}

// A traffic knows the cluster that it runs on.
type traffic struct {
	*etcdclient.Traffic
	cluster *cluster
}

func (c *cluster) startTraffic() *traffic {
	c.T.Helper()
	return &traffic{etcdclient.StartTraffic(c.Cluster), c}
}

// put returns the revision of the write.
func (c *cluster) put(key, value string) int64 {
	c.T.Helper()
	return c.access().Put(c.T, key, value)
}

// requireValue asks every member. An empty value means that the key must not exist.
func (c *cluster) requireValue(key, want string) {
	c.T.Helper()
	c.access().RequireValue(c.T, key, want)
}

// largestDatabase returns the size of the largest member's file.
func (c *cluster) largestDatabase() (bytes int64) {
	c.T.Helper()
	via := c.access()
	for _, endpoint := range via.Endpoints {
		bytes = max(bytes, etcdclient.Call(c.T, via, func(ctx context.Context, client *clientv3.Client) (*clientv3.StatusResponse, error) {
			return client.Status(ctx, endpoint)
		}).DbSize)
	}
	return bytes
}
