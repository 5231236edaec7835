// This program makes a node pool through nodepoold's Go client, and
// follows the operation until the nodes are up. Start `nodepoold demo`, then:
//
//	go run . -cluster gke-demo -pool ml
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/nodepoold/nodepoold/client"
	nodepoolv1 "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

var (
	server  = flag.String("server", client.DefaultServer, "the gRPC address; a token comes from NODEPOOL_TOKEN")
	useTLS  = flag.Bool("tls", false, "use TLS on loopback too")
	cluster = flag.String("cluster", "gke-demo", "the cluster's ID")
	poolID  = flag.String("pool", "ml", "the new pool's ID")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := client.New(client.Config{Server: *server, Token: os.Getenv("NODEPOOL_TOKEN"), TLS: *useTLS})
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()

	op, err := c.CreateNodePool(ctx, &nodepoolv1.CreateNodePoolRequest{
		Parent:     "clusters/" + *cluster,
		NodePoolId: *poolID,
		NodePool: &nodepoolv1.NodePool{
			Shape:      &nodepoolv1.Shape{Vcpus: 4, MemoryGib: 16},
			Allocation: &nodepoolv1.Allocation{CapacityType: nodepoolv1.Allocation_SPOT},
			Size:       &nodepoolv1.Size{Desired: new(int32(3))},
			Labels:     map[string]string{"team": "ml"},
		},
	})
	if err != nil {
		return err
	}
	var said string
	op, err = c.Wait(ctx, op, func(progress *nodepoolv1.OperationMetadata) {
		if line := fmt.Sprintf("%d of %d nodes ready", progress.GetNodesDone(), progress.GetNodesTotal()); line != said {
			said = line
			fmt.Println(line)
		}
	})
	if client.Reason(err) == "STOCK_OUT" {
		return fmt.Errorf("try another cluster: %w", err)
	} else if err != nil {
		return err
	}
	pool := &nodepoolv1.NodePool{}
	if err := op.GetResponse().UnmarshalTo(pool); err != nil {
		return err
	}
	fmt.Printf("%s is %s, with %d nodes of %v\n", pool.GetName(), pool.GetStatus().GetState(), pool.GetStatus().GetReadyNodes(), pool.GetStatus().GetMachineTypes())
	return nil
}
