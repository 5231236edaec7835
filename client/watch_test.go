package client

import (
	"context"
	"errors"
	"fmt"
	"path"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

type event = pb.WatchNodePoolsResponse

func listed(name string) *event {
	return &event{Type: pb.WatchNodePoolsResponse_SNAPSHOT, NodePool: &pb.NodePool{Name: name}}
}

func changed(name, token string) *event {
	return &event{Type: pb.WatchNodePoolsResponse_CHANGED, NodePool: &pb.NodePool{Name: name}, ResumeToken: token}
}

func current(token string) *event {
	return &event{Type: pb.WatchNodePoolsResponse_CURRENT, ResumeToken: token}
}

func sends(err error, events ...*event) reply { return reply{events: events, err: err} }

// describing is a handler that puts each of its calls into a few words.
func describing(say func(string)) WatchHandler {
	return WatchHandler{
		Snapshot: func(pools []*pb.NodePool) error {
			var ids []string
			for _, pool := range pools {
				ids = append(ids, path.Base(pool.GetName()))
			}
			say(fmt.Sprint(ids))
			return nil
		},
		Event: func(e *event) error {
			if e.GetNodePool() != nil {
				say(fmt.Sprint(e.GetType(), " ", path.Base(e.GetNodePool().GetName())))
			}
			return nil
		},
		Interrupted: func(error) { say("interrupted") },
	}
}

func TestWatch(t *testing.T) {
	dropped := status.Error(codes.Unavailable, "the connection was reset")
	tooOld := problem.New(problem.WatchExpired, "too old")
	// Each script ends with this, which a watch must not try again.
	expired := problem.New(problem.Unauthenticated, "the token has expired")
	for name, c := range map[string]struct {
		from         string
		script       []reply
		tokens, seen []string
	}{
		"resumes a dropped stream after its last event": {
			script: []reply{sends(dropped, listed("a"), current("1"), changed("a", "2")), sends(nil, changed("b", "3")), sends(expired)},
			tokens: []string{"", "2", "3"}, seen: []string{"[a]", "CHANGED a", "interrupted", "CHANGED b", "interrupted"},
		},
		"starts again when its resume token has expired": {
			script: []reply{sends(tooOld, listed("a"), listed("b"), current("1")), sends(expired, listed("b"), current("9"))},
			tokens: []string{"", ""}, seen: []string{"[a b]", "[b]"},
		},
		"gives an empty snapshot in place of the caller's expired token": {
			from: "1", script: []reply{sends(tooOld), sends(expired, current("9"))},
			tokens: []string{"1", ""}, seen: []string{"[]"},
		},
		"gives no snapshot when it resumes": {
			from: "1", script: []reply{sends(expired, changed("a", "2"), current("2"))},
			tokens: []string{"1"}, seen: []string{"CHANGED a"},
		},
		"never gives half a snapshot": {
			script: []reply{sends(tooOld, current("1")), sends(dropped, listed("a")), sends(expired, listed("b"), current("9"))},
			tokens: []string{"", "", ""}, seen: []string{"[]", "interrupted", "[b]"},
		},
		"gives the snapshot before a change that overtakes CURRENT": {
			script: []reply{sends(expired, listed("a"), changed("b", "2"), current("2"))},
			tokens: []string{""}, seen: []string{"[a]", "CHANGED b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := scripted(t, c.script...)
			var seen []string
			req := &pb.WatchNodePoolsRequest{ResumeToken: c.from}
			err := client.Watch(t.Context(), req, describing(func(text string) { seen = append(seen, text) }))
			equal(t, "the end", Reason(err), "UNAUTHENTICATED")
			equal(t, "what the handler got", seen, c.seen)
			equal(t, "resume tokens", server.calls(), c.tokens)
			equal(t, "the caller's request", req.GetResumeToken(), c.from)
		})
	}
}

func TestAWatchThatNeverStartedFails(t *testing.T) {
	_, c := scripted(t, sends(problem.New(problem.RateLimited, "too many watches")))
	equal(t, "the end", Reason(c.Watch(t.Context(), &pb.WatchNodePoolsRequest{}, WatchHandler{})), "RATE_LIMITED")
}

func TestAHandlersErrorEndsAWatchEvenIfTransient(t *testing.T) {
	_, c := scripted(t, sends(nil, current("1")))
	own := &Error{Code: codes.Unavailable}
	if err := c.Watch(t.Context(), &pb.WatchNodePoolsRequest{}, WatchHandler{Event: func(*event) error { return own }}); !errors.Is(err, own) {
		t.Errorf("got %v", err)
	}
}

func TestAWatchMissesNothingAcrossARestart(t *testing.T) {
	h, c := service(t)
	h.Create("web", small)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := make(chan string, 1000)
	finish := meanwhile(h, func() error {
		return c.Watch(ctx, &pb.WatchNodePoolsRequest{Parent: h.Cluster}, describing(func(text string) { seen <- text }))
	})
	sees := func(want string) { h.Soon(want, func() bool { return len(seen) > 0 && <-seen == want }) }
	sees("[web]")

	// The pool is deleted while the service is at an address that the client lacks.
	address := h.Start.GRPCAddr
	h.Start.GRPCAddr = "127.0.0.1:0"
	h.Restart()
	sees("interrupted")
	h.Delete("web")
	h.Start.GRPCAddr = address
	h.Restart()
	sees("REMOVED web")

	cancel()
	if err := finish(); !errors.Is(err, context.Canceled) {
		t.Errorf("the watch ended with %v", err)
	}
}
