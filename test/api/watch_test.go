package api_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
)

// nextEvent reads one event in either REST framing, and the ID that came with it.
func nextEvent(t *testing.T, lines *bufio.Scanner) (_ *pb.WatchNodePoolsResponse, id string) {
	t.Helper()
	for lines.Scan() {
		if after, ok := strings.CutPrefix(lines.Text(), "id: "); ok || after == "" {
			id += after
			continue
		}
		var chunk struct{ Result json.RawMessage }
		event := &pb.WatchNodePoolsResponse{}
		if json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &chunk) != nil || protojson.Unmarshal(chunk.Result, event) != nil {
			t.Fatalf("not an event: %s", lines.Text())
		}
		return event, id
	}
	t.Fatalf("the stream ended: %v", lines.Err())
	return nil, ""
}

func TestWatchOverREST(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	h.Create("a", adaptertest.Small, `{"labels":{"team":"ml"}}`)
	h.Create("b", adaptertest.Small)
	watch := func(contentType string, header ...string) *bufio.Scanner {
		reply := open(h, "GET", "http://"+h.Daemon.HTTPAddr+pools+":watch?filter=labels:team", "", header...)
		t.Cleanup(func() { _ = reply.Body.Close() })
		if got := reply.Header.Get("Content-Type"); got != contentType {
			t.Fatalf("the content type is %s, want %s", got, contentType)
		}
		return bufio.NewScanner(reply.Body)
	}
	want := func(lines *bufio.Scanner, kind pb.WatchNodePoolsResponse_Type, name string) (token, id string) {
		t.Helper()
		event, id := nextEvent(t, lines)
		if event.GetType() != kind || event.GetNodePool().GetName() != name {
			t.Fatalf("got %v, want %s of %q", event, kind, name)
		}
		return event.GetResumeToken(), id
	}

	lines := watch("application/x-ndjson")
	want(lines, pb.WatchNodePoolsResponse_SNAPSHOT, h.Name("a"))
	token, _ := want(lines, pb.WatchNodePoolsResponse_CURRENT, "")
	h.Resize("b", 0)
	h.Update("a", "labels", `{}`)

	events := watch("text/event-stream", "Accept", "text/event-stream", "Last-Event-ID", token)
	if token, id := want(events, pb.WatchNodePoolsResponse_REMOVED, h.Name("a")); id != token || id == "" {
		t.Errorf("the event's ID is %q, and its token %q", id, token)
	}
}

// churn stores that many changes to a pool.
func churn(h *adaptertest.Harness, id string, changes int) {
	h.T.Helper()
	s, ctx := h.Daemon.Service, h.T.Context()
	pool := proto.CloneOf(s.Inventory.Record(h.Name(id)))
	err := s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < changes && err == nil; i++ {
			pool.Spec.Etag = fmt.Sprint(i)
			err = tx.PutPool(ctx, pool)
		}
		return err
	})
	if err == nil {
		err = s.Inventory.CatchUp(ctx)
	}
	if err != nil {
		h.T.Fatal(err)
	}
}

func TestASlowWatcherGetsAnErrorAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	h.Create("a", adaptertest.Small, `{"size":{"desired":0}}`)
	all := func(*pb.NodePool) bool { return true }
	stuck, release, ended := make(chan string), make(chan struct{}), make(chan error)
	go func() {
		ended <- h.Daemon.Service.Inventory.Watch(t.Context(), inventory.Watch{Visible: all, Match: all, Unreachable: func() []string { return nil }}, func(e *pb.WatchNodePoolsResponse) error {
			if e.GetType() == pb.WatchNodePoolsResponse_CURRENT {
				stuck <- e.GetResumeToken()
				<-release
			}
			return nil
		})
	}()
	token := <-stuck

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const batch = inventory.KeptEvents/2 + 1
	quick, err := h.API.WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: h.Cluster, ResumeToken: token})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		churn(h, "a", batch)
		for next := 0; next < batch; {
			event, err := quick.Recv()
			if err != nil {
				t.Fatal(err)
			}
			if event.GetType() == pb.WatchNodePoolsResponse_CHANGED {
				if got := event.GetNodePool().GetEtag(); got != fmt.Sprint(next) {
					t.Fatalf("got change %s, want %d", got, next)
				}
				next++
			}
		}
	}
	close(release)
	h.WantError(<-ended, problem.WatchExpired)

	for token, reason := range map[string]problem.Reason{token: problem.WatchExpired, "1.another-database": problem.WatchExpired, "junk": problem.InvalidSpec} {
		stream, err := h.API.WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: h.Cluster, ResumeToken: token})
		if err == nil {
			_, err = stream.Recv()
		}
		h.WantError(err, reason)
	}
}
