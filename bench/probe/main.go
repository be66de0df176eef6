// Command probe is the baseline for an unchanged apply: it asks each etcd member for its status.
// It reads the variables that drover env sets.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	files := transport.TLSInfo{CertFile: os.Getenv("ETCDCTL_CERT"), KeyFile: os.Getenv("ETCDCTL_KEY"), TrustedCAFile: os.Getenv("ETCDCTL_CACERT")}
	config, err := files.ClientConfig()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var members errgroup.Group
	for endpoint := range strings.SplitSeq(os.Getenv("ETCDCTL_ENDPOINTS"), ",") {
		members.Go(func() error {
			client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, TLS: config})
			if err != nil {
				return err
			}
			// This reuses the client's connection, where Client.Status would open a second.
			_, err = clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(client, client.ActiveConnection()), nil).Status(ctx, endpoint)
			return err
		})
	}
	return members.Wait()
}
