// This program makes a node pool through nodepoold's generated Go client, and
// follows the operation until the nodes are up. Start `nodepoold demo`, then:
//
//	go run . -cluster gke-demo -pool ml
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	nodepoolv1 "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

var (
	server  = flag.String("server", "127.0.0.1:9090", "the gRPC address; a token comes from NODEPOOL_TOKEN")
	useTLS  = flag.Bool("tls", false, "use TLS, as any address but loopback must")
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
	transport := local.NewCredentials()
	if *useTLS {
		transport = credentials.NewTLS(nil)
	}
	conn, err := grpc.NewClient(*server, grpc.WithTransportCredentials(transport))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if token := os.Getenv("NODEPOOL_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	op, err := nodepoolv1.NewNodePoolServiceClient(conn).CreateNodePool(ctx, &nodepoolv1.CreateNodePoolRequest{
		Parent:     "clusters/" + *cluster,
		NodePoolId: *poolID,
		// Sending the same ID again returns the same operation, so a retry is safe.
		RequestId: rand.Text(),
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
	pool, err := follow(ctx, longrunningpb.NewOperationsClient(conn), op)
	if err != nil {
		return err
	}
	fmt.Printf("%s is %s, with %d nodes of %v\n", pool.GetName(), pool.GetStatus().GetState(), pool.GetStatus().GetReadyNodes(), pool.GetStatus().GetMachineTypes())
	return nil
}

// follow prints an operation's progress until it ends, and returns its pool.
func follow(ctx context.Context, operations longrunningpb.OperationsClient, op *longrunningpb.Operation) (_ *nodepoolv1.NodePool, err error) {
	for !op.GetDone() {
		progress := &nodepoolv1.OperationMetadata{}
		if err := op.GetMetadata().UnmarshalTo(progress); err != nil {
			return nil, err
		}
		fmt.Printf("%d of %d nodes ready\n", progress.GetNodesDone(), progress.GetNodesTotal())
		op, err = operations.WaitOperation(ctx, &longrunningpb.WaitOperationRequest{Name: op.GetName(), Timeout: durationpb.New(5 * time.Second)})
		if err != nil {
			return nil, err
		}
	}
	if op.GetError() != nil {
		return nil, status.ErrorProto(op.GetError())
	}
	pool := &nodepoolv1.NodePool{}
	return pool, op.GetResponse().UnmarshalTo(pool)
}
