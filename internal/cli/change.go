package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// changeFlags are what the commands that start operations share.
type changeFlags struct {
	yes, dryRun, noWait bool
	limit               time.Duration
	minReadyPercent     int32
}

func (f *changeFlags) register(cmd *cobra.Command) {
	f.registerInstant(cmd)
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "start the change, but do not follow it")
	cmd.Flags().DurationVar(&f.limit, "timeout", 0, "how long the operation may run (default 2h; 24h for a roll)")
}

// registerInstant is for a change that has no cloud to wait for.
func (f *changeFlags) registerInstant(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "check and show the change, but do not make it")
}

func (f *changeFlags) registerReadiness(cmd *cobra.Command) {
	cmd.Flags().Int32Var(&f.minReadyPercent, "min-ready-percent", 100, "the percentage of the nodes that must be ready")
}

func (f *changeFlags) timeout() *durationpb.Duration {
	if f.limit == 0 {
		return nil
	}
	return durationpb.New(f.limit)
}

// change starts one operation on a pool.
type change struct {
	pool string
	send func(context.Context) (*operation, error)
}

// submit sends changes in order, and stops at the first that is refused.
func (a *app) submit(ctx context.Context, changes []change) ([]*operation, error) {
	var ops []*operation
	for i, c := range changes {
		err := ctx.Err()
		if err == nil {
			// Ctrl-C waits for the reply, which says whether the change was made.
			var op *operation
			if op, err = c.send(context.WithoutCancel(ctx)); err == nil {
				ops = append(ops, op)
				continue
			}
			if passing(err) && reasonOf(err) == "" {
				a.warn("the change to %s may have begun; see nodepoolctl operations list", short(c.pool))
			}
			i++
		}
		var unsent []string
		for _, c := range changes[i:] {
			unsent = append(unsent, short(c.pool))
		}
		if len(unsent) > 0 {
			a.warn("not sent: %s", join(unsent))
		}
		return ops, a.about(c.pool, err)
	}
	return ops, nil
}

// finish follows operations, or says how to, and prints them if data is wanted.
func (a *app) finish(ctx context.Context, ops []*operation, noWait bool) (err error) {
	if noWait && len(running(ops)) > 0 {
		a.talk().printf("Started %s. To watch:\n", count(len(ops), "operation"))
		a.printResume(a.talk(), ops)
	} else {
		err = a.follow(ctx, ops)
	}
	if a.format == formatTable {
		return err
	}
	return errors.Join(err, printData(a, ops))
}

// poolChange is an imperative command's change to each pool that it names.
type poolChange struct {
	// summary says what will be done to a pool.
	summary func(*pb.NodePool) string
	// ask says to ask first. A change that lowers a node count asks anyway.
	ask  bool
	send func(ctx context.Context, pool *pb.NodePool, rehearse bool) (*operation, error)
}

// shrinks goes by a rehearsal, which has seen the cloud's own count.
func shrinks(m *pb.OperationMetadata) bool {
	return slices.ContainsFunc(m.GetChanges(), func(c *pb.Change) bool {
		before, beforeErr := strconv.Atoi(c.GetOldValue())
		after, _ := strconv.Atoi(c.GetNewValue()) // unset is 0
		return c.GetField() == "size.desired" && (beforeErr != nil || before > after)
	})
}

// changePools rehearses a change to each pool, shows it, asks, and makes it.
func (a *app) changePools(ctx context.Context, flags *changeFlags, args []string, c poolChange) error {
	pools, err := a.getPools(ctx, args, false)
	if err != nil {
		return err
	}
	var rehearsals []*operation
	var changes []change
	ask := c.ask
	for _, pool := range pools {
		op, err := c.send(ctx, pool, true)
		if err != nil {
			return a.about(pool.GetName(), err)
		}
		m, talk := metadataOf(op), a.talk()
		talk.printf("%s: %s\n", bold.of(short(pool.GetName())), c.summary(pool))
		talk.changes(m.GetChanges())
		talk.steps(m.GetSteps())
		talk.warnings(m.GetWarnings())
		ask, rehearsals = ask || shrinks(m), append(rehearsals, op)
		changes = append(changes, change{pool.GetName(), func(ctx context.Context) (*operation, error) { return c.send(ctx, pool, false) }})
	}
	switch {
	case flags.dryRun && a.format == formatTable:
		return nil
	case flags.dryRun:
		return printData(a, rehearsals)
	}
	if err := a.confirm(ctx, flags.yes || !ask, "Go ahead"+when(len(pools) > 1, fmt.Sprintf(" with %d pools", len(pools)))+"?"); err != nil {
		return err
	}
	ops, err := a.submit(ctx, changes)
	return errors.Join(err, a.finish(ctx, ops, flags.noWait))
}
