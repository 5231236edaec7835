package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/daemon"
)

const (
	// shutdownGrace is within the 30 s that Kubernetes gives a pod by default.
	shutdownGrace = 10 * time.Second
	// logDelay is the most that a line waits in the buffer, and so the most that a crash loses.
	logDelay  = 50 * time.Millisecond
	logBuffer = 64 << 10
)

type serveFlags struct {
	daemon.Options
	config, logLevel string
}

func (f *serveFlags) register(flags *pflag.FlagSet, dataDir, logLevel string) {
	addressFlags(flags, &f.GRPCAddr, &f.HTTPAddr)
	flags.StringVar(&f.DataDir, "data-dir", dataDir, "folder for the SQLite database")
	flags.StringVar(&f.DatabaseURL, "database-url", "", "PostgreSQL URL, in place of SQLite; lets replicas share the work")
	flags.StringVar(&f.logLevel, "log-level", logLevel, "debug, info, warn or error")
}

func addressFlags(flags *pflag.FlagSet, grpcAddr, httpAddr *string) {
	flags.StringVar(grpcAddr, "grpc-addr", "127.0.0.1:9090", "address to serve gRPC on")
	flags.StringVar(httpAddr, "http-addr", "127.0.0.1:8080", "address to serve REST on")
}

func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "config", "", "the config file (required)")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
}

func serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the service", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), &flags, func(*daemon.Daemon) {})
		},
	}
	flags.register(cmd.Flags(), "data", "info")
	configFlag(cmd, &flags.config)
	return cmd
}

// serve runs the service until ctx ends.
func serve(ctx context.Context, flags *serveFlags, started func(*daemon.Daemon)) (err error) {
	// Subscribe before starting up, so that an early SIGHUP is handled once the
	// service runs and does not kill the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	opts := flags.Options
	opts.Providers = providers.All()
	// Logs are buffered, because one write syscall per logged call would be most
	// of the cost of a read. The wrapper hides Sync, which would wait for the
	// disk.
	out := &zapcore.BufferedWriteSyncer{WS: zapcore.AddSync(struct{ io.Writer }{os.Stderr}), Size: logBuffer, FlushInterval: logDelay}
	defer func() { err = errors.Join(err, out.Stop()) }()
	if opts.Log, err = newLogger(flags.logLevel, out); err != nil {
		return err
	}
	if opts.Config, err = config.Load(flags.config); err != nil {
		return err
	}
	d, err := daemon.Start(ctx, opts)
	if err != nil {
		return err
	}
	opts.Log.Info("serving", zap.String("grpc", d.GRPCAddr), zap.String("http", d.HTTPAddr), zap.Int("clusters", len(opts.Config.GetClusters())))
	_ = out.Sync() // scripts wait for that line; Stop reports a failure
	started(d)
	err = reloadUntilStopped(ctx, d, flags.config, hangups, opts.Log)
	opts.Log.Info("shutting down")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	return errors.Join(err, d.Stop(grace))
}

func reloadUntilStopped(ctx context.Context, d *daemon.Daemon, path string, hangups <-chan os.Signal, log *zap.Logger) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-d.Stopping():
			return errors.New("a listener failed")
		case <-hangups:
		}
		cfg, err := config.Load(path)
		if err == nil {
			err = d.Reload(ctx, cfg)
		}
		if err != nil {
			log.Error("cannot reload the config; keeping the old one", zap.Error(err))
			continue
		}
		log.Info("config reloaded", zap.Int("clusters", len(cfg.GetClusters())))
	}
}

func newLogger(name string, out zapcore.WriteSyncer) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(name)
	if err != nil {
		return nil, fmt.Errorf("--log-level: %w", err)
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), out, level)), nil
}
