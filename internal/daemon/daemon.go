// Package daemon wires the service together, and starts and stops it in order.
package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/controllers/webhooks"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/server"
	"github.com/nodepoold/nodepoold/internal/service"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

// Options say what to run.
type Options struct {
	// Config has been through config.Complete.
	Config    *configpb.Config
	Providers clusters.Providers
	// DatabaseURL chooses PostgreSQL; without it, SQLite lives in DataDir.
	DataDir, DatabaseURL string
	GRPCAddr, HTTPAddr   string
	Log                  *zap.Logger
	// Listen is nil except in tests, as server.Options describes it.
	Listen func(*net.TCPAddr) (net.Listener, error)
	// WebhookTransport is nil except in tests.
	WebhookTransport http.RoundTripper
}

// Daemon is a running nodepoold.
type Daemon struct {
	*server.Server
	// Service is what the listeners serve.
	Service *service.Service

	telemetry  *telemetry.Telemetry
	outbox     *webhooks.Outbox
	providers  clusters.Providers
	log        *zap.Logger
	clusterSet atomic.Pointer[clusters.Set]
	// reloading guards stopSync, which is nil once the daemon has stopped.
	reloading sync.Mutex
	stopSync  context.CancelFunc
	syncing   sync.WaitGroup
}

// Start returns once the API answers. It waits for no cloud.
func Start(ctx context.Context, opts Options) (_ *Daemon, err error) {
	// A config that the server would refuse must not migrate the database, or rename
	// clusters under other replicas.
	if err := server.Check(opts.Config, opts.GRPCAddr, opts.HTTPAddr); err != nil {
		return nil, err
	}
	hooks, err := webhooks.Parse(opts.Config)
	if err != nil {
		return nil, err
	}
	tel, err := telemetry.New(ctx, opts.Log)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			tel.Close(ctx)
		}
	}()
	opts.Providers = tel.Providers(opts.Providers)
	set, err := clusters.New(opts.Config, opts.Providers)
	if err != nil {
		return nil, err
	}
	d := &Daemon{telemetry: tel, providers: opts.Providers, log: opts.Log}
	d.clusterSet.Store(set)
	var db *store.Store
	if opts.DatabaseURL != "" {
		db, err = store.OpenPostgres(ctx, opts.DatabaseURL)
	} else {
		db, err = store.OpenSQLite(ctx, opts.DataDir)
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}()
	if err := d.bind(ctx, db, set); err != nil {
		return nil, err
	}
	db.Assume(set.Identities())
	inv, err := inventory.New(ctx, db, d.clusterSet.Load, opts.Log)
	if err != nil {
		return nil, err
	}
	tel.Collect(db, inv, d.clusterSet.Load)
	engine, err := operations.New(db, inv, d.clusterSet.Load, tel, opts.Log, time.Now)
	if err != nil {
		return nil, err
	}
	jobs, workers := engine.Jobs()
	d.outbox = webhooks.New(db, jobs, workers, opts.WebhookTransport, tel, opts.Log)
	if err := d.outbox.Use(hooks); err != nil {
		return nil, err
	}
	d.Service = service.New(db, inv, engine, d.clusterSet.Load, opts.Log)
	if d.Server, err = server.Start(ctx, server.Options{GRPCAddr: opts.GRPCAddr, HTTPAddr: opts.HTTPAddr, Config: opts.Config, Service: d.Service, Telemetry: tel, Log: opts.Log, Listen: opts.Listen}); err != nil {
		return nil, err
	}
	if err := engine.Start(ctx); err != nil {
		return nil, errors.Join(err, d.Server.Stop(ctx))
	}
	d.startSync(ctx)
	return d, nil
}

// Stop lets calls and cloud writes in progress end, and cuts them short when ctx
// does. Operations carry on at the next start.
func (d *Daemon) Stop(ctx context.Context) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if d.stopSync != nil {
		d.stopSync()
		d.stopSync = nil
	}
	err := errors.Join(d.Server.Stop(ctx), d.Service.Engine.Stop(ctx))
	d.syncing.Wait()
	d.Service.Clusters().Close()
	d.telemetry.Close(ctx)
	return errors.Join(err, d.Service.Store.Close())
}
