package adapters

import (
	"errors"
	"strings"
	"time"
)

// Patience says how long one cloud's writes are waited for.
type Patience struct {
	// Cloud is its name, for messages.
	Cloud string
	// A write that the cloud accepted is overdue once at least Looks reads have
	// not shown it, and Within has passed since the first of them.
	Looks  int
	Within time.Duration
	// Doubt is asked about an error of class Unavailable. It says whether the write
	// may have been made, and for how many polls it may still arrive. It is not sent
	// again before then: if both tries arrived, the slower could undo a later step.
	Doubt func(*Error) (polls int, mayBeMade bool)
}

// Write tracks the one write of a step: it is sent once, and then the step
// waits until reads show it. Its state is kept in the run's memo.
type Write struct {
	*Patience
	run *Run
	key string
}

// Write returns the write of the run's step.
func (p *Patience) Write(run *Run) Write { return Write{p, run, run.Key} }

// Aside returns another write of the same step, whose state is tracked
// separately.
func (w Write) Aside(name string) Write { return Write{w.Patience, w.run, w.key + "/" + name} }

const doubtSuffix = "/doubt"

func (w Write) accepted() Memo[bool]   { return Memo[bool](w.key) }
func (w Write) doubt() Memo[int]       { return Memo[int](w.key + doubtSuffix) }
func (w Write) looks() Memo[int]       { return Memo[int](w.key + "/looks") }
func (w Write) since() Memo[time.Time] { return Memo[time.Time](w.key + "/since") }

// Once returns Done if the pool shows the write. Otherwise it sends the write,
// or, if the cloud has accepted it already, waits and fails when it is overdue.
// what names the expected change in that error.
func (w Write) Once(shown bool, what string, send func() error) (Progress, error) {
	switch {
	case shown:
		return Progress{State: Done}, nil
	case w.Accepted():
		return Progress{}, w.Look(what)
	}
	_, err := w.Send(send)
	return Progress{}, err
}

// Send is Try, and notes that the cloud has accepted the write.
func (w Write) Send(send func() error) (made bool, err error) {
	if made, err = w.Try(send); made {
		w.Accept()
	}
	return made, err
}

// Try calls send, unless an earlier try that got no answer may still arrive. It is
// for a write whose caller can tell by other means that it has been made.
func (w Write) Try(send func() error) (made bool, err error) {
	if w.AwaitsLateArrival() {
		return false, nil
	}
	err = send()
	if e, ok := errors.AsType[*Error](err); ok && e.Class == Unavailable {
		if polls, mayBeMade := w.Doubt(e); mayBeMade {
			w.doubt().Set(w.run, polls)
		}
	}
	return err == nil, err
}

// AwaitsLateArrival reports whether it is too early to repeat a try that got no
// answer, and counts the poll.
func (w Write) AwaitsLateArrival() bool { return countDown(w.run, w.doubt()) }

// AwaitsLateArrivals is AwaitsLateArrival for all the writes of a change.
func (r *Run) AwaitsLateArrivals() (waits bool) {
	for key := range r.Memo {
		if strings.HasSuffix(key, doubtSuffix) && countDown(r, Memo[int](key)) {
			waits = true
		}
	}
	return waits
}

func countDown(run *Run, polls Memo[int]) bool {
	left := polls.Get(run)
	if left > 0 {
		polls.Set(run, left-1)
	}
	return left > 0
}

// Accept notes that the cloud has the write.
func (w Write) Accept() { w.accepted().Set(w.run, true) }

// Accepted reports whether the cloud is known to have the write.
func (w Write) Accepted() bool { return w.accepted().Has(w.run) }

// InDoubt reports whether a try has had an unknown outcome.
func (w Write) InDoubt() bool { return w.doubt().Has(w.run) }

// DropDoubt lets the next try be sent at once.
func (w Write) DropDoubt() { w.doubt().Clear(w.run) }

// Renew lets a write that was accepted be made again, with other values.
func (w Write) Renew() {
	w.accepted().Clear(w.run)
	w.looks().Clear(w.run)
	w.since().Clear(w.run)
}

// Look records one more read that did not show the write, and returns an error
// once the write is overdue.
func (w Write) Look(what string) error {
	if w.Overdue() {
		return &Error{Class: Refused, Action: w.run.Step.GetAction(), Message: w.Cloud + " accepted the call, but does not show " + what}
	}
	if !w.since().Has(w.run) {
		w.since().Set(w.run, time.Now().UTC())
	}
	// Stop counting at the limit, so that further polls leave the memo unchanged
	// and need no write to the store.
	if looks := w.looks().Get(w.run); looks < w.Looks {
		w.looks().Set(w.run, looks+1)
	}
	return nil
}

// Overdue reports whether both of the Patience's limits, Looks and Within, have
// been reached.
func (w Write) Overdue() bool {
	return w.since().Has(w.run) && w.looks().Get(w.run) >= w.Looks && time.Since(w.since().Get(w.run)) >= w.Within
}
