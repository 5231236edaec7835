package clusters

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxTurns limits how many operations work on an account at once, so that
	// none waits for the rate limit for longer than a turn's timeout.
	maxTurns = 16
	// reservationTTL is how long an operation that stopped waiting keeps its
	// place in the queue, in case it comes back.
	reservationTTL = time.Second
)

// Turns lets a few operations at a time work on an account, in the order in
// which they fell due. A turn is one run of an operation's job. Because of that
// order, one listing can serve all the operations that were due before it
// began.
type Turns struct {
	mu      sync.Mutex
	running int
	queue   []*place // by due time
}

// Claim is an operation that wants a turn.
type Claim struct {
	ID string
	// Version changes when the operation has had a turn, on any replica.
	Version int64
	Due     time.Time
}

type place struct {
	Claim
	// granted is closed when the operation gets its turn. It is nil while the
	// operation has stopped waiting and its place is only reserved.
	granted chan struct{}
	leftAt  time.Time
}

// Take waits for a turn until ctx ends. It returns when the operation first fell
// due, and ok if it got the turn, which must then be given back with Done.
func (t *Turns) Take(ctx context.Context, claim Claim) (due time.Time, ok bool) {
	granted := make(chan struct{})
	p := t.join(claim, granted)
	select {
	case <-granted:
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-granted:
		return p.Due, true
	default:
		p.granted, p.leftAt = nil, time.Now()
		t.grant()
		return p.Due, false
	}
}

// Done gives back a turn.
func (t *Turns) Done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running--
	t.grant()
}

func (t *Turns) join(claim Claim, granted chan struct{}) *place {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.queue, func(p *place) bool { return p.ID == claim.ID && p.granted == nil }); i >= 0 {
		if t.queue[i].Version == claim.Version {
			claim.Due = t.queue[i].Due
		}
		t.queue = slices.Delete(t.queue, i, i+1)
	}
	p := &place{Claim: claim, granted: granted}
	i, _ := slices.BinarySearchFunc(t.queue, claim, func(p *place, c Claim) int { return cmp.Or(p.Due.Compare(c.Due), cmp.Compare(p.ID, c.ID)) })
	t.queue = slices.Insert(t.queue, i, p)
	t.grant()
	return p
}

// grant hands out the free turns in queue order. It holds one back for each
// reserved place, until the reservation expires.
func (t *Turns) grant() {
	for i := 0; i < len(t.queue) && i < maxTurns-t.running; {
		switch p := t.queue[i]; {
		case p.granted != nil:
			close(p.granted)
			t.running++
		case time.Since(p.leftAt) < reservationTTL:
			i++
			continue
		}
		t.queue = slices.Delete(t.queue, i, i+1)
	}
}
