package api_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// mirror keeps what a watch has said of each pool's staleness.
type mirror struct {
	h      *adaptertest.Harness
	stream grpc.ServerStreamingClient[pb.WatchNodePoolsResponse]
	stop   context.CancelFunc
	stale  map[string]bool
	token  string
	// changes counts the CHANGED events.
	changes int
}

func (m *mirror) connect() {
	ctx, stop := context.WithCancel(m.h.T.Context())
	stream, err := m.h.API.WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: "clusters/-", ResumeToken: m.token})
	if m.stream, m.stop = stream, stop; err != nil {
		m.h.T.Fatal(err)
	}
}

func (m *mirror) next() *pb.WatchNodePoolsResponse {
	event, err := m.stream.Recv()
	if err != nil {
		m.h.T.Fatal(err)
	}
	if pool := event.GetNodePool(); pool != nil {
		m.stale[pool.GetName()] = slices.ContainsFunc(pool.GetStatus().GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_STALE })
	}
	if m.token = event.GetResumeToken(); event.GetType() == pb.WatchNodePoolsResponse_CHANGED {
		m.changes++
	}
	return event
}

// want reads until it is told that the harness's cluster is down or up, and then
// wants just that cluster's pools to be stale, or none.
func (m *mirror) want(when string, down bool) {
	m.h.T.Helper()
	for e := m.next(); e.GetType() != pb.WatchNodePoolsResponse_CURRENT || slices.Contains(e.GetUnreachable(), m.h.Cluster) != down; {
		e = m.next()
	}
	want := map[string]bool{m.h.Name("a"): down, m.h.Name("b"): down, "clusters/gke-demo/nodePools/other": false}
	if fmt.Sprint(m.stale) != fmt.Sprint(want) {
		m.h.T.Errorf("%s: got %v, want %v", when, m.stale, want)
	}
}

func TestAWatchFollowsAnOutage(t *testing.T) {
	t.Parallel()
	all := adaptertest.Start(t, "")
	h, empty := all.On(t, "ess"), `{"size":{"desired":0}}`
	h.Create("a", adaptertest.Small, empty)
	h.Create("b", adaptertest.Small, empty)
	all.On(t, "gke").Create("other", adaptertest.Small, empty)
	cloud := func(down bool) {
		if h.Emulator.ClearFaults(); down {
			h.Fault(sim.Fault{Kind: sim.Denied})
		}
		if err := h.Sync(); (err != nil) != down {
			t.Fatalf("the sync gave %v", err)
		}
	}
	m := &mirror{h: h, stale: map[string]bool{}}
	cloud(true)
	m.connect()
	m.want("begun in an outage", true)
	cloud(false)
	m.want("after it", false)
	cloud(true)
	m.want("in the next", true)

	churn(h, "a", 1)
	if e := m.next(); e.GetType() == pb.WatchNodePoolsResponse_CHANGED && !m.stale[h.Name("a")] {
		t.Error("a change in an outage cleared STALE")
	}

	m.stop()
	cloud(false)
	m.connect()
	m.next()
	m.stop()
	m.connect()
	m.want("resumed after it, and again half way through being told", false)

	m.stop()
	cloud(true)
	m.connect()
	m.want("resumed in an outage", true)

	m.stop()
	m.changes = 0
	m.connect()
	if m.want("resumed in the same outage", true); m.changes != 0 {
		t.Errorf("%d pools were sent again, though nothing had changed", m.changes)
	}
}
