package store

import (
	"context"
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
	return t.exec(ctx, `INSERT INTO audit (data, id, create_time) VALUES ($1, $2, $3)`, entry, id.String(), entry.GetCreateTime().AsTime().UnixMilli())
}

// AuditEntries returns entries newest first, starting below an ID if one is given.
func (r Reader) AuditEntries(ctx context.Context, below string, limit int) ([]*pb.AuditEntry, error) {
	if below == "" {
		return query(ctx, r, message[pb.AuditEntry], `SELECT data FROM audit ORDER BY id DESC LIMIT $1`, limit)
	}
	return query(ctx, r, message[pb.AuditEntry], `SELECT data FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2`, below, limit)
}

// ExpireAudit drops the entries made before a time.
func (t *Tx) ExpireAudit(ctx context.Context, before time.Time) error {
	_, err := t.tx.ExecContext(ctx, `DELETE FROM audit WHERE create_time < $1`, before.UnixMilli())
	return err
}
