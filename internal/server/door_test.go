package server

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

func guarded(behindProxy bool) *configpb.Config {
	return &configpb.Config{Access: &configpb.Access{
		BehindTlsProxy: behindProxy, Bindings: []*configpb.Binding{{Role: "admin", Subjects: []string{"token:a"}, Clusters: []string{"*"}}},
	}}
}

func TestReloadCannotExposeTokens(t *testing.T) {
	s := startHollow(t, guarded(true))
	s.addresses = append(s.addresses, &net.TCPAddr{IP: net.IPv4zero})
	if _, err := s.Prepare(guarded(false)); !strings.Contains(fmt.Sprint(err), "access.behindTlsProxy") {
		t.Errorf("got %v", err)
	}
}

func TestTLSIsEnoughBeyondLoopback(t *testing.T) {
	set, err := NewSettings(guarded(false))
	if err != nil {
		t.Fatal(err)
	}
	set.tls = &certificates{}
	if err := set.mayListen(&net.TCPAddr{}); err != nil {
		t.Error(err)
	}
}

func TestDefaultsLimitStrangers(t *testing.T) {
	for behindProxy, perAddress := range map[bool]int{false: 2500, true: 12000} {
		set, err := NewSettings(guarded(behindProxy))
		if err != nil {
			t.Fatal(err)
		}
		if set.connections != 12000 || set.connectionsPerAddress != perAddress {
			t.Errorf("behind a proxy %t: %d connections, and %d from one address", behindProxy, set.connections, set.connectionsPerAddress)
		}
		now := time.Now()
		fail := func(address string, want problem.Reason) {
			t.Helper()
			if _, _, err := set.signIn(t.Context(), access.Credentials{Address: address, Authorization: "Bearer wrong"}, now); !problem.Is(err, want) {
				t.Errorf("%s: got %v, want %s", address, err, want)
			}
		}
		for i := range 60 {
			fail(fmt.Sprintf("[2001:db8::%x]:%d", i, i), problem.Unauthenticated)
			fail(fmt.Sprintf("192.0.2.1:%d", i), problem.Unauthenticated)
		}
		fail("[2001:db8::ffff]:1", problem.RateLimited)
		fail("[::ffff:192.0.2.1]:1", problem.RateLimited)
		fail("[2001:db8:1::1]:1", problem.Unauthenticated)
		fail("192.0.2.2:1", problem.Unauthenticated)
		now = now.Add(time.Second)
		fail("192.0.2.1:1", problem.Unauthenticated)
	}
}

func TestBucketsStayFewAndStillLimit(t *testing.T) {
	b, now, allowed := newBuckets(1, 1), time.Now(), 0
	for i := range 2 * maxBuckets {
		if b.allow(fmt.Sprint(i), now) {
			allowed++
		}
	}
	if len(b.byKey) != maxBuckets || allowed != maxBuckets+1 {
		t.Errorf("it holds %d buckets and allowed %d", len(b.byKey), allowed)
	}
	if !b.allow("later", now.Add(time.Hour)) || len(b.byKey) != 1 {
		t.Errorf("an hour later it holds %d buckets", len(b.byKey))
	}
}

func TestRefusalsOfManyCallersShareOneRate(t *testing.T) {
	rates, now, allowed := newRefusalRates(), time.Now(), 0
	for i := range 2 * refusalsBurst {
		if rates.allow(access.Caller{Name: fmt.Sprint("user:", i), Authenticated: true}, now) {
			allowed++
		}
	}
	if allowed != refusalsBurst {
		t.Errorf("allowed %d", allowed)
	}
}

func TestAMethodThatIsYetToComeIsAudited(t *testing.T) {
	const method = "/nodepool.v1.FleetService/DeleteFleet"
	req := &pb.DeleteNodePoolRequest{Name: "fleets/batch"}
	if !isChange(method, req) || verbOf(method) != pb.OperationMetadata_DELETE || targetOf(req.ProtoReflect()) != "fleets/batch" {
		t.Errorf("got %t, %s, %s", isChange(method, req), verbOf(method), targetOf(req.ProtoReflect()))
	}
}

func TestACallerWhoStallsHoldsUpOnlyThemselves(t *testing.T) {
	in := &intake{queues: map[string]*queue{}}
	take := func(ctx context.Context, who string, mayWait int) (turn, error) {
		return in.take(ctx, func() string { return who }, mayWait)
	}
	var held []turn
	for i := range openTurns + ownTurns + 1 {
		who := "slow"
		if i == openTurns+ownTurns {
			who = "other"
		}
		got, err := take(t.Context(), who, 0)
		if held = append(held, got); err != nil {
			t.Fatalf("turn %d: %v", i, err)
		}
	}
	if _, err := take(t.Context(), "slow", 0); !problem.Is(err, problem.RateLimited) {
		t.Errorf("with no room to wait: got %v", err)
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := take(gone, "slow", 1); !problem.Is(err, problem.Cancelled) {
		t.Errorf("waiting: got %v", err)
	}
	for i := range held {
		held[i].end()
		held[i].end()
	}
	if in.open.Load() != 0 || len(in.queues) != 0 {
		t.Errorf("%d open turns and %d queues are left", in.open.Load(), len(in.queues))
	}
}

func TestHealthRequestsHaveLimitsToo(t *testing.T) {
	conn, err := grpc.NewClient("passthrough:///"+startHollow(t, guarded(false)).GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	client, huge := grpc_health_v1.NewHealthClient(conn), &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("a", 1000000)}
	if _, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
		t.Error(err)
	}
	if _, err := client.Check(t.Context(), huge); !problem.Is(err, problem.InvalidSpec) {
		t.Errorf("Check: got %v", err)
	}
	stream, err := client.Watch(t.Context(), huge)
	if err == nil {
		_, err = stream.Recv()
	}
	if !problem.Is(err, problem.InvalidSpec) {
		t.Errorf("Watch: got %v", err)
	}
}
