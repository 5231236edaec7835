package sim

import "slices"

// Watchlist holds the pools that have work outstanding, so that catching up
// with the clock costs nothing for those at rest. The zero value is empty.
type Watchlist[T comparable] struct {
	items   []T
	watched map[T]bool
}

// Add starts watching an item, unless it is watched already.
func (w *Watchlist[T]) Add(item T) {
	if w.watched == nil {
		w.watched = map[T]bool{}
	}
	if !w.watched[item] {
		w.watched[item], w.items = true, append(w.items, item)
	}
}

// Sweep visits the items in the order they came, and drops those that have come
// to rest. A visit may add no item but its own.
func (w *Watchlist[T]) Sweep(visit func(T) (atRest bool)) {
	w.items = slices.DeleteFunc(w.items, func(item T) bool {
		atRest := visit(item)
		if atRest {
			delete(w.watched, item)
		}
		return atRest
	})
}
