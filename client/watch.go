package client

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/protobuf/proto"

	nodepoolv1 "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// WatchHandler receives what a watch sees, one call at a time. Any function may be
// nil. An error from one ends the watch.
type WatchHandler struct {
	// Snapshot gets all the watched pools, which replace any that came before. It is
	// called first, unless the watch resumes from a token, and again whenever the
	// server no longer has the changes that the watch missed.
	Snapshot func(pools []*nodepoolv1.NodePool) error
	// Event gets each CHANGED, REMOVED and CURRENT event, in order.
	Event func(event *nodepoolv1.WatchNodePoolsResponse) error
	// Interrupted is told why the stream broke, and why each try to resume it failed.
	Interrupted func(cause error)
}

// Watch follows the pools that req selects. When the stream breaks it resumes where
// it was, on any replica, for as long as it takes.
//
// It returns ctx's error, a handler's, or the server's refusal, as when the bearer
// token has expired. A server that cannot be reached at the start is an error too,
// so that a wrong address does not look like a quiet fleet.
func (c *Client) Watch(ctx context.Context, req *nodepoolv1.WatchNodePoolsRequest, handler WatchHandler) error {
	w := &watch{client: c, request: &nodepoolv1.WatchNodePoolsRequest{}, handler: handler}
	proto.Merge(w.request, req)
	for {
		streamErr, err := w.stream(ctx)
		switch {
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		case Reason(streamErr) == "WATCH_EXPIRED":
			w.request.ResumeToken = ""
		case !w.started || (!Transient(streamErr) && !errors.Is(streamErr, io.EOF)):
			return streamErr
		case handler.Interrupted != nil:
			handler.Interrupted(streamErr)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

type watch struct {
	client *Client
	// request has the token of the last event that the handler took.
	request *nodepoolv1.WatchNodePoolsRequest
	handler WatchHandler
	// started says that the handler has been given something.
	started bool
}

// stream reads one stream until it breaks, or the handler fails.
func (w *watch) stream(ctx context.Context) (streamErr, handlerErr error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, err := w.client.WatchNodePools(ctx, proto.CloneOf(w.request))
	if err != nil {
		return fromStatus(err), nil
	}
	// Snapshot events have no resume tokens, so they are buffered until the
	// snapshot is complete. The first event of another type marks its end; that
	// can be a change that arrives before CURRENT.
	var snapshot []*nodepoolv1.NodePool
	for inSnapshot := w.request.GetResumeToken() == ""; ; {
		event, err := events.Recv()
		if err != nil {
			return fromStatus(err), nil
		}
		if event.GetType() == nodepoolv1.WatchNodePoolsResponse_SNAPSHOT {
			snapshot = append(snapshot, event.GetNodePool())
			continue
		}
		if inSnapshot && w.handler.Snapshot != nil {
			if err := w.handler.Snapshot(snapshot); err != nil {
				return nil, err
			}
		}
		snapshot, inSnapshot, w.started = nil, false, true
		w.request.ResumeToken = cmp.Or(event.GetResumeToken(), w.request.GetResumeToken())
		if w.handler.Event != nil {
			if err := w.handler.Event(event); err != nil {
				return nil, err
			}
		}
	}
}
