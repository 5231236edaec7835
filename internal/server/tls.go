package server

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// certificates are the files of a config's tls.
type certificates struct {
	files       *configpb.Tls
	authorities []*x509.Certificate
	clientCAs   *x509.CertPool
	clientAuth  tls.ClientAuthType

	mu   sync.Mutex
	pair tls.Certificate
	// read is when the pair's files were modified, as of the last try to read them.
	read [2]time.Time
}

func loadCertificates(files *configpb.Tls) (_ *certificates, err error) {
	c := &certificates{files: files, clientCAs: x509.NewCertPool()}
	c.read = c.modified()
	if c.pair, err = tls.LoadX509KeyPair(files.GetCertFile(), files.GetKeyFile()); err != nil {
		return nil, fmt.Errorf("tls.certFile and tls.keyFile: %w", err)
	}
	if files.GetClientCaFile() == "" {
		if files.GetRequireClientCert() {
			return nil, errors.New("tls.requireClientCert: it needs tls.clientCaFile")
		}
		return c, nil
	}
	if c.authorities, err = readAuthorities(files.GetClientCaFile()); err != nil {
		return nil, fmt.Errorf("tls.clientCaFile: %w", err)
	}
	for _, authority := range c.authorities {
		c.clientCAs.AddCert(authority)
	}
	if c.clientAuth = tls.VerifyClientCertIfGiven; files.GetRequireClientCert() {
		c.clientAuth = tls.RequireAndVerifyClientCert
	}
	return c, nil
}

func readAuthorities(path string) (all []*x509.Certificate, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		all = append(all, authority)
	}
	if len(all) == 0 {
		return nil, errors.New("it holds no PEM certificate")
	}
	return all, nil
}

func (c *certificates) modified() (times [2]time.Time) {
	for i, path := range []string{c.files.GetCertFile(), c.files.GetKeyFile()} {
		if info, err := os.Stat(path); err == nil {
			times[i] = info.ModTime()
		}
	}
	return times
}

// current returns the server's pair, read again if its files have changed. Half
// way through a renewal they do not match, and the old pair serves.
func (c *certificates) current(log *zap.Logger) tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if modified := c.modified(); modified != c.read {
		c.read = modified
		if pair, err := tls.LoadX509KeyPair(c.files.GetCertFile(), c.files.GetKeyFile()); err != nil {
			log.Warn("cannot read the new certificate; keeping the old", zap.Error(err))
		} else {
			c.pair = pair
		}
	}
	return c.pair
}

// tlsConfig looks up the current settings and certificate for each handshake.
func (s *Server) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := s.settings.Load().tls
		return &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: protocols,
			Certificates: []tls.Certificate{c.current(s.log)}, ClientCAs: c.clientCAs, ClientAuth: c.clientAuth,
		}, nil
	}}
}

func (s *Server) grpcCredentials() credentials.TransportCredentials {
	if s.settings.Load().tls == nil {
		return insecure.NewCredentials()
	}
	return plaintextGateway{credentials.NewTLS(s.tlsConfig("h2"))}
}

// plaintextGateway leaves TLS out on the gateway's in-memory connection.
type plaintextGateway struct {
	credentials.TransportCredentials
}

func (p plaintextGateway) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if conn.RemoteAddr().Network() == gatewayNetwork {
		return insecure.NewCredentials().ServerHandshake(conn)
	}
	return p.TransportCredentials.ServerHandshake(conn)
}
