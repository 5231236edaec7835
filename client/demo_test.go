package client_test

import (
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// startDemo runs the service over an emulated cloud for an example, which has no
// *testing.T to give a harness.
func startDemo() (address string, stop func()) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "nodepoold-example-")
	check(err)
	clouds, err := emulator.Start(ctx, "127.0.0.1:0", sim.Options{Delay: 10 * time.Millisecond})
	check(err)
	cfg, err := clouds.Config(dir, "gke")
	check(err)
	cfg.PollInterval = durationpb.New(20 * time.Millisecond)
	check(config.Complete(cfg, ""))
	d, err := daemon.Start(ctx, daemon.Options{Config: cfg, Providers: providers.All(), DataDir: dir, GRPCAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Log: zap.NewNop()})
	check(err)
	return d.GRPCAddr, func() { check(errors.Join(d.Stop(ctx), clouds.Close(), os.RemoveAll(dir))) }
}
