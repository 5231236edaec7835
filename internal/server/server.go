// Package server is the two listeners. REST calls pass through the gateway and
// an in-memory connection into the same gRPC server, so both protocols meet the
// same checks and give the same errors.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/service"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

const (
	// maxRequestBytes is many times the largest valid spec.
	maxRequestBytes = 1 << 20
	// maxReplyBytes fits a full page of large pools.
	maxReplyBytes = 64 << 20
	// maxHeaderBytes fits a JWT with hundreds of groups.
	maxHeaderBytes = 64 << 10

	// streamWorkers is how many goroutines gRPC reuses for calls. They keep their
	// grown stacks, and growing a new one is much of the cost of a read. A call
	// that finds none free gets a new goroutine. gRPC marks the option as
	// experimental, but has no other way to reuse goroutines, and Go has none to
	// start one with a larger stack. Only speed depends on it.
	streamWorkers = 64
	// writeBuffer is a quarter of gRPC's default: every watcher's connection holds
	// one at the same moment, when a change goes out.
	writeBuffer = 8 << 10

	gatewayNetwork = "bufconn"
	gatewayBuffer  = 256 << 10

	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 2 * time.Minute
	// minPingInterval is the least that gRPC clients themselves allow.
	minPingInterval = 10 * time.Second
)

// Options are what a server needs.
type Options struct {
	GRPCAddr, HTTPAddr string
	Config             *configpb.Config
	Service            *service.Service
	Telemetry          *telemetry.Telemetry
	Log                *zap.Logger
	// Listen, if set, stands in for the system's sockets. Its connections are not counted.
	Listen func(*net.TCPAddr) (net.Listener, error)
}

// Server is a running gRPC server and its gateway.
type Server struct {
	// GRPCAddr and HTTPAddr are the addresses that it listens on.
	GRPCAddr, HTTPAddr string

	log         *zap.Logger
	telemetry   *telemetry.Telemetry
	service     *service.Service
	operations  *service.Operations
	settings    atomic.Pointer[Settings]
	addresses   []*net.TCPAddr
	held        heldCalls
	connections *connections
	refusals    refusalRates
	intake      intake
	grpc        guardedServer
	http        *http.Server
	gateway     *grpc.ClientConn
	health      *health.Server
	serving     sync.WaitGroup
	stopping    context.Context
	stop        context.CancelFunc
}

// Start listens and serves.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	s := &Server{log: opts.Log, telemetry: opts.Telemetry, service: opts.Service, health: health.NewServer(), connections: newConnections(), refusals: newRefusalRates()}
	s.operations, s.held.calls, s.held.perCaller = &service.Operations{Service: opts.Service}, map[*call]bool{}, map[string]int{}
	settings, err := NewSettings(opts.Config)
	if err != nil {
		return nil, err
	}
	s.settings.Store(settings)
	s.stopping, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.intake.queues, s.grpc.owner = map[string]*queue{}, s
	s.grpc.Server = grpc.NewServer(grpc.StreamInterceptor(s.stream), grpc.Creds(s.grpcCredentials()),
		grpc.NumStreamWorkers(streamWorkers), grpc.WriteBufferSize(writeBuffer), grpc.ForceServerCodecV2(sizedCodec{newFanoutCodec()}),
		// gRPC would otherwise grow the windows, and take in whole requests that have no turn yet.
		grpc.StaticStreamWindowSize(smallRequest), grpc.StaticConnWindowSize(maxRequestBytes),
		// Headers from the gateway are larger than the HTTP request's, because it
		// encodes the credentials.
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(2*maxHeaderBytes), grpc.ConnectionTimeout(readHeaderTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: idleTimeout, MaxConnectionIdle: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval / 2, PermitWithoutStream: true}))
	pb.RegisterNodePoolServiceServer(s.grpc, opts.Service)
	pb.RegisterFleetServiceServer(s.grpc, &service.Fleets{Service: opts.Service})
	pb.RegisterRolloutServiceServer(s.grpc, &service.Rollouts{Service: opts.Service})
	ca.RegisterCloudProviderServer(s.grpc, &service.CloudProvider{Service: opts.Service})
	longrunningpb.RegisterOperationsServer(s.grpc, s.operations)
	for name := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)

	inside := bufconn.Listen(gatewayBuffer)
	s.gateway, err = grpc.NewClient("passthrough:///gateway",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return inside.DialContext(ctx) }),
		// With fixed windows the client does not ping to measure a link that is only memory.
		grpc.WithStaticStreamWindowSize(smallRequest), grpc.WithStaticConnWindowSize(maxRequestBytes),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	if err != nil {
		return nil, err
	}
	handler, err := s.handler(ctx, opts.Telemetry.Metrics())
	if err != nil {
		return nil, err
	}
	s.http = &http.Server{
		Handler: s.httpMiddleware(handler), ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{WriteByteTimeout: idleTimeout}, ErrorLog: zap.NewStdLog(s.log),
	}

	grpcListener, err := s.listen(ctx, opts, "--grpc-addr", opts.GRPCAddr)
	if err != nil {
		return nil, errors.Join(err, s.gateway.Close())
	}
	httpListener, err := s.listen(ctx, opts, "--http-addr", opts.HTTPAddr)
	if err != nil {
		return nil, errors.Join(err, grpcListener.Close(), s.gateway.Close())
	}
	s.GRPCAddr, s.HTTPAddr = grpcListener.Addr().String(), httpListener.Addr().String()
	if settings.tls != nil {
		httpListener = tls.NewListener(httpListener, s.tlsConfig("h2", "http/1.1"))
	}
	s.serve(s.grpc.Serve, inside)
	s.serve(s.grpc.Serve, grpcListener)
	s.serve(s.http.Serve, httpListener)
	return s, nil
}

func (s *Server) listen(ctx context.Context, opts Options, flag, addr string) (net.Listener, error) {
	resolved, err := s.settings.Load().resolve(flag, addr)
	if err != nil {
		return nil, err
	}
	s.addresses = append(s.addresses, resolved)
	if opts.Listen != nil {
		return opts.Listen(resolved)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return limitedListener{listener.(*net.TCPListener), s}, nil
}

func (s *Server) serve(serve func(net.Listener) error, listener net.Listener) {
	s.serving.Go(func() {
		if err := serve(listener); s.stopping.Err() == nil {
			s.log.Error("listener failed", zap.Stringer("address", listener.Addr()), zap.Error(err))
			s.stop()
		}
	})
}

// Stopping is closed when the server stops, by Stop or because a listener failed.
func (s *Server) Stopping() <-chan struct{} { return s.stopping.Done() }

// Stop lets the calls in progress end, and drops those left when ctx does.
func (s *Server) Stop(ctx context.Context) error {
	s.health.Shutdown()
	s.stop()
	var err error
	if s.http.Shutdown(ctx) != nil {
		err = s.http.Close()
	}
	err = errors.Join(err, s.gateway.Close())
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	s.serving.Wait()
	return err
}
