package fleets

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodepoold/nodepoold/internal/flight"
)

// maxRest is the longest that a controller sleeps. Prices, pauses and a cluster's silence
// change with time alone.
const maxRest = 30 * time.Second

// Run keeps every fleet at its target until ctx ends. Each replica runs it. They need no
// leader, since a command is stored only with the next version of its fleet's record.
func (m *Manager) Run(ctx context.Context) {
	type running struct {
		revision int64
		wake     chan struct{}
		stop     context.CancelFunc
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	for byUID := (map[string]*running{}); ; {
		fleets, changed := m.inventory.Fleets()
		next := make(map[string]*running, len(fleets))
		for _, fleet := range fleets {
			spec := fleet.Record.GetSpec()
			r := byUID[spec.GetUid()]
			if delete(byUID, spec.GetUid()); r == nil {
				own, stop := context.WithCancel(ctx)
				r = &running{fleet.Revision, make(chan struct{}, 1), stop}
				c := &controller{Manager: m, name: spec.GetName(), uid: spec.GetUid(), markets: marketCache{}}
				loops.Go(func() { c.run(own, r.wake) })
			}
			if next[spec.GetUid()] = r; r.revision != fleet.Revision {
				r.revision = fleet.Revision
				select {
				case r.wake <- struct{}{}:
				default:
				}
			}
		}
		for _, gone := range byUID {
			gone.stop()
		}
		byUID = next
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// run reconciles one fleet whenever it is woken, and from time to time.
func (c *controller) run(ctx context.Context, wake <-chan struct{}) {
	for {
		record, _ := c.inventory.Fleet(c.name)
		_, edge := due(record, time.Now())
		atRest, err := flight.Safely(func() (bool, error) { return c.reconcile(ctx) })
		if err != nil && ctx.Err() == nil {
			c.log.Warn("cannot reconcile a fleet", zap.String("fleet", c.name), zap.Error(err))
		}
		config := c.clusterSet().Config
		pause := config.GetPollInterval().AsDuration()
		if atRest {
			pause = max(pause, min(config.GetSyncInterval().AsDuration(), maxRest))
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(min(pause, time.Until(edge))):
		}
	}
}
