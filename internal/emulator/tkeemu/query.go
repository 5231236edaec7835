package tkeemu

import (
	"slices"
	"strings"
)

const (
	defaultLimit = 20
	maxLimit     = 100
	maxIDs       = 100
	maxFilters   = 10
)

type filter struct {
	Name   string   `check:"required"`
	Values []string `check:"required"`
}

type paging struct {
	Offset int
	Limit  *int
}

type query struct {
	paging
	Filters []filter
}

// narrowed returns the IDs if there are any, else the values of the filter with
// that name. Only items among those need to be looked at.
func (q query) narrowed(ids []string, name string) []string {
	if len(ids) > 0 {
		return ids
	}
	f, _ := find(q.Filters, func(f filter) bool { return f.Name == name })
	return f.Values
}

// dialect is how one action limits a query and words its refusals.
type dialect struct {
	// conflict refuses IDs together with filters; empty if they may be mixed.
	conflict                     string
	badFilter, tooMany, badRange string
	maxValues                    int
}

var (
	tkeDialect = dialect{"", "InvalidParameter.Param", "InvalidParameter.Param", "InvalidParameter.Param", maxIDs}
	asDialect  = dialect{"InvalidParameter.Conflict", "InvalidParameterValue.InvalidFilter", "LimitExceeded.FilterValuesTooLong", "InvalidParameterValue.LimitExceeded", 5}
	cvmDialect = dialect{"InvalidParameterCombination", "InvalidFilter", "InvalidFilterValue.LimitExceeded", "InvalidParameterValue.LimitExceeded", 5}
	vpcDialect = dialect{"InvalidParameter.Coexist", "InvalidParameter.FilterInvalidKey", "InvalidParameterValue.LimitExceeded", "InvalidParameterValue.Range", 5}
)

// matcher reports whether an item has a filter's value.
type matcher[T any] func(item T, value string) bool

func equals[T any](field func(T) string) matcher[T] {
	return func(item T, value string) bool { return field(item) == value }
}

func contains[T any](field func(T) string) matcher[T] {
	return func(item T, value string) bool { return strings.Contains(field(item), value) }
}

// listing is one Describe action's view of its items.
type listing[T any] struct {
	dialect dialect
	id      func(T) string
	filters map[string]matcher[T]
	// tags, if set, adds the filters tag-key, tag-value and tag:<key>.
	tags func(T) []tag
}

func (l listing[T]) matcher(name string) matcher[T] {
	key, pair := strings.CutPrefix(name, "tag:")
	if l.tags == nil || !pair && name != "tag-key" && name != "tag-value" {
		return l.filters[name]
	}
	return func(item T, value string) bool {
		return slices.ContainsFunc(l.tags(item), func(t tag) bool {
			return choose(name == "tag-key", t.Key, t.Value) == value && (!pair || t.Key == key)
		})
	}
}

// match returns the items that have one of the IDs and pass every filter.
func (l listing[T]) match(items []T, ids []string, filters []filter) ([]T, *refusal) {
	d := l.dialect
	switch {
	case len(ids) > 0 && len(filters) > 0 && d.conflict != "":
		return nil, refuse(d.conflict, "IDs and `Filters` cannot be specified at the same time.")
	case len(ids) > maxIDs || len(filters) > maxFilters:
		return nil, refuse(d.badRange, "A request takes at most %d IDs and %d filters.", maxIDs, maxFilters)
	case len(ids) > 0:
		items = where(items, func(item T) bool { return slices.Contains(ids, l.id(item)) })
	}
	for _, f := range filters {
		matches := l.matcher(f.Name)
		if matches == nil || len(f.Values) == 0 {
			return nil, refuse(d.badFilter, "The filter `%s` is not valid.", f.Name)
		}
		if len(f.Values) > d.maxValues {
			return nil, refuse(d.tooMany, "The filter `%s` has more than %d values.", f.Name, d.maxValues)
		}
		items = where(items, func(item T) bool {
			return slices.ContainsFunc(f.Values, func(value string) bool { return matches(item, value) })
		})
	}
	return items, nil
}

// page replies with one page of the matching items, under the member name.
func (l listing[T]) page(items []T, ids []string, q query, name string, render func(T) object) (object, *refusal) {
	items, r := l.match(items, ids, q.Filters)
	if r != nil {
		return nil, r
	}
	limit := valueOr(q.Limit, defaultLimit)
	if q.Offset < 0 || limit < 0 || limit > maxLimit {
		return nil, refuse(l.dialect.badRange, "`Offset` cannot be negative, and `Limit` must be between 0 and %d.", maxLimit)
	}
	rest := items[min(q.Offset, len(items)):]
	return object{"TotalCount": len(items), name: each(rest[:min(limit, len(rest))], render)}, nil
}
