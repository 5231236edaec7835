package adapters

import "slices"

// Index is a list that an account's clusters share. Each finds its own items by their
// keys, so that a sync's work does not grow with clusters times pools.
type Index[T any] struct {
	items  []T
	places map[string][]int
}

// NewIndex files each item under its keys.
func NewIndex[T any](items []T, keysOf func(T) []string) Index[T] {
	x := Index[T]{items, map[string][]int{}}
	for i, item := range items {
		for _, key := range keysOf(item) {
			x.places[key] = append(x.places[key], i)
		}
	}
	return x
}

// Len returns the number of items.
func (x Index[T]) Len() int { return len(x.items) }

// Under returns the items that have any of the keys, once each, in the list's order.
func (x Index[T]) Under(keys ...string) []T {
	var places []int
	for _, key := range keys {
		places = append(places, x.places[key]...)
	}
	slices.Sort(places)
	var found []T
	for _, i := range slices.Compact(places) {
		found = append(found, x.items[i])
	}
	return found
}
