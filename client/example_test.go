package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodepoold/nodepoold/client"
	nodepoolv1 "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

func ExampleClient_Wait() {
	address, stop := startDemo() // as `nodepoold demo` does
	defer stop()

	c, err := client.New(client.Config{Server: address})
	if err != nil {
		panic(err)
	}
	defer func() { _ = c.Close() }()

	ctx := context.Background()
	op, err := c.CreateNodePool(ctx, &nodepoolv1.CreateNodePoolRequest{
		Parent: "clusters/gke-demo", NodePoolId: "web",
		NodePool: &nodepoolv1.NodePool{Shape: &nodepoolv1.Shape{Vcpus: 4, MemoryGib: 16}, Size: &nodepoolv1.Size{Desired: new(int32(3))}},
	})
	if err != nil {
		panic(err)
	}
	if op, err = c.Wait(ctx, op, nil); err != nil {
		panic(err)
	}
	pool := &nodepoolv1.NodePool{}
	if err := op.GetResponse().UnmarshalTo(pool); err != nil {
		panic(err)
	}
	fmt.Println(pool.GetName(), "has", pool.GetStatus().GetReadyNodes(), "ready nodes")
	// Output: clusters/gke-demo/nodePools/web has 3 ready nodes
}

func ExampleClient_Watch() {
	address, stop := startDemo() // as `nodepoold demo` does
	defer stop()

	c, err := client.New(client.Config{Server: address})
	if err != nil {
		panic(err)
	}
	defer func() { _ = c.Close() }()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	err = c.Watch(ctx, &nodepoolv1.WatchNodePoolsRequest{Parent: "clusters/-", Filter: "status.state = DEGRADED"}, client.WatchHandler{
		Snapshot: func(pools []*nodepoolv1.NodePool) error {
			fmt.Println(len(pools), "pools are degraded")
			return nil
		},
		Event: func(event *nodepoolv1.WatchNodePoolsResponse) error {
			if event.GetType() == nodepoolv1.WatchNodePoolsResponse_CURRENT {
				cancel() // a portal would carry on
			} else {
				fmt.Println(event.GetType(), event.GetNodePool().GetName())
			}
			return nil
		},
	})
	fmt.Println(err)
	// Output:
	// 0 pools are degraded
	// context canceled
}

func ExampleError() {
	address, stop := startDemo() // as `nodepoold demo` does
	defer stop()

	c, err := client.New(client.Config{Server: address})
	if err != nil {
		panic(err)
	}
	defer func() { _ = c.Close() }()

	_, err = c.CreateNodePool(context.Background(), &nodepoolv1.CreateNodePoolRequest{
		Parent: "clusters/gke-demo", NodePoolId: "web",
		NodePool: &nodepoolv1.NodePool{Shape: &nodepoolv1.Shape{Vcpus: 4}},
	})
	if e, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(e.Reason, "at", e.Violations[0].GetField())
	}
	// Output: INVALID_SPEC at size
}
