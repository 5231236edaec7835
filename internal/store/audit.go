package store

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// AuditPrefix starts the name of every audit entry; its ID follows.
const AuditPrefix = "auditEntries/"

// Audit names and dates an entry, and adds it to the trail.
func (t *Tx) Audit(ctx context.Context, entry *pb.AuditEntry) error {
	id, err := uuid.NewV7()
	if err != nil {
		return err
	}
	entry.Name, entry.CreateTime = AuditPrefix+id.String(), timestamppb.Now()
	return t.exec(ctx, `INSERT INTO audit (data, id, target, create_time) VALUES ($1, $2, $3, $4)`,
		entry, id.String(), targetKey(entry.GetTarget()), entry.GetCreateTime().AsTime().UnixMilli())
}

const auditOfTarget = `
	SELECT data FROM (
		SELECT * FROM (SELECT id, data FROM audit WHERE target = $3 AND id < $1 ORDER BY id DESC LIMIT $2) AS own
		UNION ALL
		SELECT * FROM (SELECT id, data FROM audit WHERE target IS NULL AND id < $1 ORDER BY id DESC LIMIT $2) AS unknown_target
	) AS found ORDER BY id DESC LIMIT $2`

// AuditEntries returns a page of the trail. One for a target also has any entries
// that IndexAudit has yet to reach, so the caller must still check each entry.
func (r Reader) AuditEntries(ctx context.Context, page Page) ([]*pb.AuditEntry, error) {
	if page.Target != "" {
		return query(ctx, r, message[pb.AuditEntry], auditOfTarget, page.args()...)
	}
	return query(ctx, r, message[pb.AuditEntry], `SELECT data FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2`, page.args()...)
}

// auditIndexBatch keeps IndexAudit's hold on the write lock short.
const auditIndexBatch = 1000

// IndexAudit notes the targets of some entries that an older release wrote, newest
// first. A migration could not do it: a long trail would hold up the start, and
// older replicas add entries after it.
func (t *Tx) IndexAudit(ctx context.Context) error {
	entries, err := query(ctx, t.Reader, message[pb.AuditEntry], `SELECT data FROM audit WHERE target IS NULL ORDER BY id DESC LIMIT $1`, auditIndexBatch)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, err := t.tx.ExecContext(ctx, `UPDATE audit SET target = $1 WHERE id = $2`, targetKey(entry.GetTarget()), strings.TrimPrefix(entry.GetName(), AuditPrefix)); err != nil {
			return err
		}
	}
	return nil
}

// ExpireAudit drops the entries made before a time.
func (t *Tx) ExpireAudit(ctx context.Context, before time.Time) error {
	_, err := t.tx.ExecContext(ctx, `DELETE FROM audit WHERE create_time < $1`, before.UnixMilli())
	return err
}
