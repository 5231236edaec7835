package server

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

const (
	// smallRequest is how much of a request may arrive before it needs a turn. It
	// is HTTP/2's least window, and more than nearly any request has.
	smallRequest = 64 << 10
	// openTurns go to whoever comes, with no lock, so an ordinary load never queues.
	openTurns = 16
	// ownTurns is how many more each caller has. One who stalls holds up only themselves.
	ownTurns = 8
	// callerQueue and anonymousQueue are how many requests may wait for a turn.
	callerQueue    = 2048
	anonymousQueue = 64
)

// intake bounds how many requests are being received at once. Each may take up
// maxRequestBytes, and a client can send thousands side by side.
type intake struct {
	open   atomic.Int32
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	key   string
	turns *semaphore.Weighted
	// members have a turn or wait for one.
	members int
}

// turn is the right to receive one request. The zero turn is none.
type turn struct {
	intake *intake
	// queue is nil for one of the open turns.
	queue *queue
}

// take returns a turn, waiting for it unless mayWait others already do. It calls
// key only if the open turns are taken.
func (in *intake) take(ctx context.Context, key func() string, mayWait int) (turn, error) {
	if in.open.Add(1) <= openTurns {
		return turn{intake: in}, nil
	}
	in.open.Add(-1)
	q := in.join(key(), ownTurns+mayWait)
	if q == nil {
		return turn{}, problem.New(problem.RateLimited, "too many of your requests are arriving at once; send fewer at a time")
	}
	if err := q.turns.Acquire(ctx, 1); err != nil {
		in.leave(q)
		return turn{}, err
	}
	return turn{in, q}, nil
}

func (in *intake) join(key string, most int) *queue {
	in.mu.Lock()
	defer in.mu.Unlock()
	q := in.queues[key]
	if q == nil {
		q = &queue{key: key, turns: semaphore.NewWeighted(ownTurns)}
		in.queues[key] = q
	}
	if q.members >= most {
		return nil
	}
	q.members++
	return q
}

func (in *intake) leave(q *queue) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if q.members--; q.members == 0 {
		delete(in.queues, q.key)
	}
}

// end gives the turn back. A second call does nothing.
func (t *turn) end() {
	switch {
	case t.intake == nil:
	case t.queue == nil:
		t.intake.open.Add(-1)
	default:
		t.queue.turns.Release(1)
		t.intake.leave(t.queue)
	}
	*t = turn{}
}

// callerTurn is for the request of a gRPC call, whose size is not known until it
// has been read.
func (s *Server) callerTurn(ctx context.Context, c *call) (turn, error) {
	return s.intake.take(ctx, func() string { return "grpc " + account(c.caller) }, callerQueue)
}

// anonymousTurn is the same for a method that needs no credentials.
func (s *Server) anonymousTurn(ctx context.Context) (turn, error) {
	return s.intake.take(ctx, func() string { return "open " + sourceOf(credentialsOf(ctx).Address) }, anonymousQueue)
}

// gatedBody reads past smallRequest only for a known caller, in their turn.
type gatedBody struct {
	io.Reader
	server  *Server
	request *http.Request
	read    int
	turn    turn
	// refusal is kept for writeError, since the gateway keeps only an error's text.
	refusal error
}

func (*gatedBody) Close() error { return nil }

func (b *gatedBody) Read(p []byte) (int, error) {
	if b.read > smallRequest && b.turn.intake == nil && b.refusal == nil {
		b.turn, b.refusal = b.takeTurn()
	}
	if b.refusal != nil {
		return 0, b.refusal
	}
	n, err := b.Reader.Read(p)
	b.read += n
	return n, err
}

func (b *gatedBody) takeTurn() (turn, error) {
	ctx := b.request.Context()
	shown, _ := ctx.Value(passedKey{}).(access.Credentials)
	caller, _, err := b.server.settings.Load().signIn(ctx, shown, time.Now())
	if err != nil {
		return turn{}, err
	}
	mayWait := callerQueue
	if b.request.ProtoMajor > 1 {
		// Those who wait would use up the connection's window, and stall those who read.
		mayWait = 0
	}
	// The key is not gRPC's, since this turn is held while the gateway's call takes one.
	return b.server.intake.take(ctx, func() string { return "http " + account(caller) }, mayWait)
}
