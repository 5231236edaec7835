package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nodepoold/nodepoold/client"
	"github.com/nodepoold/nodepoold/internal/buildinfo"
)

// connection is the flags that say how to reach the server.
type connection struct {
	flags *pflag.FlagSet
	client.Config
}

func (c *connection) register() *pflag.FlagSet {
	c.flags = pflag.NewFlagSet("connection", pflag.ContinueOnError)
	c.flags.StringVarP(&c.Server, "server", "s", client.DefaultServer, "the server's gRPC address; plaintext on loopback, TLS elsewhere")
	c.flags.StringVar(&c.Token, "token", "", "bearer token; NODEPOOLCTL_TOKEN keeps it out of the process list")
	c.flags.StringVar(&c.TokenFile, "token-file", "", "file that holds the bearer token")
	c.flags.BoolVar(&c.TLS, "tls", false, "use TLS on loopback too")
	c.flags.BoolVar(&c.Plaintext, "plaintext", false, "use no TLS off loopback; refused with a token")
	c.flags.StringVar(&c.CAFile, "ca-file", "", "PEM authorities to trust in place of the system's")
	c.flags.StringVar(&c.CertFile, "cert-file", "", "PEM client certificate")
	c.flags.StringVar(&c.KeyFile, "key-file", "", "PEM key of the client certificate")
	c.flags.StringVar(&c.TLSServerName, "tls-server-name", "", "name to expect in the server's certificate")
	c.flags.DurationVar(&c.RequestTimeout, "request-timeout", client.DefaultRequestTimeout, "how long to wait for one reply")
	return c.flags
}

func (a *app) connect() (err error) {
	c := &a.connection
	switch err := c.complete(a.env.Getenv); {
	case err != nil:
		return err
	// The client package would use its defaults for these values. On a command
	// line they more likely come from an unset variable in a script, so they are
	// refused.
	case c.Server == "":
		return errors.New("--server: give the gRPC address as HOST:PORT, such as " + client.DefaultServer)
	case c.RequestTimeout <= 0:
		return errors.New("--request-timeout must be above zero")
	}
	c.UserAgent = "nodepoolctl/" + buildinfo.Version()
	if a.api, err = client.New(c.Config); err != nil {
		return fmt.Errorf("--%w", err) // it starts with the flag's name
	}
	return nil
}

// complete takes what no flag gave from the environment.
func (c *connection) complete(getenv func(string) string) (err error) {
	tokenByFlag := c.flags.Changed("token") || c.flags.Changed("token-file")
	c.flags.VisitAll(func(f *pflag.Flag) {
		name := "NODEPOOLCTL_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		given := f.Changed || (tokenByFlag && strings.HasPrefix(f.Name, "token"))
		if value := getenv(name); value != "" && !given && err == nil {
			if err = f.Value.Set(value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}
