package tke

import "github.com/nodepoold/nodepoold/internal/adapters"

// replacement is what the replacement of a node remembers of the pool's sizes.
//
// TKE takes one off the count when it removes a node, and we give that back. But a
// count that someone else sets is the pool's own: before the removal it is the one
// to give back, and after it there is nothing left to give back.
type replacement struct {
	// Min is the minimum to end with, and Lowered the one that stands in meanwhile.
	Min, Lowered int32
	// Count is the count to end with.
	Count int32
	// Fell says that the removal has been seen to lower the count.
	Fell bool
	// Settled says that the count is not ours to write any more.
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

// follow takes in the count that a poll finds while the node is being removed.
// leaving says that the node is on its way out, or gone.
func (r *replacement) follow(count int32, leaving bool, run *adapters.Run) {
	write := patience.Write(run)
	switch fell := count == r.Count-1; {
	case !leaving && fell && write.Accepted():
		// The count shows the removal before the node does.
	case !leaving:
		r.Count = count
	case !write.Accepted() && !write.InDoubt() && !run.Attempted:
		// Someone else removes the node, and the count is as they leave it.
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

// owes reports whether a count is the one that our removal left.
func (r *replacement) owes(count, most int32) bool {
	return !r.Settled && count == r.Count-1 && count < most
}

// lower notes that the minimum is to go one below a live one, and reports whether that is news.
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

// isLowered reports whether a minimum is the one that we put in. Anyone else's stays.
func (r *replacement) isLowered(least int32) bool { return least == r.Lowered && least < r.Min }
