package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/local"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/buildinfo"
)

// retries may repeat any call, since every change carries a request ID.
const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 3, "initialBackoff": "0.2s", "maxBackoff": "1s", "backoffMultiplier": 2,
	"retryableStatusCodes": ["UNAVAILABLE"]}}]}`

// maxReplyBytes fits a full page of pools that have boot scripts.
const maxReplyBytes = 256 << 20

// connection is how to reach the server.
type connection struct {
	flags *pflag.FlagSet

	server, token, tokenFile              string
	caFile, certFile, keyFile, serverName string
	tls, plaintext                        bool
	timeout                               time.Duration
}

func (c *connection) register() *pflag.FlagSet {
	c.flags = pflag.NewFlagSet("connection", pflag.ContinueOnError)
	c.flags.StringVarP(&c.server, "server", "s", "127.0.0.1:9090", "the server's gRPC address; plaintext on loopback, TLS elsewhere")
	c.flags.StringVar(&c.token, "token", "", "bearer token; NODEPOOLCTL_TOKEN keeps it out of the process list")
	c.flags.StringVar(&c.tokenFile, "token-file", "", "file that holds the bearer token")
	c.flags.BoolVar(&c.tls, "tls", false, "use TLS on loopback too")
	c.flags.BoolVar(&c.plaintext, "plaintext", false, "use no TLS off loopback; refused with a token")
	c.flags.StringVar(&c.caFile, "ca-file", "", "PEM authorities to trust in place of the system's")
	c.flags.StringVar(&c.certFile, "cert-file", "", "PEM client certificate")
	c.flags.StringVar(&c.keyFile, "key-file", "", "PEM key of the client certificate")
	c.flags.StringVar(&c.serverName, "tls-server-name", "", "name to expect in the server's certificate")
	c.flags.DurationVar(&c.timeout, "request-timeout", time.Minute, "how long to wait for one reply")
	return c.flags
}

func (a *app) connect() error {
	c := &a.connection
	if err := c.complete(a.env.Getenv); err != nil {
		return err
	}
	transport, err := c.transport()
	if err != nil {
		return err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport), grpc.WithUserAgent("nodepoolctl/" + buildinfo.Version()),
		grpc.WithDefaultServiceConfig(retries), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithUnaryInterceptor(c.limitTime),
	}
	if c.token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(c.token)))
	}
	if a.conn, err = grpc.NewClient("passthrough:///"+c.server, options...); err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	a.api, a.operations = pb.NewNodePoolServiceClient(a.conn), longrunningpb.NewOperationsClient(a.conn)
	return nil
}

// complete takes what no flag gave from the environment, and reads the token.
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
	switch {
	case err != nil:
		return err
	case c.timeout <= 0:
		return errors.New("--request-timeout must be above zero")
	case c.token != "" && c.tokenFile != "":
		return errors.New("give --token or --token-file, not both")
	case c.tokenFile != "":
		data, err := os.ReadFile(c.tokenFile)
		if err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		c.token = strings.TrimPrefix(string(data), "\ufeff")
	}
	c.token = strings.TrimSpace(c.token)
	if strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token has a space or a character outside ASCII; give the token alone")
	}
	return nil
}

func (c *connection) transport() (credentials.TransportCredentials, error) {
	host, _, err := net.SplitHostPort(c.server)
	if err != nil || strings.Contains(c.server, "/") {
		return nil, errors.New("--server: give the gRPC address as HOST:PORT, such as 127.0.0.1:9090")
	}
	wantsTLS := c.tls || c.caFile+c.certFile+c.keyFile+c.serverName != ""
	switch {
	case wantsTLS && c.plaintext:
		return nil, errors.New("--plaintext does not go with the TLS flags")
	case wantsTLS:
		return c.secure()
	case strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback():
		// These check the peer too, in case localhost resolves to another machine.
		return local.NewCredentials(), nil
	case !c.plaintext:
		return c.secure()
	case c.token != "":
		return nil, fmt.Errorf("a token is never sent in plaintext off loopback, and %s is not loopback; leave out --plaintext", host)
	}
	return insecure.NewCredentials(), nil
}

func (c *connection) secure() (credentials.TransportCredentials, error) {
	config := &tls.Config{ServerName: c.serverName, MinVersion: tls.VersionTLS12}
	if c.caFile != "" {
		data, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("--ca-file: %s has no PEM certificate", c.caFile)
		}
	}
	if c.certFile != "" || c.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert-file and --key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return credentials.NewTLS(config), nil
}

func (c *connection) limitTime(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return invoke(ctx, method, req, reply, conn, options...)
}

// bearer sends a token with every call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false for loopback's sake; transport is the guard.
func (bearer) RequireTransportSecurity() bool { return false }
