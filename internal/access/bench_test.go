package access_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

type bareServer struct {
	pb.UnimplementedNodePoolServiceServer
	pool *pb.NodePool
}

func (s bareServer) GetNodePool(context.Context, *pb.GetNodePoolRequest) (*pb.NodePool, error) {
	return s.pool, nil
}

// BenchmarkGetNodePool sets the service, with a token, a rate limit and its default
// log level, beside a gRPC server that only returns the same pool.
func BenchmarkGetNodePool(b *testing.B) {
	r := start(b, staff, limits(&configpb.Limits{RequestsPerSecond: new(int32(1e8))}))
	file, err := os.Create(filepath.Join(b.TempDir(), "log"))
	must(b, err)
	b.Cleanup(func() { must(b, file.Close()) })
	r.Start.Log = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.Lock(file), zap.InfoLevel))
	r.Restart()
	root, req := r.as("grpc", "root"), &pb.GetNodePoolRequest{Name: gke + "/nodePools/a"}
	r.finish(root, r.create(root, gke, "a"))
	pool, err := root.GetNodePool(b.Context(), req)
	must(b, err)

	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	must(b, err)
	bare := grpc.NewServer()
	pb.RegisterNodePoolServiceServer(bare, bareServer{pool: pool})
	go func() { _ = bare.Serve(listener) }()
	defer bare.Stop()

	// The tests' poll interval would keep the job queue busy beside both.
	must(b, r.Daemon.Service.Engine.Stop(b.Context()))
	for _, server := range [][2]string{{"bare", listener.Addr().String()}, {"nodepoold", r.Daemon.GRPCAddr}} {
		b.Run(server[0], func(b *testing.B) {
			conn, err := grpc.NewClient("passthrough:///"+server[1], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithPerRPCCredentials(headers{"authorization": "Bearer viewer"}))
			must(b, err)
			defer func() { _ = conn.Close() }()
			c := pb.NewNodePoolServiceClient(conn)
			b.SetParallelism(16)
			b.RunParallel(func(p *testing.PB) {
				for p.Next() {
					if _, err := c.GetNodePool(b.Context(), req); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
}
