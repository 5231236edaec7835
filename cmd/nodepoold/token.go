package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// tokenNote goes to standard error, so that `>> config.yaml` does not store the token.
const tokenNote = `The token is shown only this once. Give it to the caller:

  %s

Merge this into the config, choose the role and the clusters, and send SIGHUP:

`

const tokenConfig = `access:
  tokens:
    - name: %[1]q
      sha256: %[2]q
  bindings:
    - role: viewer
      subjects: ["token:%[1]s"]
      clusters: ["*"]
`

func tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "token NAME", Short: "Make a bearer token, and the config entry that holds its hash", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, hash := access.NewToken()
			if plan.CheckRules(&configpb.Token{Name: args[0], Sha256: hash}) != nil {
				return fmt.Errorf("%q cannot name a token: use up to 63 letters, digits and -_.@, starting with a letter or a digit", args[0])
			}
			cmd.PrintErrf(tokenNote, token)
			cmd.Printf(tokenConfig, args[0], hash)
			return nil
		},
	}
}
