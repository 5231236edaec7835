// Package adaptertest runs the real service in-process over a real adapter and
// its emulator, and holds the one conformance suite that every cloud passes.
//
// It imports the adapters, so an adapter's tests use it from their external
// test package. Specs are written as the JSON that a REST caller would send.
package adaptertest

import (
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	// Delay is how long a node takes to come up on the emulators' clock. Only a
	// waiting test moves that clock, a few steps per Delay, so what a test sees
	// does not depend on how fast the machine is.
	Delay         = 10 * time.Minute
	stepsPerDelay = 3

	pollInterval = 5 * time.Millisecond
	// laggingReads is the read at which a write whose reply was lost has shown.
	laggingReads = 4
	// patience only ends a test that would otherwise hang.
	patience = 90 * time.Second
)

// Options adjust a harness.
type Options struct {
	// Clusters is how many each cloud has, and ForeignPools how many pools each starts with.
	Clusters, ForeignPools int
	// ForeignNodes is the size of those pools.
	ForeignNodes int
	// Kubernetes gives each cluster an emulated Kubernetes API, and its kubeconfig.
	Kubernetes bool
	// Config edits the config before the service starts.
	Config func(*configpb.Config)
	// Daemon edits how the service is started.
	Daemon func(*daemon.Options)
}

// Harness is a running service and the emulators behind it.
type Harness struct {
	T testing.TB
	// Provider is that of the cluster which the helpers act on.
	Provider string
	// Cluster is that cluster's name: clusters/{provider}-demo.
	Cluster string

	API        pb.NodePoolServiceClient
	Operations longrunningpb.OperationsClient
	Conn       *grpc.ClientConn
	Daemon     *daemon.Daemon
	// Emulator is nil in a run against a real account.
	Emulator *emulator.Emulator
	// Start is how the service is started, also by Restart.
	Start daemon.Options

	prefix string
}

// Start runs the service with one cluster, or with all four if provider is "".
// Background syncs are too far apart to happen: call Sync.
func Start(t testing.TB, provider string, options ...Options) *Harness {
	t.Helper()
	opts := append(options, Options{})[0]
	clouds, err := emulator.Start(t.Context(), "127.0.0.1:0", sim.Options{Delay: Delay, Clusters: opts.Clusters, ForeignPools: opts.ForeignPools, ForeignNodes: opts.ForeignNodes, Kubernetes: opts.Kubernetes})
	must(t, err)
	t.Cleanup(func() { must(t, clouds.Close()) })
	names := []string{provider}
	if provider == "" {
		names = configpb.ProviderNames()
	}
	cfg, err := clouds.Config(t.TempDir(), names...)
	must(t, err)
	cfg.PollInterval, cfg.SyncInterval = durationpb.New(pollInterval), durationpb.New(time.Hour)
	for _, cluster := range cfg.GetClusters() {
		cluster.RateLimit.RequestsPerSecond = 1e6
	}
	if opts.Config != nil {
		opts.Config(cfg)
	}
	must(t, config.Complete(cfg, ""))
	h := &Harness{T: t, Emulator: clouds}
	h.run(cfg, opts)
	return h
}

func (h *Harness) run(cfg *configpb.Config, opts Options) {
	h.T.Helper()
	first := cfg.GetClusters()[0]
	h.Provider, h.Cluster = first.ProviderName(), "clusters/"+first.GetName()
	h.Start = daemon.Options{
		Config: cfg, Providers: providers.All(), DataDir: filepath.Join(h.T.TempDir(), "data"),
		GRPCAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Log: zaptest.NewLogger(h.T, zaptest.Level(zap.WarnLevel)),
	}
	if opts.Daemon != nil {
		opts.Daemon(&h.Start)
	}
	h.start()
	h.T.Cleanup(h.Stop)
	// The first sync and catalog fetch would otherwise race with the test's faults.
	for _, cluster := range h.Daemon.Service.Clusters().All() {
		_, _ = cluster.Catalog(h.T.Context()) // a test may be about a cluster that has none
		for start := time.Now(); h.Daemon.Service.Inventory.Untried(cluster.Name) && time.Since(start) < patience; {
			time.Sleep(time.Millisecond)
		}
	}
}

func (h *Harness) start() {
	h.T.Helper()
	var err error
	h.Daemon, err = daemon.Start(h.T.Context(), h.Start)
	must(h.T, err)
	h.Conn, err = grpc.NewClient("passthrough:///"+h.Daemon.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(h.T, err)
	h.API, h.Operations = pb.NewNodePoolServiceClient(h.Conn), longrunningpb.NewOperationsClient(h.Conn)
}

// Stop stops the service at once, cutting short any cloud call.
func (h *Harness) Stop() {
	h.T.Helper()
	if h.Daemon == nil {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	must(h.T, h.Conn.Close())
	must(h.T, h.Daemon.Stop(now))
	h.Daemon = nil
}

// Restart stops the service at once, and starts it again as h.Start says.
func (h *Harness) Restart() {
	h.T.Helper()
	h.Stop()
	h.start()
}

// On returns a harness for the same service whose helpers act on another
// provider's cluster, and report to t. It does not follow a Restart.
func (h *Harness) On(t testing.TB, provider string) *Harness {
	other := *h
	other.T, other.Provider, other.Cluster = t, provider, "clusters/"+provider+"-demo"
	return &other
}

// Name returns a pool's full name.
func (h *Harness) Name(id string) string { return h.Cluster + "/nodePools/" + h.prefix + id }

// Configured returns the service's own view of the cluster, with its adapter.
func (h *Harness) Configured() *clusters.Cluster {
	h.T.Helper()
	cluster, err := h.Daemon.Service.Clusters().Of(h.Cluster)
	must(h.T, err)
	return cluster
}

// Sync runs one sync of the cluster, and returns its error.
func (h *Harness) Sync() error {
	return h.Daemon.Service.Inventory.Sync(h.T.Context(), h.Configured())[h.Configured().Name]
}

// Fault arms a fault on the cluster's cloud.
func (h *Harness) Fault(f sim.Fault) {
	h.T.Helper()
	f.Cloud = h.Provider
	if f.Kind == sim.LoseReply {
		// A new pool takes a moment to show. Tie that moment to the service's
		// reads, so that it is as long on a slow machine as on a fast one.
		var reads atomic.Int32
		h.Emulator.Intercept(func(call sim.Call, _ func()) (drop bool) {
			if call.Write {
				reads.Store(0)
			} else if reads.Add(1) == laggingReads {
				h.Emulator.Advance(Delay / stepsPerDelay)
			}
			return false
		})
	}
	must(h.T, h.Emulator.AddFault(f))
}

// Writes returns the writes that the cloud has had since the log was last cleared.
func (h *Harness) Writes() []sim.Call {
	return slices.DeleteFunc(h.Emulator.Calls(), func(c sim.Call) bool { return !c.Write || c.Cloud != h.Provider })
}

// WriteActions returns the names of those writes.
func (h *Harness) WriteActions() []string {
	var actions []string
	for _, call := range h.Writes() {
		actions = append(actions, call.Action)
	}
	return actions
}

// CloudPools returns the pools that the cloud itself has.
func (h *Harness) CloudPools() []sim.Pool { return h.Emulator.Clouds[h.Provider].Pools() }

// VMs returns the live VMs of a pool, as the cloud itself knows them.
func (h *Harness) VMs(id string) []sim.Node {
	h.T.Helper()
	return h.CloudPool(id).Nodes
}

// CloudPool returns the pool in the cloud that stands behind an ID.
func (h *Harness) CloudPool(id string) sim.Pool {
	h.T.Helper()
	status := h.Get(id).GetStatus()
	for _, pool := range h.CloudPools() {
		if pool.ID == status.GetNativeId() || pool.Name == status.GetNativeName() {
			return pool
		}
	}
	h.T.Fatalf("the cloud has no pool behind %s", id)
	return sim.Pool{}
}

// Eventually moves the emulators' clock on until the condition holds.
func (h *Harness) Eventually(what string, holds func() bool) {
	h.T.Helper()
	h.until(what, holds, func() { h.Emulator.Advance(Delay / stepsPerDelay) })
}

// AsPolled is Eventually while an operation runs: the clock moves only after the
// cloud has been called, so a slow machine skips no stage.
func (h *Harness) AsPolled(what string, step time.Duration, holds func() bool) {
	h.T.Helper()
	served := 0
	h.until(what, holds, func() {
		if now := h.Emulator.Served(); now != served {
			served = now
			h.Emulator.Advance(step)
		}
	})
}

// Soon waits for a condition with the emulators' clock standing still.
func (h *Harness) Soon(what string, holds func() bool) {
	h.T.Helper()
	h.until(what, holds, func() {})
}

func (h *Harness) until(what string, holds func() bool, tick func()) {
	h.T.Helper()
	for start := time.Now(); !holds(); {
		if h.Emulator == nil {
			time.Sleep(h.Start.Config.GetPollInterval().AsDuration())
			continue
		}
		if time.Since(start) > patience {
			h.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(2 * pollInterval)
		tick()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
