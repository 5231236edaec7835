package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	nodepoolgw "github.com/nodepoold/nodepoold/gen/gateway/nodepool/v1"
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
)

// bareVariable holds a pool as JSON, and makes this program the bare server.
const bareVariable = "NODEPOOLD_BENCH_BARE"

type bareServer struct {
	pb.UnimplementedNodePoolServiceServer
	pool *pb.NodePool
}

func (s bareServer) GetNodePool(context.Context, *pb.GetNodePoolRequest) (*pb.NodePool, error) {
	return s.pool, nil
}

type bareProvider struct {
	ca.UnimplementedCloudProviderServer
}

func (bareProvider) NodeGroupForNode(context.Context, *ca.NodeRequest) (*ca.NodeGroup, error) {
	return &ca.NodeGroup{}, nil
}

// serveBare is grpc-go and grpc-gateway as their guides set them up, in one
// process, answering with a fixed pool.
func serveBare(poolJSON string) error {
	ctx, pool := context.Background(), &pb.NodePool{}
	forGRPC, grpcErr := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	forHTTP, httpErr := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err := errors.Join(grpcErr, httpErr, protojson.Unmarshal([]byte(poolJSON), pool)); err != nil {
		return err
	}
	server := grpc.NewServer()
	pb.RegisterNodePoolServiceServer(server, bareServer{pool: pool})
	ca.RegisterCloudProviderServer(server, bareProvider{})
	go func() { panic(server.Serve(forGRPC)) }()
	mux := runtime.NewServeMux(runtime.WithMarshalerOption(runtime.MIMEWildcard, &runtime.JSONPb{})) // the same JSON as ours
	plain := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if err := nodepoolgw.RegisterNodePoolServiceHandlerFromEndpoint(ctx, mux, "passthrough:///"+forGRPC.Addr().String(), plain); err != nil {
		return err
	}
	fmt.Printf(`{"grpc":"%s","http":"%s"}`+"\n", forGRPC.Addr(), forHTTP.Addr())
	return http.Serve(forHTTP, mux)
}
