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
	// smallRequest is how many bytes of a request may arrive before it needs a
	// turn. It is HTTP/2's initial window, and nearly every request is smaller.
	smallRequest = 64 << 10
	// openTurns is how many turns all callers share. Taking one needs no lock, so
	// an ordinary load never queues.
	openTurns = 16
	// ownTurns is how many more turns each caller has when the shared ones are
	// taken, so that a caller who stalls holds up no other.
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

// turn is a permit to receive one request. The zero value holds no permit.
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
	return s.intake.take(ctx, func() string { return "grpc " + limitKey(c.caller) }, callerQueue)
}

// anonymousTurn is the same for a method that needs no credentials.
func (s *Server) anonymousTurn(ctx context.Context) (turn, error) {
	return s.intake.take(ctx, func() string { return "open " + sourceOf(credentialsOf(ctx).Address) }, anonymousQueue)
}

// gatedBody is an HTTP request body that is read past smallRequest only once
// its caller is authenticated and has a turn.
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
	creds, _ := ctx.Value(passedKey{}).(access.Credentials)
	caller, _, err := b.server.settings.Load().signIn(ctx, creds, time.Now())
	if err != nil {
		return turn{}, err
	}
	mayWait := callerQueue
	if b.request.ProtoMajor > 1 {
		// HTTP/2 requests share their connection's flow-control window. Waiting
		// ones would use it up and stall those that have a turn, so refuse instead
		// of queueing.
		mayWait = 0
	}
	// Use another key than gRPC does. This turn is still held while the gateway's
	// gRPC call takes one, so with one queue the two could deadlock.
	return b.server.intake.take(ctx, func() string { return "http " + limitKey(caller) }, mayWait)
}
