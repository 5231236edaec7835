package clusters

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxTurns keeps the queue at an account's rate limit shorter than a turn's timeout.
	maxTurns = 16
	// keptPlace is how long one who gave up waiting keeps its place, to come back for.
	keptPlace = time.Second
)

// Turns lets a few operations at a time work on an account, in the order in which
// they fell due. One listing then serves all that were due before it began.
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
	// granted is closed when it gets its turn. It is nil while its owner is away.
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

// grant hands out the free turns. One whose owner is away is kept for them.
func (t *Turns) grant() {
	for i := 0; i < len(t.queue) && i < maxTurns-t.running; {
		switch p := t.queue[i]; {
		case p.granted != nil:
			close(p.granted)
			t.running++
		case time.Since(p.leftAt) < keptPlace:
			i++
			continue
		}
		t.queue = slices.Delete(t.queue, i, i+1)
	}
}
