package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestACachedStatementServesOneQueryAtATime(t *testing.T) {
	db, err := openWithStatementCache(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	tx, err := db.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tx.Rollback() }()
	// While a query's rows are open, it runs again, and others overfill the cache.
	var read func(from int) []int
	read = func(from int) (all []int) {
		rows, err := tx.QueryContext(t.Context(), `SELECT column1 FROM (VALUES (1), (2), (3)) WHERE column1 >= $1`, from)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var n int
			if err := rows.Scan(&n); err != nil {
				t.Fatal(err)
			}
			all = append(append(all, n), read(n+1)...)
			for i := range keptStatements + 1 {
				if _, err := tx.ExecContext(t.Context(), fmt.Sprint("SELECT ", i)); err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := rows.Err(); err != nil {
			t.Fatal(err)
		}
		return all
	}
	read(4)
	if got, want := read(1), []int{1, 2, 3, 3, 2, 3, 3}; !slices.Equal(got, want) {
		t.Errorf("read %v, want %v", got, want)
	}
}
