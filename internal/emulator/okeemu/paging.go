package okeemu

import (
	"cmp"
	"encoding/base64"
	"slices"
	"sort"
	"strings"
)

const (
	defaultPageSize = 50
	maxPageSize     = 1000
	tokenPrefix     = "after:"
)

// listing is one request for a page of items.
type listing[T any] struct {
	compartment *string
	limit       *int
	token       *string
	descending  bool
	// key orders the items, and is unique. A token holds the last key sent, so
	// that items which come and go between pages shift nothing.
	key func(T) string
	// ordered says that the items come in the order of their keys.
	ordered bool
	// match, if set, filters the items before a page is cut.
	match func(T) bool
	// keep, if set, filters a page after it has been cut.
	keep func(T) bool
}

// page answers with one page of items, as a bare array.
func page[T, V any](l listing[T], items []T, view func(T) V) (reply, error) {
	if err := checkCompartment(l.compartment); err != nil {
		return reply{}, err
	}
	limit := *cmp.Or(l.limit, new(defaultPageSize))
	if limit < 1 || limit > maxPageSize {
		return reply{}, invalid("Invalid limit: must be between 1 and %d.", maxPageSize)
	}
	items, err := l.next(items, limit+1)
	if err != nil {
		return reply{}, err
	}
	views := []V{}
	for _, item := range items[:min(limit, len(items))] {
		if l.keep == nil || l.keep(item) {
			views = append(views, view(item))
		}
	}
	r := document(views)
	if len(items) > limit {
		r = r.with("Opc-Next-Page", base64.RawURLEncoding.EncodeToString([]byte(tokenPrefix+l.key(items[limit-1]))))
	}
	return r, nil
}

// next returns, in order, up to n matching items that earlier pages did not hold.
func (l listing[T]) next(items []T, n int) ([]T, error) {
	if !l.ordered {
		items = slices.Clone(items)
		slices.SortFunc(items, func(a, b T) int { return cmp.Compare(l.key(a), l.key(b)) })
	}
	if l.token != nil {
		text, err := base64.RawURLEncoding.DecodeString(*l.token)
		last, ok := strings.CutPrefix(string(text), tokenPrefix)
		switch {
		case err != nil || !ok:
			return nil, invalid("Invalid page.")
		case l.descending:
			items = items[:sort.Search(len(items), func(i int) bool { return l.key(items[i]) >= last })]
		default:
			items = items[sort.Search(len(items), func(i int) bool { return l.key(items[i]) > last }):]
		}
	}
	walk := slices.All(items)
	if l.descending {
		walk = slices.Backward(items)
	}
	var found []T
	for _, item := range walk {
		if len(found) == n {
			break
		}
		if l.match == nil || l.match(item) {
			found = append(found, item)
		}
	}
	return found, nil
}

// sortKey orders by name if asked to, else by ID, which is by age.
func sortKey[S ~string](sortBy S, name, id string) string {
	if byName(sortBy) {
		return name + "\x00" + id
	}
	return id
}

// coreDescending is the core API's order: by default names go up and times down.
func coreDescending[S, O ~string](sortBy S, order O) bool {
	return order == "DESC" || (order == "" && !byName(sortBy))
}

func byName[S ~string](sortBy S) bool { return sortBy == "NAME" || sortBy == "DISPLAYNAME" }

// where returns the items that pass.
func where[T any](items []T, pass func(T) bool) []T {
	var passed []T
	for _, item := range items {
		if pass(item) {
			passed = append(passed, item)
		}
	}
	return passed
}
