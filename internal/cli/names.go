package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	allClusters = "clusters/-"
	// completionTimeout is how long a shell waits for names after a tab.
	completionTimeout = 3 * time.Second
)

// poolName returns the full name for CLUSTER/POOL, or for a full name.
func poolName(arg string) (string, error) {
	switch parts := strings.Split(arg, "/"); {
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return "clusters/" + parts[0] + "/nodePools/" + parts[1], nil
	case len(parts) == 4 && parts[0] == "clusters" && parts[2] == "nodePools":
		return arg, nil
	}
	return "", fmt.Errorf("%q is not a pool's name; write it as CLUSTER/POOL", arg)
}

// clusterName returns the full name of the cluster in args, or all clusters.
func clusterName(args []string) string {
	if len(args) == 0 {
		return allClusters
	}
	return "clusters/" + strings.TrimPrefix(args[0], "clusters/")
}

func operationName(arg string) string { return "operations/" + strings.TrimPrefix(arg, "operations/") }

// short returns a pool's or a cluster's name as people type it.
func short(name string) string {
	return strings.Replace(strings.TrimPrefix(name, "clusters/"), "/nodePools/", "/", 1)
}

// completeFirst completes a command's first argument with names from the server.
func completeFirst[R interface{ GetName() string }](a *app, list func(context.Context) ([]R, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || a.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		found, _ := list(ctx) // a shell has nowhere to show an error
		var names []string
		for _, resource := range found {
			if name := clean(short(resource.GetName())); strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
