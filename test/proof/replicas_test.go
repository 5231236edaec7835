package proof

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

// replicaOf starts one more service on a harness's database and clouds.
func replicaOf(h *adaptertest.Harness) *adaptertest.Harness {
	other := *h
	other.Daemon = nil
	other.Restart()
	h.T.Cleanup(other.Stop)
	return &other
}

func startOn(t *testing.T, url string) *adaptertest.Harness {
	return adaptertest.Start(t, "tke", adaptertest.Options{Config: unhurried, Daemon: func(o *daemon.Options) { o.DatabaseURL = url }})
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	for name, run := range map[string]func(a, b *adaptertest.Harness){
		"any replica serves any call and page token": anyCall,
		"any replica resumes any watch":              anyWatch,
		"one carries on when the other stops":        carriesOn,
		"one operation per pool":                     oneOperation,
		"one operation per request ID":               oneRequest,
		"operations and request IDs expire":          expiry,
	} {
		t.Run(name, func(t *testing.T) {
			a := startOn(t, server.Database())
			run(a, replicaOf(a))
		})
	}
	t.Run("the clouds are polled once", func(t *testing.T) { polledOnce(t, server.Database()) })
	t.Run("a dump restores, with an operation in flight", func(t *testing.T) {
		h := startOn(t, server.Database())
		op := h.Begin(h.CreateRequest(poolID, small))
		h.Soon("the create", func() bool { return len(h.Writes()) > 0 })
		server.Run("pg_dump", "--format=custom", "--file=backup", h.Start.DatabaseURL)
		h.Stop()
		h.Start.DatabaseURL = server.Database()
		server.Run("pg_restore", "--no-owner", "--dbname="+h.Start.DatabaseURL, "backup")
		server.Run("psql", "--command=UPDATE river_job SET state = 'available' WHERE state = 'running'", h.Start.DatabaseURL)
		h.Restart()
		must(t, h.Finish(op))
		h.Settled(poolID)
		equal(t, "pools in the cloud", len(h.CloudPools()), 1)
	})
}

func anyCall(a, b *adaptertest.Harness) {
	for _, id := range []string{"x", "y"} {
		must(a.T, b.Finish(a.Begin(a.CreateRequest(id, small))))
		equal(a.T, "nodes on the replica that showed the end", len(b.Nodes(id)), 3)
	}
	b.Resize("x", 6)
	await(a.T, "the write to show", func() bool { return a.Get("x").GetEtag() == b.Get("x").GetEtag() })
	page, err := a.API.ListNodePools(a.T.Context(), &pb.ListNodePoolsRequest{Parent: a.Cluster, PageSize: 1})
	must(a.T, err)
	page, err = b.API.ListNodePools(a.T.Context(), &pb.ListNodePoolsRequest{Parent: a.Cluster, PageToken: page.GetNextPageToken()})
	must(a.T, err)
	equal(a.T, "the second page", page.GetNodePools(), []*pb.NodePool{b.Get("y")})

	a.Fault(sim.Fault{Kind: sim.Busy})
	op := a.Begin(a.UpdateRequest("y", "", edit))
	_, err = b.Operations.CancelOperation(a.T.Context(), &longrunningpb.CancelOperationRequest{Name: op.GetName()})
	must(a.T, err)
	a.WantError(a.Finish(op), problem.Cancelled)
}

// anyWatch takes each event from the other replica than the last, and wants just
// what one unbroken watch gives.
func anyWatch(a, b *adaptertest.Harness) {
	watch := func(h *adaptertest.Harness, token string, more func(*pb.WatchNodePoolsResponse) bool) (events []*pb.WatchNodePoolsResponse) {
		ctx, cancel := context.WithTimeout(h.T.Context(), patience)
		defer cancel()
		stream, err := h.API.WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: h.Cluster, ResumeToken: token})
		must(h.T, err)
		for len(events) == 0 || more(events[len(events)-1]) {
			event, err := stream.Recv()
			must(h.T, err)
			events = append(events, event)
		}
		return events
	}
	justOne := func(*pb.WatchNodePoolsResponse) bool { return false }
	token := watch(a, "", justOne)[0].GetResumeToken()
	a.Create(poolID, small)
	b.Resize(poolID, 6)
	a.Delete(poolID)
	for i, want := range watch(a, token, func(e *pb.WatchNodePoolsResponse) bool { return e.GetType() != pb.WatchNodePoolsResponse_REMOVED }) {
		got := watch([]*adaptertest.Harness{b, a}[i%2], token, justOne)[0]
		equal(a.T, fmt.Sprint("event ", i), got, want)
		token = got.GetResumeToken()
	}
}

func carriesOn(a, b *adaptertest.Harness) {
	b.Stop()
	op := a.Begin(a.CreateRequest(poolID, small))
	a.Soon("the create", func() bool { return len(a.Writes()) > 0 })
	a.Stop()
	b.Restart()
	must(a.T, b.Finish(op))
	b.Settled(poolID)
	equal(a.T, "pools in the cloud", len(b.CloudPools()), 1)
}

// race sends requests to both replicas at once, and returns the operations made.
func race(a, b *adaptertest.Harness, request func(i int) *pb.UpdateNodePoolRequest) (made map[string]bool, refusals []error) {
	made = map[string]bool{}
	var mu sync.Mutex
	var all sync.WaitGroup
	for i := range 16 {
		req := request(i)
		all.Go(func() {
			op, err := []*adaptertest.Harness{a, b}[i%2].Send(req)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				refusals = append(refusals, err)
			} else {
				made[op.GetName()] = true
			}
		})
	}
	all.Wait()
	return made, refusals
}

func oneOperation(a, b *adaptertest.Harness) {
	a.Create(poolID, small)
	a.Fault(sim.Fault{Kind: sim.Busy})
	made, refusals := race(a, b, func(i int) *pb.UpdateNodePoolRequest {
		return a.UpdateRequest(poolID, "", fmt.Sprintf(`{"labels":{"n":"%d"}}`, i))
	})
	equal(a.T, "operations", len(made), 1)
	for _, err := range refusals {
		if !problem.Is(err, problem.OperationInProgress) || !made[problem.From(err).Metadata["operation"]] {
			a.T.Errorf("got %v, want a refusal that names one of %v", err, made)
		}
	}
}

func oneRequest(a, b *adaptertest.Harness) {
	req := a.UpdateRequest(poolID, "*", small)
	req.AllowMissing, req.RequestId = true, "once"
	made, refusals := race(a, b, func(int) *pb.UpdateNodePoolRequest { return req })
	equal(a.T, fmt.Sprint("operations and refusals ", refusals), []int{len(made), len(refusals)}, []int{1, 0})
	b.Do(req)
	equal(a.T, "pools in the cloud", len(a.CloudPools()), 1)
}

func expiry(a, b *adaptertest.Harness) {
	req := a.CreateRequest(poolID, small)
	req.RequestId = "once"
	op := a.Begin(req)
	sweep := func(after time.Duration) {
		must(a.T, b.Daemon.Service.Engine.Sweep(a.T.Context(), time.Now().Add(after)))
	}
	sweep(2 * operations.Retention)
	must(a.T, a.Finish(op))
	sweep(operations.Retention - time.Hour)
	equal(a.T, "a retry in time", a.Begin(req).GetName(), op.GetName())
	sweep(operations.Retention + time.Hour)
	_, err := a.Operations.GetOperation(a.T.Context(), &longrunningpb.GetOperationRequest{Name: op.GetName()})
	a.WantError(err, problem.NotFound)
	a.Refused(req, problem.AlreadyExists)
}

type listCounter struct {
	adapters.Adapter
	lists *atomic.Int64
}

func (c listCounter) List(ctx context.Context) ([]*adapters.Pool, error) {
	c.lists.Add(1)
	return c.Adapter.List(ctx)
}

// polledOnce sets only an upper bound on the lists, which a slow machine cannot break.
func polledOnce(t *testing.T, url string) {
	const interval = 300 * time.Millisecond
	var lists atomic.Int64
	first := adaptertest.Start(t, "tke", adaptertest.Options{
		Config: func(c *configpb.Config) { unhurried(c); c.SyncInterval = durationpb.New(interval) },
		Daemon: func(o *daemon.Options) {
			open := o.Providers.Adapter
			o.DatabaseURL, o.Providers.Adapter = url, func(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) {
				adapter, err := open(c, env)
				return listCounter{adapter, &lists}, err
			}
		},
	})
	replicaOf(first)
	replicaOf(first)
	for _, phase := range []string{"with three replicas", "without the first"} {
		start := time.Now()
		lists.Store(0)
		await(t, "lists "+phase, func() bool { return lists.Load() >= 10 })
		// Jitter shortens a wait by up to a fifth.
		if n, most := lists.Load(), int64(time.Since(start)/(interval*4/5))+2; n > most {
			t.Errorf("%s: %d lists, where one replica makes at most %d", phase, n, most)
		}
		first.Stop()
	}
}
