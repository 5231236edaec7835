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

// Status is how the cloud's work on a write stands.
type Status[T any] struct {
	// Neither is set if there is no work to follow.
	Running, Ended bool
	// Failure is set if it ended any way but well.
	Failure *Error
	Record  T
}

// OwnID returns the key of the ID for the one write of a run's step.
func OwnID(run *Run) Memo[string] { return Memo[string](run.Key) }

// Begun reports whether the write is known to have been made.
func (o Operation[T]) Begun() bool { return o.ID.Has(o.Run) }

// Begin takes the answer to the write, and returns its error.
func (o Operation[T]) Begin(id string, err error) error {
	o.Adopt(id)
	return err
}

// Adopt follows work that was found in the cloud, as after a lost reply.
func (o Operation[T]) Adopt(id string) { o.ID.Set(o.Run, id) }

// Follow reads how the work stands. It calls no cloud if none has begun.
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

// Progress returns that of a step which is done when the work has ended well.
func (s Status[T]) Progress() (Progress, error) {
	if s.Ended && s.Failure == nil {
		return Progress{State: Done}, nil
	}
	return Progress{}, s.Err()
}
