package adapters

import "context"

// Operation follows a write that the cloud answers with a record of its work on it:
// an operation on GKE and Compute, a work request on OKE. T is that record.
type Operation[T any] struct {
	Run *Run
	// ID holds the cloud's ID for the record, which also marks the write as made.
	ID Memo[string]
	// Read reads a record, and says how it stands.
	Read func(ctx context.Context, id string) (Status[T], error)
}

// Status is the state of the cloud's operation for a write.
type Status[T any] struct {
	// Running and Ended are both false if there is no operation to follow.
	Running, Ended bool
	// Failure is set if the operation ended without succeeding.
	Failure *Error
	Record  T
}

// OwnID returns the memo key under which the run's step keeps its operation's
// ID.
func OwnID(run *Run) Memo[string] { return Memo[string](run.Key) }

// Begun reports whether the write is known to have been made.
func (o Operation[T]) Begun() bool { return o.ID.Has(o.Run) }

// Begin records the operation ID that a write returned, and passes its error
// on.
func (o Operation[T]) Begin(id string, err error) error {
	o.Adopt(id)
	return err
}

// Adopt follows work that was found in the cloud, as after a lost reply.
func (o Operation[T]) Adopt(id string) { o.ID.Set(o.Run, id) }

// Follow reads the operation's status. It calls no cloud if none has begun.
func (o Operation[T]) Follow(ctx context.Context) (Status[T], error) {
	if !o.Begun() {
		return Status[T]{}, nil
	}
	return o.Read(ctx, o.ID.Get(o.Run))
}

// Begun reports whether there is work, running or ended.
func (s Status[T]) Begun() bool { return s.Running || s.Ended }

// Err returns Failure as an error, which is nil if there is none.
func (s Status[T]) Err() error {
	if s.Failure == nil {
		return nil
	}
	return s.Failure
}

// Progress converts the status to a step's: Done if the operation succeeded,
// its error if it failed, and Working otherwise.
func (s Status[T]) Progress() (Progress, error) {
	if s.Ended && s.Failure == nil {
		return Progress{State: Done}, nil
	}
	return Progress{}, s.Err()
}
