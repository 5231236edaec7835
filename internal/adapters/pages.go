package adapters

// AllPages reads a list that is paged by offset. Items shift between pages when
// the list changes meanwhile. So an item that comes twice is dropped by its id,
// and when the total falls, AllPages goes back over the pages that an unread
// item could have moved to.
func AllPages[T any](size int, id func(T) string, fetch func(offset int) (items []T, total int, err error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for offset, before := 0, 0; ; {
		items, total, err := fetch(offset)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if !seen[id(item)] {
				seen[id(item)] = true
				all = append(all, item)
			}
		}
		if gone := before - total; gone > 0 && offset > 0 {
			if offset = max(offset-gone, 0) / size * size; offset == 0 {
				all = nil // starting over also drops what has gone
				clear(seen)
			}
		} else if offset += len(items); offset >= total || len(items) == 0 {
			return all, nil
		}
		before = total
	}
}
