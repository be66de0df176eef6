package api_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/drover/drover/api"
)

// This creates a cluster, changes it unless somebody else has, finds it by a label, and deletes it.
func Example() {
	ctx := context.Background()
	url, token, stop := exampleServer(ctx)
	defer stop()
	client := api.NewClient(url, nil).WithToken(token).WithRetries(api.Retries{For: time.Minute})
	wait := func(receipt api.Receipt, err error) api.Receipt {
		for i := 0; err == nil && i < len(receipt.Operations); i++ {
			var operation api.Operation
			operation, err = client.Wait(ctx, receipt.Operations[i].ID)
			fmt.Println(operation.Type, operation.State)
		}
		if err != nil {
			log.Fatal(err)
		}
		return receipt
	}

	spec := api.Spec{
		Kind: "sim", Version: "1.0.0", Labels: map[string]string{"env": "prod"},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	}
	created := wait(client.CreateCluster(ctx, api.Cluster{Name: "coord", Spec: spec}, api.ChangeOptions{}))
	wait(client.PatchCluster(ctx, "coord", []byte(`{"pools": {"main": {"count": 5}}}`), api.ChangeOptions{IfMatch: created.ETag}))
	for cluster, err := range client.EachCluster(ctx, api.ClusterQuery{Labels: spec.Labels}) {
		fmt.Println(cluster.Name, cluster.State, len(cluster.Nodes), err)
	}
	wait(client.DeleteCluster(ctx, "coord", api.ChangeOptions{}))
	// Output:
	// create succeeded
	// edit succeeded
	// coord ready 5 <nil>
	// destroy succeeded
}
