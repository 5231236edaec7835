package access_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const slow = 300 * time.Millisecond

func limits(l *configpb.Limits) func(*configpb.Config) {
	return func(c *configpb.Config) { c.Limits = l }
}

// stock stores pools directly, each padded to a size.
func (r *rig) stock(pools, bytes int) {
	ctx, s := r.t.Context(), r.Daemon.Service
	must(r.t, s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < pools && err == nil; i++ {
			spec := &pb.NodePool{Name: fmt.Sprint(gke, "/nodePools/p", i), Labels: map[string]string{"pad": strings.Repeat("x", bytes)}}
			err = tx.PutPool(ctx, &state.Pool{Spec: spec, Current: &state.Native{}})
		}
		return err
	}))
	must(r.t, s.Inventory.CatchUp(ctx))
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.stock(1001, 1)
	eachProtocol(t, func(t *testing.T, protocol string) {
		c, ctx := r.as(protocol, ""), t.Context()
		create := func(labels, taints, size int) error {
			pool := r.Spec(small)
			pool.Labels = map[string]string{}
			for i := range labels {
				pool.Labels[fmt.Sprint("k", i)] = strings.Repeat("v", size)
			}
			for i := range taints {
				pool.Taints = append(pool.Taints, &pb.Taint{Key: fmt.Sprint("k", i), Effect: pb.Taint_NO_SCHEDULE})
			}
			return errOf(c.CreateNodePool(ctx, &pb.CreateNodePoolRequest{Parent: gke, NodePoolId: "a", NodePool: pool, ValidateOnly: true}))
		}
		must(t, create(64, 32, 1))
		refused(t, create(65, 0, 1), problem.InvalidSpec)
		refused(t, create(0, 33, 1), problem.InvalidSpec)
		if err := create(1, 0, 1<<20); !strings.Contains(fmt.Sprint(err), "1048576") {
			t.Errorf("a message over 1 MiB: got %.200v", err)
		}
		list := func(filter string) error {
			return errOf(c.ListNodePools(ctx, &pb.ListNodePoolsRequest{Parent: gke, Filter: filter}))
		}
		nested := func(n int) string { return strings.Repeat("(", n) + `name = "a"` + strings.Repeat(")", n) }
		must(t, list(nested(16)))
		refused(t, list(nested(17)), problem.InvalidSpec)
		refused(t, list(`name = "`+strings.Repeat("a", 2048)+`"`), problem.InvalidSpec)
		page, err := c.ListNodePools(ctx, &pb.ListNodePoolsRequest{Parent: gke, PageSize: 5000})
		must(t, err)
		equal(t, "page", len(page.GetNodePools()), 1000)
	})
	code, _ := r.fetch(http.MethodGet, "/v1/caller", "", headers{"X-Pad": strings.Repeat("x", 80<<10)})
	equal(t, "large headers", code, http.StatusRequestHeaderFieldsTooLarge)
}

func TestRequestsPerCaller(t *testing.T) {
	t.Parallel()
	r := start(t, staff, limits(&configpb.Limits{RequestsPerSecond: new(int32(1))}))
	eachProtocol(t, func(t *testing.T, protocol string) {
		greedy := r.as(protocol, "viewer")
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			_, err = greedy.whoami(t)
		}
		refused(t, err, problem.RateLimited)
		equal(t, "code", status.Code(err), codes.ResourceExhausted)
		must(t, errOf(r.as(protocol, "root").whoami(t)))
	})
	r.Soon("a 429", func() bool {
		code, reply := r.fetch(http.MethodGet, "/v1/caller", "", headers{"Authorization": "Bearer viewer"})
		return code == http.StatusTooManyRequests && reply.Get("Retry-After") == "1"
	})
}

func TestWatcherLimits(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		r := start(t, staff, limits(&configpb.Limits{MaxWatchers: 2, MaxWatchersPerCaller: 1}))
		open := func(caller string) error { _, _, err := r.as(protocol, caller).watch(t, gke); return err }
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w, err := r.as(protocol, "viewer").WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: gke})
		must(t, err)
		must(t, errOf(w.Recv()))
		refused(t, open("viewer"), problem.RateLimited)
		must(t, open("operator"))
		refused(t, open("admin"), problem.RateLimited)
		cancel()
		r.Soon("a free place", func() bool { return open("viewer") == nil })
	})
}

func TestDefaultsAllowALoadTest(t *testing.T) {
	c := start(t).as("grpc", "")
	for range 2500 {
		_, _, err := c.watch(t, gke)
		must(t, err)
	}
}

func TestAStreamThatIsNotReadIsDropped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		r := start(t, limits(&configpb.Limits{MaxWatchers: 1, SlowClientTimeout: durationpb.New(slow)}))
		// This is more than the buffers on the way can hold.
		r.stock(100, 256<<10)
		w, err := r.as(protocol, "").WatchNodePools(t.Context(), &pb.WatchNodePoolsRequest{Parent: gke})
		must(t, err)
		must(t, errOf(w.Recv()))
		other := r.as("grpc", "")
		for deadline := time.Now().Add(patience); ; time.Sleep(slow / 10) {
			if _, _, err = other.watch(t, tke); err == nil || time.Now().After(deadline) {
				break
			}
		}
		must(t, err)
	})
}

func TestASlowBodyIsRefused(t *testing.T) {
	r := start(t, limits(&configpb.Limits{SlowClientTimeout: durationpb.New(slow)}))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.Daemon.HTTPAddr)
	must(t, err)
	defer func() { _ = conn.Close() }()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	must(t, errOf(io.WriteString(conn, "POST /v1/"+gke+"/nodePools HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")))
	reply, err := io.ReadAll(conn)
	must(t, err)
	if !strings.Contains(string(reply), "too long to arrive") {
		t.Errorf("got %s", reply)
	}
}

func TestQuietWatchesAndWaitsAreNotSlowClients(t *testing.T) {
	for _, transport := range []string{"grpc", "rest", "rest over HTTP/2"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			ca, secure := newAuthority(t), strings.HasSuffix(transport, "2")
			r := start(t, limits(&configpb.Limits{SlowClientTimeout: durationpb.New(slow)}), func(c *configpb.Config) {
				if secure {
					c.Tls = ca.serve(t, t.TempDir(), "server")
					c.Tls.ClientCaFile = ""
				}
			})
			c := r.as(transport, "")
			if secure {
				c = r.dial("rest", nil, ca.trust())
			}
			w, _, err := c.watch(t, tke)
			must(t, err)
			op := r.create(c, gke, "slow")
			ctx, cancel := context.WithTimeout(t.Context(), 3*slow)
			defer cancel()
			// Had the server cut the wait short, it would have answered before this deadline.
			_, err = c.WaitOperation(ctx, &longrunningpb.WaitOperationRequest{Name: op.GetName()})
			if deadline, _ := ctx.Deadline(); time.Now().Before(deadline) {
				t.Errorf("the wait ended early: %v", err)
			}
			must(t, errOf(c.WaitOperation(t.Context(), &longrunningpb.WaitOperationRequest{Name: op.GetName(), Timeout: durationpb.New(2 * slow)})))
			r.create(c, tke, "late")
			must(t, errOf(next(w)))
		})
	}
}
