// Command nodepoold serves one node pool API over several clouds.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodepoold/nodepoold/internal/adapters/providers"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := root().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "nodepoold:", err)
		os.Exit(1)
	}
}

func root() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "nodepoold",
		Short:             summary(),
		Long:              summary() + ".\n\nEvery flag can also be set in the environment: --data-dir as NODEPOOLD_DATA_DIR.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	cmd.SetOut(os.Stdout)
	cmd.AddCommand(serveCommand(), emulateCommand(), demoCommand(), checkCommand(), versionCommand(), tokenCommand())
	return cmd
}

func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "NODEPOOLD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed && err == nil {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

func summary() string {
	var names []string
	for _, provider := range providers.Descriptors {
		names = append(names, provider.DisplayName)
	}
	last := len(names) - 1
	return "One node pool API over " + strings.Join(names[:last], ", ") + " and " + names[last]
}
