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
	// PostgreSQL refuses such text, and no resource has it in its name.
	if !utf8.ValidString(p.Target) || strings.ContainsRune(p.Target, 0) {
		p.Limit, p.Target = 0, "none"
	}
	return []any{p.Below, p.Limit, p.Target}
}
