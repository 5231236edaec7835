package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/fleet"
	"github.com/nodepoold/nodepoold/internal/server"
)

func checkCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "check", Short: "Say, without writing, whether each cluster's config works", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			if _, err := server.NewSettings(cfg); err != nil {
				return err
			}
			f, err := fleet.New(cfg, providers.All())
			if err != nil {
				return err
			}
			defer f.Close()
			var failed []error
			for _, cluster := range f.Clusters() {
				cmd.Printf("%s (%s)\n", cluster.Config.GetName(), cluster.Config.ProviderName())
				for _, finding := range cluster.Check(cmd.Context()) {
					if finding.Err == nil {
						cmd.Printf("  ok    %-12s %s\n", finding.Subject, finding.Detail)
						continue
					}
					cmd.Printf("  FAIL  %-12s %v\n", finding.Subject, finding.Err)
					failed = append(failed, fmt.Errorf("%s: %s failed the check", cluster.Config.GetName(), finding.Subject))
				}
			}
			return errors.Join(failed...)
		},
	}
	configFlag(cmd, &path)
	return cmd
}
