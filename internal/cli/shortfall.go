package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// shortfall says how far a pool is from having that percentage of its nodes ready,
// or returns "" if it has them.
func shortfall(pool *pb.NodePool, percent int32) string {
	s := pool.GetStatus()
	wanted := s.GetTargetNodes()
	// A cloud that refused a resize still aims for the old count.
	failed := slices.ContainsFunc(s.GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_OPERATION_FAILED })
	if failed && !autoscaled(pool.GetSize()) {
		wanted = max(wanted, pool.GetSize().GetDesired())
	}
	return when(int64(s.GetReadyNodes())*100 < int64(wanted)*int64(percent), fmt.Sprintf("%d of %s ready", s.GetReadyNodes(), count(wanted, "node")))
}

// stuck reports whether the pool is short of nodes, with none on their way.
func (p *planned) stuck() bool { return p.shortfall != "" && !p.current.GetReconciling() }

// checkRecovered fails for each pool that was stuck before the apply, and still
// is. The operation's result is not enough, since one that finds nothing to
// write succeeds.
func (a *app) checkRecovered(ctx context.Context, plans []*planned, percent int32) error {
	var errs []error
	for _, p := range plans {
		if !p.stuck() {
			continue
		}
		pool, err := a.api.GetNodePool(ctx, &pb.GetNodePoolRequest{Name: p.want.GetName(), Refresh: true})
		if text := shortfall(pool, percent); err == nil && text != "" {
			err = fmt.Errorf("still short, with %s; see nodepoolctl describe", text)
		}
		errs = append(errs, a.about(p.want.GetName(), err))
	}
	return errors.Join(errs...)
}
