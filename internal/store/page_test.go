package store

import (
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// addHistory adds an operation and an audit entry for each target, oldest first.
func addHistory(r *rig, targets ...string) (ops []*state.Operation, entries []*pb.AuditEntry) {
	r.update(func(tx *Tx) (err error) {
		for i, target := range targets {
			ops = append(ops, &state.Operation{Id: fmt.Sprintf("f%04d", i), Metadata: &pb.OperationMetadata{Target: target}})
			entries = append(entries, &pb.AuditEntry{Target: target})
			err = errors.Join(err, tx.PutOperation(r.Context(), ops[i]), tx.Audit(r.Context(), entries[i]))
		}
		return err
	})
	return ops, entries
}

func findByTarget(r *rig) {
	ctx := r.Context()
	ops, entries := addHistory(r, "a", "b", "a", "b", "a")
	id := func(i int) string { return strings.TrimPrefix(entries[i].GetName(), AuditPrefix) }
	equal(r, "operations", got(r.s.Operations(ctx, Page{Target: "a", Limit: 2})), []*state.Operation{ops[4], ops[2]})
	equal(r, "their next page", got(r.s.Operations(ctx, Page{Target: "a", Below: ops[2].GetId(), Limit: 2})), ops[:1])
	equal(r, "entries", got(r.s.AuditEntries(ctx, Page{Target: "a", Limit: 2})), []*pb.AuditEntry{entries[4], entries[2]})
	equal(r, "their next page", got(r.s.AuditEntries(ctx, Page{Target: "a", Below: id(2), Limit: 2})), entries[:1])
	for _, target := range []string{"a\x00", "a\xff"} {
		equal(r, "what a name that cannot be stored finds", len(got(r.s.Operations(ctx, Page{Target: target, Limit: 9})))+len(got(r.s.AuditEntries(ctx, Page{Target: target, Limit: 9}))), 0)
	}
	// The entry of a refused call has whatever name the caller sent.
	for _, target := range []string{"a\x00", hex.EncodeToString(noise(4096))} {
		entry := &pb.AuditEntry{Target: target}
		r.update(func(tx *Tx) error { return tx.Audit(ctx, entry) })
		equal(r, "the entry of an odd name", got(r.s.AuditEntries(ctx, Page{Target: target, Limit: 1})), []*pb.AuditEntry{entry})
	}

	// An older replica wrote two of the entries.
	got(r.s.writer.ExecContext(ctx, `UPDATE audit SET target = NULL WHERE id IN ($1, $2)`, id(1), id(2)))
	equal(r, "entries, with some not indexed", got(r.s.AuditEntries(ctx, Page{Target: "a", Limit: 3})), []*pb.AuditEntry{entries[4], entries[2], entries[1]})
	r.update(func(tx *Tx) error { return tx.IndexAudit(ctx) })
	equal(r, "entries, once they are", got(r.s.AuditEntries(ctx, Page{Target: "a", Limit: 3})), []*pb.AuditEntry{entries[4], entries[2], entries[0]})
}

// targetIndexes leaves each planner a free choice, on tables that make a scan dear.
func targetIndexes(r *rig) {
	targets := make([]string, 2000)
	for i := range targets {
		targets[i] = fmt.Sprint("pool-", i%200)
	}
	addHistory(r, targets...)
	for statement, index := range map[string]string{operationsOfTarget: "operations_by_target", auditOfTarget: "audit_by_target"} {
		plan := planOf(r, statement, Page{Target: "pool-7", Limit: 256}.args())
		r.Log(plan)
		// Walking the primary key would read every other target's rows too.
		for _, scan := range []string{"Seq Scan", "_pkey", "sqlite_autoindex", "SCAN audit", "SCAN operations"} {
			if !strings.Contains(plan, index) || strings.Contains(plan, scan) {
				r.Errorf("want %s and no %s", index, scan)
			}
		}
	}
}

func planOf(r *rig, statement string, args []any) string {
	var line string
	explain, columns := "EXPLAIN QUERY PLAN ", []any{new(int), new(int), new(int), &line}
	if r.s.Shared {
		got(r.s.writer.ExecContext(r.Context(), `ANALYZE`)) // as autovacuum would
		explain, columns = "EXPLAIN ", columns[3:]
	}
	scan := func(rows *sql.Rows) (string, error) {
		err := rows.Scan(columns...)
		return line, err
	}
	return strings.Join(got(query(r.Context(), r.s.Reader, scan, explain+statement, args...)), "\n")
}

// noise does not compress, as PostgreSQL would a long key.
func noise(n int) []byte {
	data := make([]byte, n)
	got(rand.Read(data))
	return data
}
