package proof

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

// chaosSize says how much a run does. It is counted in work, not in time.
type chaosSize struct {
	operations, kills, databaseCrashes int
	clients, poolsPerCloud             int
}

// chaos is two replicas, their database and clouds, and what their clients saw.
type chaos struct {
	*site
	chaosSize
	postgres *pgtest.Server
	database string
	// store reads the database directly, to check what the replicas said.
	store    *store.Store
	replicas [2]atomic.Pointer[process]
	accepted atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
	// running holds the operations whose end no client has seen, with their pools.
	running map[string]string
	// doubts are the places in history of refusals that followed a call with no
	// answer, by request ID. That call may have been accepted after all.
	doubts map[string]int
	tally  map[string]int
	took   []time.Duration
}

func TestChaos(t *testing.T) {
	t.Parallel()
	size := chaosSize{operations: 200, kills: 2, databaseCrashes: 1, clients: 6, poolsPerCloud: 10}
	if *long {
		// TKE's quota is 50 pools.
		size = chaosSize{operations: 5000, kills: 50, databaseCrashes: 3, clients: 12, poolsPerCloud: 50}
		t.Run("figures", func(t *testing.T) {
			t.Parallel()
			measureReplicas(t)
		})
	}
	t.Run("clients", func(t *testing.T) {
		// The run waits longest, for a dead replica's jobs, so it keeps its place among the parallel tests.
		if *long {
			t.Parallel()
		}
		newChaos(t, size).run()
	})
}

func newChaos(t *testing.T, size chaosSize) *chaos {
	c := &chaos{site: newSite(t), chaosSize: size, postgres: pgtest.Start(t), running: map[string]string{}, doubts: map[string]int{}, tally: map[string]int{}}
	c.database = c.postgres.Database()
	for i := range c.replicas {
		c.replicas[i].Store(c.serve("NODEPOOLD_DATABASE_URL=" + c.database))
	}
	var err error
	c.store, err = store.OpenPostgres(t.Context(), c.database)
	must(t, err)
	t.Cleanup(func() { must(t, c.store.Close()) })
	return c
}

func (c *chaos) run() {
	t, start := c.t, time.Now()
	var clients, watcher sync.WaitGroup
	busy, calm := context.WithCancel(t.Context())
	watching, stopWatching := context.WithCancel(t.Context())
	defer func() { calm(); stopWatching(); clients.Wait(); watcher.Wait() }()
	for i := range c.clients {
		clients.Go(func() {
			for r, n := random(100+i), 0; busy.Err() == nil; n++ {
				c.change(watching, r, fmt.Sprintf("c%d-%d", i, n))
			}
		})
	}
	clients.Go(func() { c.injectFaults(busy, random(1)) })
	watcher.Go(func() { c.watchEnds(watching, random(2)) })

	c.wreck(random(3))
	calm()
	clients.Wait()
	c.ClearFaults()
	c.settleDoubts()
	await(t, "every operation to end", func() bool { return len(c.unfinished()) == 0 })
	stopWatching()
	watcher.Wait()
	t.Logf("FIGURE chaos, seed %d: %d operations, %d kills and %d database crashes in %v; %d events: %v", *seed, c.accepted.Load(), c.kills, c.databaseCrashes, time.Since(start).Round(time.Second), len(c.history), c.tally)
	t.Logf("FIGURE chaos: an operation took: %s", spread(c.took))
	c.check()
}

// wreck spreads the kills and the database's crashes evenly over the operations.
func (c *chaos) wreck(r *rand.Rand) {
	reach := func(operations int) {
		await(c.t, fmt.Sprint(operations, " operations"), func() bool { return c.accepted.Load() >= int64(operations) })
	}
	start, crashes := time.Now(), 0
	for kill := 1; kill <= c.kills; kill++ {
		reach(c.operations * kill / (c.kills + 1))
		victim := &c.replicas[r.IntN(len(c.replicas))]
		victim.Load().kill()
		victim.Store(c.serve("NODEPOOLD_DATABASE_URL=" + c.database))
		if kill*(c.databaseCrashes+1) >= (crashes+1)*c.kills && crashes < c.databaseCrashes {
			crashes++
			c.postgres.Crash()
			time.Sleep(time.Second)
			c.postgres.Recover()
		}
		c.t.Logf("kill %d after %v, at %d operations, with %d not yet seen to end", kill, time.Since(start).Round(time.Second), c.accepted.Load(), len(c.unfinished()))
	}
	reach(c.operations)
}

func (c *chaos) injectFaults(ctx context.Context, r *rand.Rand) {
	for n := 1; pause(ctx, pollInterval); n++ {
		// Faults that found nothing to strike must not pile up into an outage.
		if n%50 == 0 {
			c.ClearFaults()
		}
		kind := oneOf(r, sim.Throttle, sim.Throttle, sim.Error, sim.Error, sim.Down, sim.Busy, sim.LoseReply, sim.LoseReply, sim.StockOut)
		if err := c.AddFault(sim.Fault{Cloud: oneOf(r, providers...), Kind: kind, Count: 1 + r.IntN(3)}); err != nil {
			c.t.Error(err)
		}
	}
}

func (c *chaos) anyReplica(r *rand.Rand) *process { return c.replicas[r.IntN(len(c.replicas))].Load() }

// pause sleeps, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
