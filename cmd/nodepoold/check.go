package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/controllers/webhooks"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/server"
	"github.com/nodepoold/nodepoold/internal/store"
)

func checkCommand() *cobra.Command {
	var path, dataDir, databaseURL, grpcAddr, httpAddr string
	var sendEvent bool
	cmd := &cobra.Command{
		Use: "check", Short: "Say, without writing, whether each cluster's config works", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			if err := server.Check(cfg, grpcAddr, httpAddr); err != nil {
				return err
			}
			hooks, err := webhooks.Parse(cfg)
			if err != nil {
				return err
			}
			clusterSet, err := clusters.New(cfg, providers.All())
			if err != nil {
				return err
			}
			defer clusterSet.Close()
			failed := []error{checkNames(cmd, dataDir, databaseURL, clusterSet)}
			for _, cluster := range clusterSet.All() {
				cmd.Printf("%s (%s)\n", cluster.Config.GetName(), cluster.Config.ProviderName())
				for _, finding := range cluster.Check(cmd.Context(), plan.DefaultImage) {
					if finding.Err == nil {
						cmd.Printf("  ok    %-12s %s\n", finding.Subject, finding.Detail)
						continue
					}
					if finding.Optional {
						cmd.Printf("  warn  %-12s %v\n", finding.Subject, finding.Err)
						continue
					}
					cmd.Printf("  FAIL  %-12s %v\n", finding.Subject, finding.Err)
					failed = append(failed, fmt.Errorf("%s: %s failed the check", cluster.Config.GetName(), finding.Subject))
				}
			}
			return errors.Join(append(failed, checkWebhooks(cmd, hooks, sendEvent))...)
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().StringVar(&dataDir, "data-dir", "data", "folder of the SQLite database to compare the clusters' names with")
	cmd.Flags().StringVar(&databaseURL, "database-url", "", "PostgreSQL URL, in place of SQLite")
	cmd.Flags().BoolVar(&sendEvent, "send-test-event", false, "also send each webhook an event of the type test")
	addressFlags(cmd.Flags(), &grpcAddr, &httpAddr)
	return cmd
}

// checkNames says what a start with this config would do to the stored clusters.
func checkNames(cmd *cobra.Command, dataDir, databaseURL string, clusterSet *clusters.Set) error {
	cmd.Println("database")
	renames, err := store.Inspect(cmd.Context(), dataDir, databaseURL, clusterSet.Identities())
	switch {
	case errors.Is(err, store.ErrNoIdentities):
		cmd.Printf("  ok    %-12s %v; if the service has run, give its --data-dir or --database-url\n", "names", store.ErrNoIdentities)
		return nil
	case err != nil:
		cmd.Printf("  FAIL  %-12s %v\n", "names", err)
		return fmt.Errorf("database: names failed the check: %w", err)
	case len(renames) == 0:
		cmd.Printf("  ok    %-12s each means the cluster that it did\n", "names")
	}
	for _, rename := range renames {
		if rename.To == "" {
			cmd.Printf("  ok    %-12s %s has no managed pools, and will mean another cluster\n", "names", rename.From)
		} else {
			cmd.Printf("  ok    %-12s %s will be renamed to %s, with its pools\n", "names", rename.From, rename.To)
		}
	}
	return nil
}

func checkWebhooks(cmd *cobra.Command, hooks []*webhooks.Hook, send bool) (failed error) {
	if send && len(hooks) == 0 {
		return errors.New("--send-test-event: the config has no webhooks")
	}
	for _, hook := range hooks {
		if cmd.Printf("webhook %s\n", hook.Name); !send {
			cmd.Printf("  ok    %-12s --send-test-event tries it\n", "config")
		} else if err := hook.Test(cmd.Context()); err != nil {
			cmd.Printf("  FAIL  %-12s %v\n", "test event", err)
			failed = errors.Join(failed, fmt.Errorf("webhook %s: the test event failed the check", hook.Name))
		} else {
			cmd.Printf("  ok    %-12s the receiver took it\n", "test event")
		}
	}
	return failed
}
