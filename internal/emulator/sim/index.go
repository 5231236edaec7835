package sim

import "slices"

// Index holds items in the order of their keys, so that neither a look-up nor
// a page has to visit a whole account. The zero value is empty.
type Index[T any] struct {
	keys  []string
	items []T
}

// Put adds an item, or replaces the one with that key.
func (x *Index[T]) Put(key string, item T) {
	i, found := slices.BinarySearch(x.keys, key)
	if found {
		x.items[i] = item
		return
	}
	x.keys, x.items = slices.Insert(x.keys, i, key), slices.Insert(x.items, i, item)
}

// Get returns the item with that key.
func (x *Index[T]) Get(key string) (item T, ok bool) {
	i, ok := slices.BinarySearch(x.keys, key)
	if ok {
		item = x.items[i]
	}
	return item, ok
}

// Delete removes the item with that key, if there is one.
func (x *Index[T]) Delete(key string) {
	if i, found := slices.BinarySearch(x.keys, key); found {
		x.keys, x.items = slices.Delete(x.keys, i, i+1), slices.Delete(x.items, i, i+1)
	}
}

// All returns the items without copying them: the slice is only for reading,
// and only until the index changes.
func (x *Index[T]) All() []T { return slices.Clip(x.items) }

// Pick returns the items that have one of the keys, in order and once each.
func (x *Index[T]) Pick(keys []string) []T {
	var items []T
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		if item, ok := x.Get(key); ok {
			items = append(items, item)
		}
	}
	return items
}
