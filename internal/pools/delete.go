package pools

import (
	"context"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
)

// deleteReadTimeout is how long a delete waits to read the pool. After that it
// is accepted with the last known counts, and planned when the cloud answers.
const deleteReadTimeout = 5 * time.Second

// Delete deletes a pool, and every pool in the cloud that has its marker.
type Delete struct{ Target }

func (d Delete) plan(ctx context.Context, m *Manager, order *operations.Order) error {
	if err := d.load(ctx, m, order, pb.OperationMetadata_DELETE); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, deleteReadTimeout)
	defer cancel()
	planner, sub, err := m.survey(brief, order, "")
	if err == nil {
		order.Plan, err = planner.Delete(sub)
	}
	if err == nil {
		order.Plan.CountUnseen(sub)
	}
	if err != nil && (brief.Err() != nil || adapters.ClassOf(err).Passing()) {
		order.Plan, err = plan.DeleteUnread(order.Before)
	}
	return err
}
