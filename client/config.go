package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/local"
)

// The defaults of a [Config].
const (
	DefaultServer         = "127.0.0.1:9090"
	DefaultRequestTimeout = time.Minute
)

// Config says how to reach the server. The zero value reaches `nodepoold demo`.
//
// The connection is plaintext on loopback and TLS elsewhere. No setting sends a
// token in plaintext off loopback.
type Config struct {
	// Server is the gRPC address, as HOST:PORT. Default [DefaultServer].
	Server string

	// Token is a bearer token, and TokenFile a file that holds one, which is read
	// once. Give at most one of them.
	Token, TokenFile string

	// TLS asks for TLS on loopback too, as does each of the next four settings.
	TLS bool
	// CAFile holds PEM authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile hold a PEM client certificate and its key.
	CertFile, KeyFile string
	// TLSServerName is the name to expect in the server's certificate. Default:
	// the host in Server.
	TLSServerName string
	// Plaintext asks for no TLS off loopback, where it is refused with a token.
	Plaintext bool

	// RequestTimeout bounds each call, but not a whole wait or watch. Default
	// [DefaultRequestTimeout].
	RequestTimeout time.Duration
	// UserAgent names the program to the server.
	UserAgent string
}

// ConfigError is a mistake in a [Config].
type ConfigError struct {
	// Setting is the one to correct, spelled as nodepoolctl's flag: "ca-file" for CAFile.
	Setting string
	// Err says what is wrong with it.
	Err error
}

func (e *ConfigError) Error() string { return e.Setting + ": " + e.Err.Error() }

// Unwrap returns e.Err.
func (e *ConfigError) Unwrap() error { return e.Err }

func invalid(setting, format string, args ...any) error {
	return &ConfigError{setting, fmt.Errorf(format, args...)}
}

func (c Config) server() string { return cmp.Or(c.Server, DefaultServer) }

func (c Config) dialOptions() ([]grpc.DialOption, error) {
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	transport, err := c.transport(token != "")
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if transport.Info().SecurityProtocol == local.NewCredentials().Info().SecurityProtocol {
		// Plaintext is allowed because the peer is on loopback. A local proxy would
		// pass that check too, and could forward the token to another machine.
		options = append(options, grpc.WithNoProxy())
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	return options, nil
}

func (c Config) token() (string, error) {
	setting, token := "token", c.Token
	if c.TokenFile != "" {
		if setting = "token-file"; token != "" {
			return "", invalid(setting, "give a token or a token file, not both")
		}
		data, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return "", &ConfigError{setting, err}
		}
		token = strings.TrimPrefix(string(data), "\ufeff")
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", invalid(setting, "the token has a space or a character outside ASCII; give the token alone")
	}
	return token, nil
}

func (c Config) transport(hasToken bool) (credentials.TransportCredentials, error) {
	host, _, err := net.SplitHostPort(c.server())
	if err != nil || strings.Contains(c.server(), "/") {
		return nil, invalid("server", "give the gRPC address as HOST:PORT, such as %s", DefaultServer)
	}
	wantsTLS := c.TLS || c.CAFile+c.CertFile+c.KeyFile+c.TLSServerName != ""
	switch {
	case wantsTLS && c.Plaintext:
		return nil, invalid("plaintext", "it does not go with the TLS settings")
	case wantsTLS:
		return c.secure()
	case strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback():
		// Local credentials also check that the peer is on loopback, in case
		// localhost resolves to another machine.
		return local.NewCredentials(), nil
	case !c.Plaintext:
		return c.secure()
	case hasToken:
		return nil, invalid("plaintext", "a token is never sent in plaintext off loopback, and %s is not loopback; leave it out", host)
	}
	return insecure.NewCredentials(), nil
}

func (c Config) secure() (credentials.TransportCredentials, error) {
	config := &tls.Config{ServerName: c.TLSServerName, MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		data, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, &ConfigError{"ca-file", err}
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, invalid("ca-file", "%s has no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, invalid("cert-file", "cannot load the certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return credentials.NewTLS(config), nil
}

// bearer sends a token with every call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false so that a token can be sent in plaintext on
// loopback. Config.transport refuses to do that anywhere else.
func (bearer) RequireTransportSecurity() bool { return false }
