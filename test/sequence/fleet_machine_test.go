package sequence

import (
	"context"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	fleetName = "fleets/batch"
	// fleetPoll is the time between two turns, and between two looks at the clouds' records.
	fleetPoll = 15 * time.Second
	// Syncs take most of a sequence's CPU, so they come every fleetSync only until nothing
	// has happened in a cloud for idleAfter, and then every idleSync.
	fleetSync, idleAfter, idleSync = time.Minute, 2 * time.Minute, 20 * time.Minute
	catalogTTL                     = 15 * time.Minute
)

var exchangeRates = map[string]float64{"USD": 1, "CNY": 0.14}

func TestFleetSequences(t *testing.T) {
	shared := newFixtures(t)
	runSequences(t, 15, func(m *machine) {
		m.shared = shared
		(&fleetMachine{machine: m}).run()
	})
}

// fleetMachine is one sequence of a fleet over several clouds. Of machine it uses the
// draws, the trace, the traps and the process. The fleet's controller runs by itself,
// and the sequence says when turns and syncs happen.
type fleetMachine struct {
	*machine
	fleetLedger
	providers []string
	// down has the clouds that drop every call.
	down map[string]bool
	// faulty says that a fault may be keeping the service from reading new prices.
	faulty bool
	// stale has the price lists whose day has passed.
	stale map[*clusters.PriceList]*atomic.Bool
	// syncedAt and stirredAt are by cloud.
	syncedAt, stirredAt map[string]time.Time
	// wroteAt is the time of the last write, or of the last reason for one.
	wroteAt time.Time
	// reviewedAt is when the clouds were last looked at. A cloud that hangs makes that long ago.
	reviewedAt time.Time
	controller sync.WaitGroup
	saved      *fleetBackup
}

// fleetBackup is the database at one moment, with the request and the counts that then stood.
type fleetBackup struct {
	files   database
	wish    wish
	targets map[*memberPool]int
}

func (m *fleetMachine) run() {
	m.setUp()
	m.t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) { m.step() }})
	if m.broken == nil && m.chance(75) {
		m.checkRest()
	}
	if m.broken == nil {
		m.checkDelete()
	}
	m.reached["cloud calls"] = m.clouds.Served()
	for _, kind := range slices.Concat(callFaults, launchFaults) {
		if n := m.clouds.Struck(kind); n > 0 {
			m.reached["fault struck: "+string(kind)] = n
		}
	}
}

func (m *fleetMachine) setUp() {
	m.began, m.down, m.stirredAt = time.Now(), map[string]bool{}, map[string]time.Time{}
	uuid.SetRand(&lockedRand{source: rand.NewChaCha8([32]byte{})})
	m.providers = slices.DeleteFunc(configpb.ProviderNames(), func(name string) bool { return *clouds != "" && !strings.Contains(*clouds, name) })
	for n := oneOf(m.machine, 2, 2, 2, 2, 2, 3, 3, 4); len(m.providers) > n; {
		i := m.below(len(m.providers))
		m.providers = slices.Delete(m.providers, i, i+1)
	}
	m.provider = strings.Join(m.providers, ", ")
	m.clouds = emulator.New(emulatorURL, sim.Options{Delay: bootTime, Clouds: m.providers, Kubernetes: !m.chance(20), SamplePods: true, ForeignPools: 1, ForeignNodes: 1})
	m.logf("%s, Kubernetes %t", m.provider, m.clouds.Kubernetes)
	m.config = fleetConfig(m.shared, m.clouds, idleSync, catalogTTL)
	if m.chance(20) {
		get(m.clouds.Clouds[oneOf(m.machine, m.providers...)].MakeForeign(sim.Foreign{Name: "batch-00000-1", Nodes: 1}))
	}
	m.noteBystanders()
	m.clouds.Intercept(m.intercept)
	m.shared.empty.restore(m.shared.dir)
	m.start()
	m.tick()
	m.create()
	if m.chance(70) {
		m.pass(2 * time.Minute)
	}
	m.backUp()
}

// fleetConfig returns a config with one cluster of each emulated cloud.
func fleetConfig(shared *fixtures, clouds *emulator.Emulator, syncInterval, catalogTTL time.Duration) *configpb.Config {
	c := get(clouds.Config(filepath.Join(shared.dir, "secrets"), slices.Sorted(maps.Keys(clouds.Clouds))...))
	c.PollInterval, c.SyncInterval, c.CatalogTtl = durationpb.New(fleetPoll), durationpb.New(syncInterval), durationpb.New(catalogTTL)
	c.DrainTimeout, c.ExchangeRates = durationpb.New(drainTimeout), exchangeRates
	for _, cluster := range c.GetClusters() {
		cluster.RateLimit.RequestsPerSecond = 1e6
	}
	must(config.Complete(c, ""))
	return c
}

func (m *fleetMachine) step() {
	if m.below(1); m.broken != nil {
		return
	}
	m.settle()
	m.reached["steps"]++
	m.choose(
		choice{22, func() { m.pass(oneOf(m.machine, fleetPoll, 3*fleetPoll, 2*time.Minute, 2*time.Minute)) }},
		choice{3 + when(len(m.down) > 0, 5), func() { m.pass(12 * time.Minute) }},
		choice{22, m.update},
		choice{3, m.cancel},
		choice{7, m.launchFault},
		choice{8, m.reclaim},
		choice{7, m.changePrice},
		choice{8, m.meddle},
		choice{4 + when(len(m.down) > 0, 4), m.outage},
		choice{4, m.callFault},
		choice{4, m.calm},
		choice{5, m.crash},
		choice{2, m.restart},
		choice{2, m.backUp},
		choice{3, m.restore},
	)
	if m.chance(50) {
		m.tick()
	}
}

func (m *fleetMachine) start() {
	p := startProcess(m.shared, m.config, m.clouds, zap.NewNop())
	m.process, m.syncedAt, m.wroteAt = p, map[string]time.Time{}, time.Now()
	m.expirePriceLists()
	m.controller.Go(func() { p.Fleets.Run(p.ctx) })
}

func (m *fleetMachine) stop() {
	m.kill()
	m.controller.Wait()
}

func (m *fleetMachine) restart() {
	m.logf("restart")
	m.reached["restarts"]++
	m.stop()
	m.start()
}

func (m *fleetMachine) backUp() {
	m.logf("backup")
	m.settle()
	m.saved = &fleetBackup{copyDatabase(m.shared.dir), m.wish(), map[*memberPool]int{}}
	for _, p := range m.members {
		m.saved.targets[p] = p.target
	}
}

func (m *fleetMachine) restore() {
	m.logf("restore")
	m.reached["restores"]++
	m.stop()
	m.saved.files.restore(m.shared.dir)
	m.noteWish(m.saved.wish)
	m.restoredTargets, m.rereadAt = m.saved.targets, map[string]time.Time{}
	m.start()
}

// settle waits until the service sleeps, and starts it again if it has died.
func (m *fleetMachine) settle() {
	for synctest.Wait(); m.dead(); synctest.Wait() {
		m.stop()
		m.start()
	}
}

func (m *fleetMachine) pass(d time.Duration) {
	m.logf("%s pass", d)
	for end := time.Now().Add(d); time.Now().Before(end) && m.broken == nil; {
		m.tick()
	}
}

// tick lets a poll pass. Each member's operation takes a turn, and a sync may be due.
func (m *fleetMachine) tick() {
	time.Sleep(fleetPoll)
	m.settle()
	m.review()
	var work sync.WaitGroup
	for _, op := range m.takeTurns(&work) {
		m.noteOperation(op)
	}
	for _, cluster := range m.Clusters().All() {
		if m.syncDue(cluster.Config.ProviderName()) {
			work.Go(func() { m.sync(cluster) })
		}
	}
	work.Wait()
	m.settle()
	m.review()
}

// stir notes that something has happened in these clouds.
func (m *fleetMachine) stir(clouds ...string) {
	m.wroteAt = time.Now()
	for _, cloud := range clouds {
		m.stirredAt[cloud] = m.wroteAt
	}
}

func (m *fleetMachine) syncDue(cloud string) (due bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	since := time.Since(m.syncedAt[cloud])
	if due = since >= idleSync || (since >= fleetSync && time.Since(m.stirredAt[cloud]) < idleAfter); due {
		m.syncedAt[cloud] = time.Now()
	}
	return due
}

// sync does one round of the service's background reads of a cluster.
func (m *fleetMachine) sync(cluster *clusters.Cluster) {
	ctx, cloud := adapters.Background(m.ctx), cluster.Config.ProviderName()
	_, _ = cluster.RefreshCatalog(ctx) // the cloud may be down
	cluster.RefreshQuotes(ctx)
	if list := cluster.PriceList; list != nil && m.stale[list].Load() {
		if rates, err := list.Fetch(ctx); err == nil {
			list.Use(rates)
			m.stale[list].Store(false)
		}
	}
	err := m.Inventory.Sync(ctx, cluster)[cluster.Name]
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && m.rereadAt != nil && m.rereadAt[cloud].IsZero() {
		m.rereadAt[cloud] = time.Now()
	}
}

func (m *fleetMachine) expirePriceLists() {
	m.stale = map[*clusters.PriceList]*atomic.Bool{}
	for _, list := range m.Clusters().PriceLists() {
		m.stale[list] = &atomic.Bool{}
		m.stale[list].Store(true)
	}
}

func (m *fleetMachine) intercept(call sim.Call, apply func()) (drop bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.down[call.Cloud] {
		return true
	}
	if call.Write {
		m.stir(call.Cloud)
		m.reached["cloud writes"]++
	}
	if *showCalls && call.Write {
		m.logf("    %s %s %.200s", call.Cloud, call.Action, call.Request)
	}
	if len(m.traps) == 0 {
		return false
	}
	switch t := m.traps[0]; {
	case t.writes > 0:
		t.writes -= when(call.Write, 1)
	case t.calls > 0:
		t.calls--
	case call.Write || !t.onWrite:
		m.traps = m.traps[1:]
		return t.spring(apply)
	}
	return false
}

// cancel cancels the fleet's operation or a member's.
func (m *fleetMachine) cancel() {
	m.settle()
	if running := get(m.Store.RunningOperations(m.ctx)); len(running) > 0 {
		op := oneOf(m.machine, running...)
		m.logf("cancel that of %s: %v", op.GetMetadata().GetTarget(), m.Engine.Cancel(m.ctx, op.GetId(), "test"))
		m.reached["cancels"]++
	}
}

// takeTurns starts a turn of each operation on a pool, as the queue would.
func (p *process) takeTurns(work *sync.WaitGroup) (ops []*state.Operation) {
	for _, op := range get(p.Store.RunningOperations(p.ctx)) {
		if op.GetMetadata().GetTarget() == fleetName {
			continue
		}
		ops = append(ops, op)
		work.Go(func() {
			ctx, cancel := context.WithTimeout(p.ctx, turnTimeout)
			defer cancel()
			_, _ = p.Engine.Turn(ctx, op.GetId(), time.Now()) // it fails if the process has died
		})
	}
	return ops
}
