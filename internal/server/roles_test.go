package server

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/service"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

// startHollow starts a server whose handlers would panic if a call reached them.
func startHollow(t *testing.T, config *configpb.Config) *Server {
	t.Helper()
	meters, err := telemetry.New(t.Context(), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	db, err := store.OpenSQLite(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	s, err := Start(t.Context(), Options{GRPCAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Config: config, Service: &service.Service{Store: db}, Telemetry: meters, Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Stop(context.Background()) })
	return s
}

func TestAMethodWithoutARuleIsDenied(t *testing.T) {
	// Authentication is off, so the caller is an admin everywhere.
	s := startHollow(t, &configpb.Config{})
	conn, err := grpc.NewClient("passthrough:///"+s.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	walked := 0
	for name, info := range s.grpc.GetServiceInfo() {
		for _, m := range info.Methods {
			method := fmt.Sprintf("/%s/%s", name, m.Name)
			if isPublic(method) {
				continue
			}
			walked++
			rule, ok := rules[method]
			if !ok {
				t.Errorf("%s has no rule, so nobody can call it", method)
				continue
			}
			delete(rules, method)
			if err := conn.Invoke(t.Context(), method, &emptypb.Empty{}, &emptypb.Empty{}); !problem.Is(err, problem.PermissionDenied) {
				t.Errorf("%s without its rule: got %v", method, err)
			}
			rules[method] = rule
		}
	}
	want := 0
	for _, service := range []grpc.ServiceDesc{pb.NodePoolService_ServiceDesc, pb.FleetService_ServiceDesc, pb.RolloutService_ServiceDesc, ca.CloudProvider_ServiceDesc, longrunningpb.Operations_ServiceDesc} {
		want += len(service.Methods) + len(service.Streams)
	}
	if walked != want || len(rules) != want {
		t.Errorf("walked %d methods and have %d rules, want %d", walked, len(rules), want)
	}
}

func TestReloadCannotOpenAnExposedServer(t *testing.T) {
	s := startHollow(t, guarded(true))
	s.addresses = append(s.addresses, &net.TCPAddr{IP: net.IPv4zero})
	if _, err := s.Prepare(guarded(true)); err != nil {
		t.Errorf("with authentication: %v", err)
	}
	if _, err := s.Prepare(&configpb.Config{}); err == nil {
		t.Error("a config without authentication was taken")
	}
}

func TestRatesRefillAndForget(t *testing.T) {
	r, now := newRates(1), time.Now()
	for i, step := range []struct {
		address string
		after   time.Duration
		allowed bool
	}{{"127.0.0.1:1", 0, true}, {"127.0.0.1:2", 0, true}, {"127.0.0.1:3", 0, false}, {"127.0.0.1:3", time.Second, true}, {"127.0.0.2:1", time.Hour, true}} {
		if err := r.take(access.Caller{Name: step.address}, now.Add(step.after)); (err == nil) != step.allowed {
			t.Errorf("step %d: got %v", i, err)
		}
	}
	if len(r.byCaller.byKey) != 1 {
		t.Errorf("it remembers %d callers, want 1", len(r.byCaller.byKey))
	}
}
