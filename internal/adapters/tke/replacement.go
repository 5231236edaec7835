package tke

import "github.com/nodepoold/nodepoold/internal/adapters"

// replacement holds the pool's sizes while one node is replaced.
//
// TKE lowers the desired capacity by one when it removes a node, and we then restore it.
// Someone else may set the capacity meanwhile. If they do so before the removal, we
// restore theirs. If they do so after it, we leave it as they set it.
type replacement struct {
	// Min is the minimum to restore, and Lowered the temporary one.
	Min, Lowered int32
	// Count is the count to end with.
	Count int32
	// Fell says that the removal has been seen to lower the count.
	Fell bool
	// Settled says that we must not write the count any more.
	Settled bool
}

// replacementOf returns what the memo holds, and whether it does, or else starts from the live pool.
func replacementOf(run *adapters.Run) (_ replacement, stored bool) {
	if replacementMemo.Has(run) {
		return replacementMemo.Get(run), true
	}
	if size := goalMemo.Get(run).GetSize(); size != nil {
		// The first release stored only the size that it began with.
		r := replacement{Min: size.GetMin(), Lowered: size.GetMin(), Count: size.GetDesired()}
		if atMinimum(size) {
			r.Lowered--
		}
		return r, true
	}
	size := run.Live.Spec.GetSize()
	return replacement{Min: size.GetMin(), Lowered: size.GetMin(), Count: size.GetDesired()}, false
}

// observe updates r from the count that a poll found during the removal. leaving says that
// the node is terminating or gone.
func (r *replacement) observe(count int32, leaving bool, run *adapters.Run) {
	write := patience.Write(run)
	switch fell := count == r.Count-1; {
	case !leaving && fell && write.Accepted():
		// TKE has lowered the count, but does not show the node as terminating yet.
	case !leaving:
		r.Count = count
	case !write.Accepted() && !write.InDoubt() && !run.Attempted:
		// Someone else is removing the node, so we leave the count alone.
		r.Settled = true
	case fell:
		r.Fell = true
	case r.Fell, write.Accepted() && count != r.Count:
		r.Settled = true
	default:
		// A removal that got no answer may have arrived just after this count was read.
		r.Count = count
	}
}

// needsRestore reports whether the count is still the one that our removal left, and can
// be raised.
func (r *replacement) needsRestore(count, most int32) bool {
	return !r.Settled && count == r.Count-1 && count < most
}

// lower records that the minimum is to be one below the live one, and reports whether that
// changed r.
func (r *replacement) lower(least int32) bool {
	if r.Lowered == least-1 {
		return false
	}
	if least != r.Lowered {
		r.Min = least // someone else has set it
	}
	r.Lowered = least - 1
	return true
}

// isLowered reports whether the live minimum is our temporary one. One that someone else
// set is not restored.
func (r *replacement) isLowered(least int32) bool { return least == r.Lowered && least < r.Min }
