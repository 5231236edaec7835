// Command nodepoolctl is the command-line client of nodepoold.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodepoold/nodepoold/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, cli.System(), os.Args[1:]))
}
