// Package versions compares version strings of any vendor's making, by the
// numbers in them: 8.10 is newer than 8.9, and 1.33.1 is no prefix of 1.33.10.
package versions

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Compare returns -1, 0 or 1 as a is older than, the same as or newer than b.
func Compare(a, b string) int { return slices.CompareFunc(numbers(a), numbers(b), compareNumbers) }

// Matches reports whether version starts with the numbers of prefix. An empty
// prefix matches all; one with text but no numbers matches only itself.
func Matches(version, prefix string) bool {
	have, want := numbers(version), numbers(prefix)
	if len(want) == 0 {
		return prefix == "" || prefix == version
	}
	return len(want) <= len(have) && slices.CompareFunc(have[:len(want)], want, compareNumbers) == 0
}

// MinorsBehind returns how many minor versions version is behind other: 2 for
// v1.31.4 and 1.33.0-gke.1. Text without a minor version counts as minor 0.
func MinorsBehind(version, other string) int { return minor(other) - minor(version) }

func minor(version string) int {
	n, _ := strconv.Atoi(append(numbers(version), "0", "0")[1]) // too large a number reads as the largest
	return n
}

func numbers(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// compareNumbers compares digit strings of any length.
func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
