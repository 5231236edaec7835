package store

import (
	"strings"
	"unicode/utf8"
)

// Page selects operations or audit entries, newest first. Their IDs sort by time.
type Page struct {
	// Target, if set, is the name of the one resource that they are about. They are
	// then found through an index.
	Target string
	// Below, if set, is the last ID of the page before.
	Below string
	Limit int
}

// afterAllIDs sorts after every UUID in any collation.
const afterAllIDs = "g"

// args are the parameters of a page's query: the ID to stay below, the limit and,
// if there is one, the target.
func (p Page) args() []any {
	if p.Below == "" {
		p.Below = afterAllIDs
	}
	if p.Target == "" {
		return []any{p.Below, p.Limit}
	}
	return []any{p.Below, p.Limit, targetKey(p.Target)}
}

// maxTargetKey is longer than any resource's name, and fits an entry of PostgreSQL's index.
const maxTargetKey = 1024

// targetKey returns the indexed form of a target. The target of a refused call
// or of a filter is unvalidated text, so all values that PostgreSQL would
// reject share one key.
func targetKey(target string) string {
	if len(target) > maxTargetKey || !utf8.ValidString(target) || strings.ContainsRune(target, 0) {
		return "?"
	}
	return target
}
