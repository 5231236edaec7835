package tkeemu

import (
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// longAgo is when the account's fixtures were made.
const longAgo = "2025-01-06T08:00:00Z"

func newID(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func newRequestID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // Never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func find[T any](items []T, match func(T) bool) (T, bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	var none T
	return none, false
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func each[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

func hasDuplicates(items []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(items)))) < len(items)
}

// overlay returns the struct base with the fields that are set in change. An
// empty list and a pointer to zero count as set.
func overlay[T any](base, change T) T {
	to, from := reflect.ValueOf(&base).Elem(), reflect.ValueOf(change)
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
	return base
}

// withDefaults fills in what an optional object leaves out.
func withDefaults[T any](given *T, defaults T) *T {
	return new(overlay(defaults, valueOr(given, defaults)))
}
